import type { Backend } from "../gateway/backend.js";
import type { Observer } from "../protocol/call.js";
import { METHODS } from "../protocol/methods.js";
import { isCall, isProblem, type RequestRecord } from "../protocol/request-record.js";
import { ServerHealth, WINDOW_MS } from "./server-health.js";
import type { Verdict } from "./status-format.js";

/** Every OAuth client begins with a refusal or two. */
const SEVERAL = 5;
const SEVERITY = { ok: 0, warning: 1, failing: 2 };
const WELL: Verdict = { level: "ok", text: "All is well" };
const SAMPLE_MS = 1000;

/** Says what is wrong with one part of the gateway just now, if anything is. */
export type Concern = () => Verdict | false | undefined;

/** The answer to "is it well?", for the status page and `gatehouse status`. */
export class Health implements Observer {
  /** What the owner must hear before anything else, however bad the rest is. */
  foremost: Concern | undefined;
  readonly #concerns: Concern[] = [];
  readonly #servers = new WeakMap<Backend, ServerHealth>();
  readonly #clock = setInterval(() => this.#sample(), SAMPLE_MS).unref();
  /** The requests that have gone wrong since the last success, and that no server answers for. */
  #problems = 0;
  #problemAt = 0;
  /** The last of them that was not the caller's fault. */
  #fault: string | undefined;

  constructor(readonly backends: () => ReadonlyMap<string, Backend>) {}

  /** Of two concerns with the same level, the one that was added first is named first. */
  add(concern: Concern): void {
    this.#concerns.push(concern);
  }

  /** All that is wrong, so that one lasting warning hides no other. */
  get concerns(): Verdict[] {
    const backends = [...this.backends().values()];
    const found = [
      ...this.#concerns.map((concern) => concern()),
      inState(backends, "failing", (count) => ({ level: "failing", text: `${count} cannot start` })),
      ...backends.map((backend) => this.#serverConcern(backend)),
      inState(backends, "starting", (count) => warning(`${count} still starting`)),
      backends.length === 0 && warning("No server is configured"),
      this.#trafficConcern(),
    ].filter((verdict) => !!verdict);
    found.sort((a, b) => SEVERITY[b.level] - SEVERITY[a.level]);
    const foremost = this.foremost?.();
    return foremost ? [foremost, ...found] : found;
  }

  finished(record: RequestRecord): void {
    if (!isCall(record)) return;
    const { server, method = "", replica, worker, error } = record;
    const backend = server !== undefined && replica === undefined ? this.backends().get(server) : undefined;
    if (backend && method !== "subscriptions/listen" && METHODS.has(method))
      this.#healthOf(backend).finished(record, method);
    if (record.outcome === "cancelled") return;
    if (!isProblem(record) || (record.outcome === "tool_error" && worker !== undefined)) {
      this.#problems = 0;
      this.#fault = undefined;
    } else if (error && (!backend || error.fault === "caller")) {
      this.#problems++;
      this.#problemAt = record.startedAt + record.durationMs;
      if (error.fault === "gateway") this.#fault = error.problem;
    }
  }

  close(): void {
    clearInterval(this.#clock);
  }

  #healthOf(backend: Backend): ServerHealth {
    let health = this.#servers.get(backend);
    if (!health) {
      health = new ServerHealth(backend);
      this.#servers.set(backend, health);
    }
    return health;
  }

  #sample(): void {
    for (const backend of this.backends().values()) this.#healthOf(backend).sample();
  }

  #serverConcern(backend: Backend): Verdict | undefined {
    const status = backend.upstream.status();
    if (status.state === "failing") return undefined;
    const [symptom] = this.#healthOf(backend).symptoms(status);
    return symptom === undefined ? undefined : warning(`${backend.name} ${symptom}`);
  }

  #trafficConcern(): Verdict | false {
    if (performance.now() - this.#problemAt > WINDOW_MS) return false;
    if (this.#fault !== undefined) return warning(`The gateway failed a request: ${this.#fault}`);
    return this.#problems >= SEVERAL && warning(`The last ${this.#problems} requests were refused`);
  }
}

export function warning(text: string, detail?: string): Verdict {
  return { level: "warning", text, detail };
}

export function verdictOf(concerns: readonly Verdict[]): Verdict {
  const { level } = concerns.reduce(
    (worst, each) => (SEVERITY[each.level] > SEVERITY[worst.level] ? each : worst),
    WELL,
  );
  const parts = level === "ok" ? [WELL, ...concerns] : concerns;
  return { level, text: parts.map(({ text }) => text.replace(/\.$/, "")).join("; ") };
}

/** Names all the servers that are in one state. */
function inState(backends: readonly Backend[], state: string, say: (count: string) => Verdict): Verdict | undefined {
  const names = backends.filter(({ upstream }) => upstream.state === state).map(({ name }) => name);
  if (names.length === 0) return undefined;
  const { level, text } = say(names.length === 1 ? "1 server" : `${names.length} servers`);
  return { level, text: `${text}: ${names.join(", ")}` };
}
