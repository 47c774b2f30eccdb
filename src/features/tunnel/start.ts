import type { Parts } from "../../app/parts.js";
import { warning } from "../../owner/health.js";
import { PROBE_PATH } from "./probe.js";
import type { Tunnel } from "./tunnel.js";

export { Tunnel } from "./tunnel.js";

/** Adds the probe's route and the tunnel's part of the verdict to a gateway that does not listen yet. */
export function addTunnel({ server, health }: Parts, tunnel: Tunnel): void {
  server.register(async (app) => {
    app.get(PROBE_PATH, (_request, reply) => reply.header("cache-control", "no-store").send(tunnel.probe.nonce));
  });
  health.add(() => {
    const { state, problem = "" } = tunnel.status;
    if (state === "up") return undefined;
    // An engine that is being started again after a failure carries nothing either.
    if (state !== "unverified" && problem) return { level: "failing", text: `The tunnel is down: ${problem}` };
    return warning(`The tunnel is ${state}. ${problem}`.trim());
  });
}

export async function startTunnel({ server }: Parts, tunnel: Tunnel): Promise<void> {
  const { callerHeader } = tunnel.driver;
  tunnel.start(callerHeader ? await server.listenForTunnel(callerHeader) : server.port);
}
