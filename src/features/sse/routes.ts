import type { ReplicaRef } from "../../cluster/hop-format.js";
import type { HopSender } from "../../cluster/hop-sender.js";
import type { Edge } from "../../edge/edge.js";
import type { AdmittedRequest } from "../../http/admission.js";
import { endpointPath } from "../../http/endpoints.js";
import { requireJsonBody } from "../../http/request-headers.js";
import type { RequestTracker } from "../../http/request-tracker.js";
import { GatewayError } from "../../protocol/errors.js";
import { Sealer } from "../../secrets/seal.js";
import { type PostedMessage, SseConnection } from "./connection.js";

/** A message address is good for as long as its stream is open, so its seal needs no expiry of its own. */
const ADDRESS_MS = 10 * 365 * 24 * 60 * 60 * 1000;

interface ConnectionRef extends ReplicaRef {
  readonly connection: string;
}

export interface SseOptions {
  readonly edge: Edge;
  readonly tracker: RequestTracker;
  readonly hop: HopSender;
  readonly basePath: string;
}

/** HTTP+SSE, the transport of 2024-11-05: a GET opens a stream, and messages are posted to the address that it names. */
export class SseRoutes {
  readonly #connections = new Map<string, SseConnection>();
  readonly #sealer: Sealer;

  constructor(readonly options: SseOptions) {
    this.#sealer = new Sealer(options.edge.host.secrets, "sse");
  }

  readonly open = async (admitted: AdmittedRequest): Promise<void> => {
    const { edge, tracker, hop, basePath } = this.options;
    const { exchange, caller, endpoint } = admitted;
    // Clients that know both transports try a POST first, and go on to GET after a 405.
    if (exchange.request.method !== "GET") {
      exchange.headers.push("allow", "GET");
      const remedy = "Open an event stream with GET, or use Streamable HTTP at /mcp.";
      throw new GatewayError("http_method_refused", `${exchange.request.method} is not served here.`, { remedy });
    }
    exchange.expectSessionStream();
    admitted.requireShare();
    const connection = new SseConnection(admitted, edge, tracker);
    const target: ConnectionRef = { ...hop.here, connection: connection.id };
    const seal = this.#sealer.seal(target, edge.host.gateway.binding(caller, endpoint), ADDRESS_MS);
    this.#connections.set(connection.id, connection);
    try {
      await connection.run(`${basePath}${endpointPath(endpoint, "messages")}?sessionId=${seal}`);
    } finally {
      this.#connections.delete(connection.id);
    }
  };

  readonly post = async (admitted: AdmittedRequest): Promise<void> => {
    const { edge, tracker, hop } = this.options;
    const { exchange, caller, endpoint } = admitted;
    const { request, record } = exchange;
    record.era = "legacy";
    const seal = /[?&]sessionId=([\w-]+)/.exec(request.url ?? "")?.[1] ?? "";
    const target = this.#sealer.open<ConnectionRef>(seal, edge.host.gateway.binding(caller, endpoint));
    if (!target) throw noStream("That is not the address of a stream of yours on this endpoint.");
    requireJsonBody(request.headers);
    exchange.accepts = { json: true, stream: false };
    const body = await exchange.readBody(tracker.limits().requestBytes);
    admitted.confirm();

    const trace = { traceparent: record.traceparent, tracestate: record.tracestate };
    const message: PostedMessage = {
      connection: target.connection,
      caller,
      tokenExpiresAt: admitted.verified?.expiresAt,
      address: record.address,
      trace,
      body,
    };
    const here = target.replica === hop.here.replica;
    // The call that it starts holds the bytes from now on.
    if (here) exchange.budget.clear();
    const receipt = here ? (this.deliver(message, admitted) ? "taken" : "gone") : await hop.relay(target, message);
    if (receipt === "gone") throw noStream("The stream has ended, or is on a replica that this one cannot reach.");
    if (receipt === "taken") exchange.acknowledge();
    // Status 200 would tell the client to wait for a reply on its stream.
    else exchange.fail(new GatewayError("replica_failed", "The replica that holds the stream does not answer."), 502);
  };

  /** Says whether the message's stream is open here. */
  deliver(message: PostedMessage, poster?: AdmittedRequest): boolean {
    return this.#connections.get(message.connection)?.take(message, poster) ?? false;
  }
}

function noStream(problem: string): GatewayError {
  const remedy = "Open the stream again. Between replicas, set --advertise-url.";
  return new GatewayError("session_unknown", problem, { remedy });
}
