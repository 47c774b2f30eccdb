import type { Backend } from "../gateway/backend.js";
import type { Observer } from "../protocol/call.js";
import type { Fault } from "../protocol/error-catalogue.js";
import { isCall, isProblem, type RequestRecord } from "../protocol/request-record.js";
import { RECENT_MS } from "../upstream/health.js";
import type { UpstreamStatus } from "../upstream/upstream.js";
import type { Verdict } from "./status-format.js";

/** Every OAuth client begins with a refusal or two. */
const SEVERAL = 5;
const SEVERITY = { ok: 0, warning: 1, failing: 2 };
const WELL: Verdict = { level: "ok", text: "All is well" };

/** Says what is wrong with one part of the gateway just now, if anything is. */
export type Concern = () => Verdict | false | undefined;

/** The answer to "is it well?", for the status page and `gatehouse status`. */
export class Health implements Observer {
  readonly #concerns: Concern[] = [];
  /** The requests that have gone wrong since the last success, and that no server answers for. */
  #problems = 0;
  #problemAt = 0;
  /** The last of them that was the gateway's own fault. */
  #fault: { readonly problem: string; readonly at: number } | undefined;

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
      ...serverConcerns(backends.map(({ upstream }) => upstream.status())),
      backends.length === 0 && warning("No server is configured"),
      this.#trafficConcern(),
    ].filter((verdict) => !!verdict);
    found.sort((a, b) => SEVERITY[b.level] - SEVERITY[a.level]);
    return found;
  }

  finished(record: RequestRecord): void {
    const { outcome, worker, error } = record;
    if (!isCall(record) || outcome === "cancelled") return;
    if (!isProblem(record) || (outcome === "tool_error" && worker !== undefined)) {
      this.#problems = 0;
      this.#fault = undefined;
    } else if (error && !this.#isInServerRecord(record, error.fault)) {
      this.#problems++;
      this.#problemAt = record.startedAt + record.durationMs;
      if (error.fault === "gateway") this.#fault = { problem: error.problem, at: this.#problemAt };
    }
  }

  /** A server's record shows its own faults and that it is full, but no failure before a call reached it. */
  #isInServerRecord({ server, replica }: RequestRecord, fault: Fault): boolean {
    const backend = server !== undefined && replica === undefined ? this.backends().get(server) : undefined;
    if (!backend || fault === "caller") return false;
    return fault === "server" || backend.upstream.health.faults.length > 0;
  }

  #trafficConcern(): Verdict | false {
    const since = performance.now() - RECENT_MS;
    if (this.#fault && this.#fault.at > since) return warning(`The gateway failed a request: ${this.#fault.problem}`);
    const several = this.#problems >= SEVERAL && this.#problemAt > since;
    return several && warning(`The last ${this.#problems} requests were refused`);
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

/** A server that cannot start fails the verdict, and any other fault of one is a warning. */
function serverConcerns(servers: readonly UpstreamStatus[]): Verdict[] {
  const counted = (some: readonly UpstreamStatus[], what: string): string =>
    `${some.length === 1 ? "1 server" : `${some.length} servers`} ${what}: ${some.map(({ name }) => name).join(", ")}`;
  const broken = servers.filter(({ state, faults }) => state === "failing" && !faults[0]?.needsOwner);
  const starting = servers.filter(({ state }) => state === "starting");
  const others = servers.flatMap((server): Verdict[] => {
    const [fault] = server.faults;
    if (!fault || broken.includes(server)) return [];
    const text = `${server.name} ${fault.problem}${fault.needsOwner && fault.remedy ? `. ${fault.remedy}` : ""}`;
    return [{ level: server.state === "failing" ? "failing" : "warning", text }];
  });
  return [
    ...(broken.length > 0 ? [{ level: "failing" as const, text: counted(broken, "cannot start") }] : []),
    ...others,
    ...(starting.length > 0 ? [warning(counted(starting, "still starting"))] : []),
  ];
}
