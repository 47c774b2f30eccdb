import { loggedName } from "../../log/request-log.js";
import type { Observer } from "../../protocol/call.js";
import { isCall, isProblem, type RequestRecord } from "../../protocol/request-record.js";
import type { CallRecord, Problem } from "./format.js";
import { Timeline } from "./timeline.js";

const KEPT_CALLS = 50;
const KEPT_OF_A_PROBLEM = 5;
const KEPT_FAILURES = 2000;
const KEPT_REFUSALS = 500;
/** A request's record can keep its whole body in memory, so it is described and let go this soon. */
const SETTLE_MS = 2000;
const OWN_ANSWERS: Readonly<Record<string, Pick<CallRecord, "cause" | "remedy">>> = {
  approval_pending: {
    cause: "The call needs the owner's approval, and nobody decided while it waited.",
    remedy: "Decide on the request. The client was told to send the call again.",
  },
  approval_denied: { cause: "The owner denied the call." },
  arguments_invalid: {
    cause: "The gateway refused the call for its arguments, which do not fit the tool. No server saw it.",
    remedy: "The client was told what to correct. If a server's schema is at fault, turn off its `validateArguments`.",
  },
};

/** The last few calls. Adding one is a single store; the work of describing it is done for those that last. */
class Recent {
  count = 0;
  readonly #ring: RequestRecord[] = [];
  #described = 0;
  #records: CallRecord[] = [];

  constructor(readonly size: number) {}

  add(record: RequestRecord): void {
    this.#ring[(this.count++ - this.#described) % this.size] = record;
  }

  /** Gives them newest first, and lets go of the requests. */
  settle(): CallRecord[] {
    const fresh = this.#ring.splice(0).map(recordOf);
    const oldest = (this.count - this.#described) % this.size;
    const inOrder = [...fresh.slice(oldest), ...fresh.slice(0, oldest)];
    this.#records = [...inOrder.reverse(), ...this.#records].slice(0, this.size);
    this.#described = this.count;
    return this.#records;
  }
}

/** What the status page shows of the traffic. Each kind of problem is kept apart, so that a flood hides no other. */
export class Activity implements Observer {
  readonly timeline = new Timeline();
  readonly #calls = new Recent(KEPT_CALLS);
  readonly #failures = new Recent(KEPT_FAILURES);
  readonly #refusals = new Recent(KEPT_REFUSALS);
  /** Anybody can make these, with no token. */
  readonly #strangers = new Recent(KEPT_REFUSALS);
  readonly #problems = new Map<string, { readonly serious: boolean; readonly recent: Recent }>();
  #settling: NodeJS.Timeout | undefined;

  get calls(): CallRecord[] {
    return this.#calls.settle();
  }

  get problems(): Problem[] {
    return [...this.#problems.values()]
      .map(({ serious, recent }) => ({ serious, count: recent.count, latest: recent.settle() }))
      .sort((a, b) => (b.latest[0]?.time ?? 0) - (a.latest[0]?.time ?? 0));
  }

  /** The newest calls that match, from all that are kept. A call whose id it is comes first, and strangers' last. */
  find(filter: string): CallRecord[] {
    const wanted = filter.trim().toLowerCase();
    const kept = this.#settleAll();
    const rank = ({ requestId, subject }: CallRecord): number =>
      requestId === wanted ? 2 : Number(subject !== undefined);
    return [...new Map(kept.map((call) => [call.requestId, call])).values()]
      .filter(({ requestId, subject, server, method, name, calledAs, outcome, reason }) =>
        [requestId, subject, server, method, name, calledAs, outcome, reason].some((text) =>
          text?.toLowerCase().includes(wanted),
        ),
      )
      .sort((a, b) => rank(b) - rank(a) || b.time - a.time)
      .slice(0, KEPT_CALLS);
  }

  finished(record: RequestRecord): void {
    if (!isCall(record)) return;
    const { outcome, caller, method } = record;
    // A stream has no other end than that its client leaves.
    const abandoned = outcome === "cancelled" && method !== undefined && method !== "subscriptions/listen";
    const problem = abandoned || isProblem(record);
    const stranger = problem && caller === undefined;
    this.timeline.add(record, problem);
    (stranger ? this.#strangers : this.#calls).add(record);
    if (problem && !stranger) (outcome === "refused" ? this.#refusals : this.#failures).add(record);
    if (problem) this.#noteProblem(record);
    this.#settling ??= setTimeout(() => this.#settleAll(), SETTLE_MS).unref();
  }

  #noteProblem(record: RequestRecord): void {
    const { error, outcome, server = "" } = record;
    const key = `${error?.reason ?? ownAnswer(record) ?? outcome} ${server}`;
    const problem = this.#problems.get(key) ?? {
      serious: error !== undefined && error.fault !== "caller",
      recent: new Recent(KEPT_OF_A_PROBLEM),
    };
    this.#problems.set(key, problem);
    problem.recent.add(record);
  }

  /** Gives every call that is kept. */
  #settleAll(): CallRecord[] {
    clearTimeout(this.#settling);
    this.#settling = undefined;
    const problems = [...this.#problems.values()].map(({ recent }) => recent);
    return [this.#calls, this.#failures, this.#refusals, this.#strangers, ...problems].flatMap((kept) => kept.settle());
  }
}

function recordOf(record: RequestRecord): CallRecord {
  const { requestId, caller, address, server, method, outcome, reason, startedAt, durationMs } = record;
  const time = Math.round(Date.now() - (performance.now() - startedAt - durationMs));
  const about = { time, requestId, subject: caller?.subject, address, server, method };
  const names = { name: loggedName(record), calledAs: loggedName({ name: record.calledAs }) };
  // A slice of a string keeps all of it alive, and these may be slices of a huge request.
  return structuredClone({ ...about, ...names, outcome, durationMs, reason, ...explain(record) });
}

/** The reason for a tool error that the gateway gave in a server's place. */
function ownAnswer({ outcome, error, worker, replica, reason }: RequestRecord): string | undefined {
  if (outcome === "refused" && !error) return reason;
  return outcome === "tool_error" && worker === undefined && replica === undefined ? "arguments_invalid" : undefined;
}

function explain(record: RequestRecord): Partial<CallRecord> {
  const { error, outcome, code, reason } = record;
  const own = ownAnswer(record);
  if (own !== undefined) return { outcome: "refused", reason: own, ...OWN_ANSWERS[own] };
  if (outcome === "cancelled") return { cause: "Its caller gave up before the answer came." };
  if (error) return { cause: error.problem, remedy: error.message.slice(error.problem.length).trim() };
  const remedy = "The client has the server's own message, which is not kept here. The server's stderr may say more.";
  if (outcome === "server_error") return { cause: `The server answered with the JSON-RPC error ${code}.`, remedy };
  if (outcome !== "tool_error") return {};
  return {
    cause: reason ? `The server denied the call: ${reason}.` : "The tool's result says that it failed.",
    remedy,
  };
}
