import type { HopSender } from "../cluster/hop-sender.js";
import type { Limits } from "../config/settings.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Ask, Call } from "../protocol/call.js";
import { type ClientRequest, progressTokenIn } from "../protocol/client-message.js";
import { type ClientContext, passedMeta } from "../protocol/request-rules.js";
import type { Secrets } from "../secrets/secret.js";
import type { Store } from "../storage/store.js";
import type { RequestContext } from "./responder.js";

/** What the edges need of the replica that they run in. */
export interface EdgeHost {
  readonly gateway: Pick<Gateway, "serve" | "binding">;
  readonly secrets: Secrets;
  readonly store: Store;
  readonly hop: Pick<HopSender, "here" | "answer">;
  readonly modernOnly: boolean;
  limits(): Limits;
  /** Throws if the replica takes no new call, unless `call` collects the result of an earlier one. */
  requireOpen(call?: Call): void;
}

/** Both edges hand the core the same kind of Call. */
export function toCall(
  { responder, caller, endpoint, mirrors }: RequestContext,
  { method, params, meta }: Pick<ClientRequest, "method" | "params" | "meta">,
  { version, capabilities, clientInfo, logLevel }: ClientContext,
  notify: Call["notify"] = responder.notify,
  ask?: Ask,
): Call {
  const { cancellation, record, budget } = responder;
  record.id = responder.id;
  record.version = version;
  return {
    caller,
    endpoint,
    method,
    params,
    meta: passedMeta(meta),
    capabilities,
    clientInfo,
    // A client that cannot be streamed to must not be picked to carry a log message.
    logLevel: responder.canStream ? logLevel : undefined,
    progressToken: progressTokenIn(meta),
    mirrors,
    cancellation,
    record,
    budget,
    notify,
    notifySession: undefined,
    ask,
  };
}
