import type { Backend } from "../gateway/backend.js";
import { causeOf, ServerError } from "../gateway/pages.js";
import type { ListOutcome } from "../gateway/server-lists.js";
import { ownCall } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { Code } from "../protocol/error-catalogue.js";
import { GatewayError } from "../protocol/errors.js";
import { METHODS } from "../protocol/methods.js";
import { errorCode } from "../protocol/reply.js";
import type { RequestRecord } from "../protocol/request-record.js";
import type { UpstreamStatus } from "../upstream/upstream.js";

/** How long a failure that nothing has mended is mentioned. */
export const WINDOW_MS = 5 * 60_000;
/** Failures weigh this much in all before they are a state of the server, which only a success ends. */
const LASTING = 6;
/** A caller who leaves sooner has changed their mind. One who waits for `LONG_WAIT_MS` is evidence alone. */
const SHORT_WAIT_MS = 200;
const LONG_WAIT_MS = 5000;
/** Crashes this close together are one loop. It is more than the longest back-off and a short life. */
const LOOP_GAP_MS = 45_000;
/** A success between two crashes does not end the loop at once. */
const LOOP_HOLD_MS = 7000;
/** With these codes, a healthy server asks something of the client. */
const ASKING_CODES = new Set<number | undefined>([Code.MISSING_CAPABILITY, Code.LEGACY_URL_REQUIRED]);

interface Failure {
  /** Follows the server's name. */
  readonly symptom: string;
  readonly weight: number;
  /** Whether one such failure is worth a mention. */
  readonly serious: boolean;
}

/** What one server's callers have met since their last success. */
export class ServerHealth {
  /** By method, since a server may well list its tools and fail every call of them. */
  readonly #failures = new Map<string, Failure & { readonly at: number }>();
  /** The failed lists that have been asked for again, and what came of that. */
  readonly #rechecked = new WeakSet<ListOutcome>();
  #servedAt = 0;
  #servedTo: Caller | undefined;
  #sampledAt = 0;
  #restarts = 0;
  #crashes = 0;
  #crashedAt = Number.NEGATIVE_INFINITY;
  /** The shared workers that have lived through all the crashes. */
  #survivors: readonly string[] = [];

  constructor(readonly backend: Backend) {}

  /** Each follows the server's name. */
  symptoms({ workers }: UpstreamStatus): string[] {
    const now = performance.now();
    const failures = [...this.#failures.values()].filter(
      ({ weight, serious, at }) => weight >= LASTING || (serious && now - at < WINDOW_MS),
    );
    const lost = [...this.backend.lists.outcomes].filter(([, { error }]) => error !== undefined);
    const looping = this.#crashes > 1 && !workers.some(({ id }) => this.#survivors.includes(id));
    const holdMs = this.#servedAt > this.#crashedAt ? LOOP_HOLD_MS : LOOP_GAP_MS;
    return [
      ...(looping && now - this.#crashedAt < holdMs ? [`keeps crashing (${this.#crashes} times)`] : []),
      ...failures.sort((a, b) => b.at - a.at).map(({ symptom }) => symptom),
      ...lost.map(([{ method }, { error }]) => `is missing from ${method}: ${listCause(error)}`),
      ...(workers.some(({ state }) => state === "suspect") ? ["has a worker that does not answer"] : []),
    ];
  }

  finished(record: RequestRecord, method: string): void {
    const { outcome, worker, startedAt, durationMs } = record;
    const at = startedAt + durationMs;
    const isUse = METHODS.get(method)?.kind !== undefined;
    if (outcome === "ok" || outcome === "input_required" || outcome === "tool_error") {
      if (!isUse) this.#failures.delete(method);
      else if (worker !== undefined) this.#served(at, record.caller);
      return;
    }
    // The lists keep their own account of errors, and only their callers know of giving up.
    const failure = isUse || outcome === "cancelled" ? failureOf(record) : undefined;
    if (!failure) return;
    const earlier = this.#failures.get(method);
    const weight = failure.weight + (earlier?.weight ?? 0);
    this.#failures.set(method, { ...failure, weight, serious: failure.serious || earlier?.serious === true, at });
  }

  sample(): void {
    this.#countCrashes(this.backend.upstream.status());
    this.#recheckLists();
  }

  /** A server can crash again and again with no call to show it. */
  #countCrashes({ restarts, workers, isolation }: UpstreamStatus): void {
    if (restarts > this.#restarts) {
      if (this.#sampledAt - this.#crashedAt > LOOP_GAP_MS) {
        this.#crashes = 0;
        const ready = workers.filter(({ state }) => state === "ready" && isolation === "shared");
        this.#survivors = ready.map(({ id }) => id);
      }
      this.#crashes += restarts - this.#restarts;
      this.#crashedAt = this.#sampledAt;
    }
    this.#restarts = restarts;
    this.#sampledAt = performance.now();
  }

  /** No client may ever list again, so a server that has since answered a call gets one more try at a failed list. */
  #recheckLists(): void {
    const { lists } = this.backend;
    const caller = this.#servedTo;
    this.#servedTo = undefined;
    if (!caller) return;
    for (const [listing, outcome] of lists.outcomes) {
      const { at, error } = outcome;
      if (error === undefined || isCrash(error) || at > this.#servedAt || this.#rechecked.has(outcome)) continue;
      this.#rechecked.add(outcome);
      const ask = async (): Promise<unknown> => lists.all(ownCall(caller, listing.method), listing);
      ask().catch(() => this.#rechecked.add(lists.outcomes.get(listing) ?? outcome));
    }
  }

  #served(at: number, caller: Caller | undefined): void {
    this.#servedAt = at;
    this.#servedTo = caller;
    if (this.#failures.size > 0) this.#failures.clear();
  }
}

export function isCrash(error: unknown): boolean {
  return error instanceof GatewayError && error.reason === "worker_crashed";
}

function failureOf({ outcome, error, code, durationMs, approvalMs = 0 }: RequestRecord): Failure | undefined {
  if (outcome === "cancelled") {
    // It need not have reached a worker: it may have waited for one to start, or for the list that has its tool.
    const waitedMs = durationMs - approvalMs;
    if (waitedMs < SHORT_WAIT_MS) return undefined;
    return { symptom: "does not answer, and its callers give up", weight: 3, serious: waitedMs >= LONG_WAIT_MS };
  }
  if (outcome === "server_error") {
    if (ASKING_CODES.has(code)) return undefined;
    const symptom = `answers calls with the JSON-RPC error ${code}`;
    return { symptom, weight: 2, serious: code === Code.INTERNAL_ERROR };
  }
  if (!error || error.fault === "caller") return undefined;
  return { symptom: `failed its last call: ${error.problem}`, weight: 2, serious: true };
}

/** A server's own message may repeat what a caller sent. */
function listCause(error: unknown): string {
  return error instanceof ServerError ? `it answers with the JSON-RPC error ${errorCode(error.reply)}` : causeOf(error);
}
