import type { Call } from "../protocol/call.js";
import { Code } from "../protocol/error-catalogue.js";
import { GatewayError } from "../protocol/errors.js";
import { METHODS } from "../protocol/methods.js";
import { errorCode, type Reply } from "../protocol/reply.js";
import type { ServerFault } from "./connector.js";

/** How long a single failure is mentioned, unless a success follows. */
export const RECENT_MS = 5 * 60_000;
/** How long after a refusal a server counts as having more calls than it can take. */
export const FULL_MS = 10_000;
/** Failures of one method weigh this much in all before they are a state of the server, which only a success ends. */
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

/** A fault as the owner sees it. */
export interface RecordedFault extends Pick<ServerFault, "remedy" | "needsOwner"> {
  /** Follows the server's name. It holds nothing that the server wrote. */
  readonly problem: string;
  /** A sentence that says more, and may quote the server. */
  readonly cause?: string | undefined;
  /** The last lines of the worker that had it. They are for the owner alone. */
  readonly stderr?: readonly string[] | undefined;
}

/** What a fault is about. Each subject has one at most, and a list is named by its method. */
type Subject = "start" | "connector" | "capacity" | "calls" | "crashes" | `list ${string}`;

interface Entry extends RecordedFault {
  readonly until: number;
}

/** What is wrong with one server. Every start, call and list feeds it, and all that the owner sees comes from it. */
export class Health {
  readonly #faults = new Map<Subject, Entry>();
  /** What calls have met since the last success, by method. */
  readonly #failures = new Map<string, Entry & { readonly weight: number }>();
  #crashes = 0;
  #crashedAt = Number.NEGATIVE_INFINITY;
  /** A crash after this time begins a new count. */
  #loopEndsAt = 0;

  /** `changed` runs when a fault comes or goes, except for one that goes with time. */
  constructor(readonly changed: () => void) {}

  get faults(): RecordedFault[] {
    const now = performance.now();
    return [...this.#faults.values(), ...[...this.#failures.values()].reverse()]
      .filter(({ until }) => until > now)
      .map(({ problem, cause, remedy, needsOwner, stderr }) => ({ problem, cause, remedy, needsOwner, stderr }));
  }

  set(subject: Subject, fault: RecordedFault | undefined, lastsMs = Number.POSITIVE_INFINITY): void {
    const now = performance.now();
    const earlier = this.#faults.get(subject);
    if (fault) this.#faults.set(subject, { ...fault, until: now + lastsMs });
    else this.#faults.delete(subject);
    if ((earlier && earlier.until > now ? earlier.problem : undefined) !== fault?.problem) this.changed();
  }

  /** The server has new settings, so what is known is about another. */
  clear(): void {
    this.#faults.clear();
    this.#failures.clear();
    this.#crashes = 0;
    this.changed();
  }

  /** A worker has come up. If it stays up, a crash loop is over. */
  started(): void {
    this.set("start", undefined);
    this.set("capacity", undefined);
    this.#loopEndsAt = Math.min(this.#loopEndsAt, performance.now() + LOOP_GAP_MS);
    const loop = this.#faults.get("crashes");
    if (loop) this.#faults.set("crashes", { ...loop, until: Math.min(loop.until, this.#loopEndsAt) });
  }

  /** The server now rests for `restMs`, and that it does not crash meanwhile shows nothing. */
  crashed(description: string, stderr: readonly string[], restMs: number): void {
    const now = performance.now();
    const lastsMs = restMs + LOOP_GAP_MS;
    this.#crashes = now > this.#loopEndsAt ? 1 : this.#crashes + 1;
    this.#crashedAt = now;
    this.#loopEndsAt = now + lastsMs;
    const problem = `keeps crashing (${this.#crashes} times)`;
    if (this.#crashes > 1) this.set("crashes", { problem, cause: `It ${description}.`, stderr }, lastsMs);
  }

  answered({ method }: Call, reply: Reply): void {
    const code = errorCode(reply);
    if (code === undefined) {
      if (this.#failures.size > 0 || this.#faults.size > 0) this.#succeeded(method);
    } else if (isUse(method) && !ASKING_CODES.has(code)) {
      // The server's own message may repeat what a caller sent.
      this.#weigh(
        method,
        { problem: `answers calls with the JSON-RPC error ${code}` },
        2,
        code === Code.INTERNAL_ERROR,
      );
    }
  }

  /** A call that has been here since `since` has ended with no answer. */
  failed({ method, record }: Call, error: unknown, since: number): void {
    if (!(error instanceof GatewayError)) return;
    const waitedMs = performance.now() - since;
    if (error.reason === "cancelled") {
      if (waitedMs >= SHORT_WAIT_MS && !record.responsive)
        this.#weigh(method, { problem: "does not answer, and its callers give up" }, 3, waitedMs >= LONG_WAIT_MS);
    } else if (isUse(method) && error.fault !== "caller" && !error.nothingRan && error.reason !== "shutdown") {
      // Any other refusal has a fault of its own here, which goes when its cause does.
      this.#weigh(method, { problem: `failed its last call: ${error.problem.replace(/\.$/, "")}` }, 2, true);
    }
  }

  #succeeded(method: string): void {
    const before = this.#failures.size;
    // A server may well list its tools and fail every call of them.
    if (isUse(method)) {
      this.#failures.clear();
      const loop = this.#faults.get("crashes");
      if (loop) this.#faults.set("crashes", { ...loop, until: this.#crashedAt + LOOP_HOLD_MS });
      if (loop && performance.now() - this.#crashedAt > LOOP_HOLD_MS) this.set("crashes", undefined);
    } else this.#failures.delete(method);
    if (this.#failures.size < before) this.changed();
  }

  /** A `serious` failure is worth a mention by itself. */
  #weigh(method: string, fault: RecordedFault, added: number, serious: boolean): void {
    const earlier = this.#failures.get(method);
    const weight = added + (earlier?.weight ?? 0);
    const recent = serious ? performance.now() + RECENT_MS : (earlier?.until ?? 0);
    this.#failures.delete(method);
    this.#failures.set(method, { ...fault, weight, until: weight >= LASTING ? Number.POSITIVE_INFINITY : recent });
    if (earlier?.problem !== fault.problem || earlier.weight < LASTING) this.changed();
  }
}

/** Whether a method uses a tool, a prompt or a resource. */
function isUse(method: string): boolean {
  return METHODS.get(method)?.kind !== undefined;
}

/** Only a connector's own words about what the owner must do are fit for the verdict. */
export function startFault({ problem, remedy, needsOwner }: ServerFault, summary: string): RecordedFault {
  return needsOwner ? { problem, remedy, needsOwner } : { problem: summary, cause: `It ${problem}.`, remedy };
}
