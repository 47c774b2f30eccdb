// How an upstream turns a call away before it has reached the server. Each `problem` completes "The server …".

import { GatewayError, quote } from "../protocol/errors.js";
import type { Connector, ServerFault } from "./connector.js";

interface Named {
  readonly name: string;
}

export function overloaded({ name }: Named, problem: string): GatewayError {
  return new GatewayError("overloaded", `The server ${quote(name)} ${problem}.`);
}

export function tooManyCalls(server: Named, limit: number): GatewayError {
  return overloaded(server, `has ${limit} calls in flight or queued (limits.callsPerServer)`);
}

export function unavailable({ name }: Named, problem: string, retryAfterSeconds = 1): GatewayError {
  return new GatewayError("server_unavailable", `The server ${quote(name)} ${problem}.`, { retryAfterSeconds });
}

export function failedToStart(
  server: Named,
  fault: ServerFault,
  { opens }: Connector,
  retryAfterSeconds: number,
): GatewayError {
  const { problem, needsOwner } = fault;
  if (opens === "process" && !needsOwner)
    return unavailable(server, `failed to start: it ${problem}`, retryAfterSeconds);
  // The catalogue's remedy speaks of stderr.
  const remedy = `Nothing ran. ${needsOwner ? "The gateway's owner must mend that." : "Try again shortly; the gateway's log has more."}`;
  return new GatewayError("server_unavailable", `The server ${quote(server.name)} ${problem}.`, {
    remedy,
    retryAfterSeconds,
  });
}

/** What the owner and a newcomer are told when every place is another principal's. */
export function noRoom(
  server: Named,
  { opens, personal }: Connector,
  limit: number,
): { fault: ServerFault; error: GatewayError } {
  const [things, key] = opens === "process" ? ["workers", "workersPerServer"] : ["sessions", "sessionsPerServer"];
  const problem = `has ${limit} ${things}, all in use (limits.${key})`;
  const share = personal || opens === "session" ? "" : ', or set "isolation": "shared" if the server keeps no state';
  const remedy = `Nothing ran. The owner can raise that limit${share}.`;
  return {
    fault: { problem, remedy: `Raise that limit${share}.` },
    error: new GatewayError("overloaded", `The server ${quote(server.name)} ${problem}.`, { remedy }),
  };
}
