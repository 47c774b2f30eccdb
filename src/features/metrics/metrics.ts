import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Observer } from "../../protocol/call.js";
import { ERRORS } from "../../protocol/error-catalogue.js";
import { METHODS } from "../../protocol/methods.js";
import { PRODUCT } from "../../protocol/product.js";
import type { Outcome, RequestRecord } from "../../protocol/request-record.js";

const PREFIX = "gatehouse_";
const OUTCOMES: Outcome[] = ["ok", "input_required", "tool_error", "server_error", "refused", "failed", "cancelled"];
const APPROVAL_OUTCOMES = ["approved", "denied", "pending", "abandoned"];
const TUNNEL_STATES = ["starting", "up", "unverified", "down"];
const WORKER_STATES = ["starting", "ready", "retiring"];
/** In seconds, from a tool that answers at once to the default timeout. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

export interface ServerReading {
  readonly name: string;
  readonly state: string;
  readonly calls: number;
  readonly queued: number;
  readonly parked: number;
  readonly refusedQuestions: number;
  readonly restarts: number;
  readonly evictions: Readonly<Record<string, number>>;
  readonly workers: readonly { readonly state: string }[];
}

/** What is read off the running gateway at each scrape. */
export interface Readings {
  servers(): readonly ServerReading[];
  streams(): number;
  tunnel(): { readonly state: string } | undefined;
  waitingForApproval(): number;
  readonly redis: { readonly up: boolean; readonly outages: number } | undefined;
}

type Labels = Record<string, string>;
type Sample = readonly [Labels, number];

/** Counts finished requests, in Prometheus's terms. */
export class Metrics implements Observer {
  readonly registry = new Registry();
  readonly #calls = this.#counter("calls_total", "Finished calls.", ["server", "method", "outcome"]);
  readonly #refusals = this.#counter("refusals_total", "Requests turned away before anything ran.", ["reason"]);
  readonly #failures = this.#counter("failures_total", "Calls that the gateway ended with an error of its own.", [
    "reason",
  ]);
  readonly #approvals = this.#counter("approvals_total", "Calls that needed approval, by what became of it.", [
    "outcome",
  ]);
  readonly #duration = new Histogram({
    name: `${PREFIX}call_duration_seconds`,
    help: "From a request's headers to its reply. Refusals are left out.",
    labelNames: ["server", "method"],
    buckets: BUCKETS,
    registers: [this.registry],
  });
  readonly #seen = new Set<string>();

  // Series begin at zero, because `increase()` misses the first event of one that begins at 1.
  constructor() {
    for (const [reason, { status }] of Object.entries(ERRORS))
      (status === 200 || reason === "internal" ? this.#failures : this.#refusals).inc({ reason }, 0);
    for (const outcome of APPROVAL_OUTCOMES) this.#approvals.inc({ outcome }, 0);
  }

  finished(record: RequestRecord): void {
    const { server = "", method: sent = "", outcome, status, error, durationMs } = record;
    if (record.approvalId !== undefined) this.#approvals.inc({ outcome: approvalOutcome(record) });
    // Metadata, preflights and notifications are not calls.
    if (outcome === "ok" && (sent === "" || status === 202)) return;
    // A caller can send any method, so only those of the protocol get a series of their own.
    const method = sent === "" || METHODS.has(sent) ? sent : "other";
    const series = `${method} ${server}`;
    if (!this.#seen.has(series)) for (const outcome of OUTCOMES) this.#calls.inc({ server, method, outcome }, 0);
    this.#seen.add(series);
    this.#calls.inc({ server, method, outcome });
    // A flood of quick refusals would make a slow server look fast.
    if (outcome !== "refused") this.#duration.observe({ server, method }, durationMs / 1000);
    if (error && outcome !== "cancelled")
      (outcome === "refused" ? this.#refusals : this.#failures).inc({ reason: error.reason });
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.registry] });
  }
}

function approvalOutcome({ sentAt, reason }: RequestRecord): string {
  if (sentAt !== undefined) return "approved";
  if (reason === "approval_denied") return "denied";
  return reason === "approval_pending" ? "pending" : "abandoned";
}

/** Adds the metrics that are read off the running gateway at each scrape. */
export function addReadings(registry: Registry, readings: Readings): Registry {
  const { servers, streams, tunnel, waitingForApproval, redis } = readings;
  const add = (
    Type: typeof Counter | typeof Gauge,
    name: string,
    help: string,
    labelNames: string[],
    read: () => Sample[],
  ): void => {
    const collect = (): void => {
      metric.reset();
      for (const [labels, value] of read()) metric.inc(labels, value);
    };
    const metric: Counter | Gauge = new Type({ name: PREFIX + name, help, labelNames, registers: [registry], collect });
  };
  const byServer = (read: (server: ServerReading) => number) => (): Sample[] =>
    servers().map((server) => [{ server: server.name }, read(server)]);
  const alone = (read: () => number) => (): Sample[] => [[{}, read()]];

  const perServer: [string, string, (server: ServerReading) => number][] = [
    ["server_failing", "1 while the server fails to start.", ({ state }) => Number(state === "failing")],
    ["calls_in_flight", "Calls that a worker has.", ({ calls, queued }) => calls - queued],
    ["queue_depth", "Calls that wait for a worker.", ({ queued }) => queued],
    ["parked_questions", "Calls that wait inside a worker for a client's answer.", ({ parked }) => parked],
  ];
  for (const [name, help, read] of perServer) add(Gauge, name, help, ["server"], byServer(read));
  add(Gauge, "workers", "Server processes.", ["server", "state"], () => servers().flatMap(workers));
  const restarts = byServer((server) => server.restarts);
  add(Counter, "worker_restarts_total", "Workers that ended without being asked to.", ["server"], restarts);
  add(
    Counter,
    "worker_evictions_total",
    "Healthy workers that the gateway evicted or replaced.",
    ["server", "reason"],
    () =>
      servers().flatMap(({ name, evictions }) =>
        Object.entries(evictions).map(([reason, count]): Sample => [{ server: name, reason }, count]),
      ),
  );
  const refused = byServer((server) => server.refusedQuestions);
  add(Counter, "refused_questions_total", "Questions that no client could be given.", ["server"], refused);
  add(Gauge, "approvals_waiting", "Calls that wait for the owner's decision.", [], alone(waitingForApproval));
  if (redis) {
    const [up, outages] = [alone(() => Number(redis.up)), alone(() => redis.outages)];
    add(Gauge, "redis_up", "1 while Redis answers.", [], up);
    add(Counter, "redis_outages_total", "Times that Redis went away.", [], outages);
  }
  add(Gauge, "open_streams", "Open event streams.", [], alone(streams));
  if (tunnel()) {
    add(Gauge, "tunnel_state", "1 for the state that the tunnel is in.", ["state"], () =>
      TUNNEL_STATES.map((state) => [{ state }, Number(tunnel()?.state === state)]),
    );
  }

  // prom-client's default metrics would start a timer and a GC observer that nothing can stop.
  add(Gauge, "build_info", "Always 1.", ["version"], () => [[{ version: PRODUCT.version }, 1]]);
  add(Counter, "process_cpu_seconds_total", "CPU time, without the workers'.", [], alone(cpuSeconds));
  add(Gauge, "process_resident_memory_bytes", "Memory, without the workers'.", [], alone(process.memoryUsage.rss));
  const startedAt = alone(() => Math.round(performance.timeOrigin / 1000));
  add(Gauge, "process_start_time_seconds", "When the process started, in Unix time.", [], startedAt);
  return registry;
}

function workers({ name, workers }: ServerReading): Sample[] {
  return WORKER_STATES.map((state) => [
    { server: name, state },
    workers.filter((worker) => worker.state === state).length,
  ]);
}

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}
