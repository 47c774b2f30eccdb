import { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import { type Call, ownCall } from "../../protocol/call.js";
import { NOBODY } from "../../protocol/caller.js";
import { declares } from "../../protocol/capabilities.js";
import { Code } from "../../protocol/error-catalogue.js";
import { GatewayError } from "../../protocol/errors.js";
import { TRACE_KEYS } from "../../protocol/meta-keys.js";
import { METHODS } from "../../protocol/methods.js";
import { errorCode, errorReply, type Reply, resultOf } from "../../protocol/reply.js";
import { unknownMethod } from "../../protocol/request-rules.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import type { Profile } from "../profile.js";
import type { Worker } from "./worker.js";

/** How long a first call is held up for the lists of the process that it takes over. */
const FILL_MS = 1000;
const MOST_BYTES = 64 * 1024 * 1024;

interface List {
  /** By their cursor. */
  readonly pages: Map<string | undefined, Reply>;
  /** The cursor of the first page that is missing. No other is kept, so a caller's cursors take no memory. */
  next: string | undefined;
  bytes: number;
}

/** The last lists that an unused process gave. They stand in for one while there is none. */
export class KeptLists {
  /** Whether `fill` has run to its end. */
  filled = false;
  /** By method. */
  readonly #lists = new Map<string, List>();
  #filling = false;

  get({ method, params }: Call, profile: Profile): Reply | undefined {
    if (method === "server/discover") return resultOf(profile.discovery);
    const kept = this.#lists.get(method)?.pages.get(params.string("cursor"));
    const listing = METHODS.get(method)?.listing;
    return kept ?? (listing && !declares(profile.discovery, listing) ? errorReply(unknownMethod(method)) : undefined);
  }

  /** Takes the answer of a process that has served nobody. */
  keep({ method, params, meta }: Call, reply: Reply): void {
    // What one caller said of themselves may have shaped it.
    const personal = meta.members.some(({ key }) => !TRACE_KEYS.has(key));
    const failed = reply.kind === "error" && errorCode(reply) !== Code.METHOD_NOT_FOUND;
    if (personal || failed || !METHODS.get(method)?.listing) return;
    const cursor = params.string("cursor");
    const next = reply.body.string("nextCursor");
    const list = this.#lists.get(method);
    const known = list?.pages.get(cursor);
    if (list && known && known.body.string("nextCursor") === next) list.pages.set(cursor, reply);
    else if (cursor === undefined) this.#lists.set(method, { pages: new Map([[cursor, reply]]), next, bytes: 0 });
    else if (list?.next === cursor && !known && list.bytes < MOST_BYTES) {
      list.pages.set(cursor, reply);
      list.next = next;
      list.bytes += reply.body.toJson().length;
    }
  }

  /** Asks an unused worker for the pages that no caller has wanted yet, and then calls `done`. It does so once. */
  fill(worker: Worker, done: () => void): void {
    if (this.#filling) return;
    this.#filling = true;
    const call = ownCall(NOBODY, "");
    const { discovery } = worker.profile as Profile;
    const methods = [...METHODS].filter(([, { listing }]) => listing && declares(discovery, listing));
    const lists = methods.map(([method]) => this.#fillList(worker, { ...call, method }));
    void withTimeout(Promise.allSettled(lists), FILL_MS).then(() => {
      call.cancellation.cancel(new GatewayError("cancelled", "The gateway no longer needs the list."));
      this.filled = true;
      done();
    });
  }

  async #fillList(worker: Worker, call: Call): Promise<void> {
    const asked = new Set<string | undefined>();
    for (;;) {
      const list = this.#lists.get(call.method);
      const cursor = list?.next;
      if (asked.has(cursor) || (list && cursor === undefined)) return;
      asked.add(cursor);
      const page = cursor === undefined ? call : { ...call, params: JsonObject.EMPTY.with("cursor", encode(cursor)) };
      this.keep(page, (await worker.serve(page)).reply);
    }
  }
}
