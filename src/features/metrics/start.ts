import type { Extension, Reading } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { PRODUCT } from "../../protocol/product.js";
import { Metrics } from "./metrics.js";

const WORKER_STATES = ["starting", "ready", "retiring"];

type Server = ReturnType<Host["gateway"]["status"]>[number];

export function start(host: Host): Extension {
  const metrics = new Metrics();
  const { registry } = metrics;
  return {
    observer: metrics,
    async adminRoutes(app) {
      for (const reading of [serverReadings(host), ownReadings(host), ...host.collect("readings")].flat())
        metrics.add(reading);
      app.get("/metrics", async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
    },
  };
}

function serverReadings({ gateway }: Host): Reading[] {
  const each = (type: Reading["type"], name: string, help: string, value: (server: Server) => number): Reading => ({
    ...{ type, name, help, labels: ["server"] },
    read: () => gateway.status().map((server) => [{ server: server.name }, value(server)]),
  });
  return [
    each("gauge", "server_failing", "1 while the server fails to start.", ({ state }) => Number(state === "failing")),
    each(
      "gauge",
      "server_faults",
      "What the verdict holds against the server: 0 while it is well.",
      ({ faults }) => faults.length,
    ),
    each("gauge", "calls_in_flight", "Calls that a worker has.", ({ calls, queued }) => calls - queued),
    each("gauge", "queue_depth", "Calls that wait for a worker.", ({ queued }) => queued),
    each("gauge", "parked_questions", "Calls that wait inside a worker for a client's answer.", ({ parked }) => parked),
    each("counter", "worker_restarts_total", "Workers that ended without being asked to.", ({ restarts }) => restarts),
    each(
      "counter",
      "refused_questions_total",
      "Questions that no client could be given.",
      (server) => server.refusedQuestions,
    ),
    {
      type: "gauge",
      name: "workers",
      help: "Server processes.",
      labels: ["server", "state"],
      read: () =>
        gateway
          .status()
          .flatMap(({ name, workers }) =>
            WORKER_STATES.map(
              (state) => [{ server: name, state }, workers.filter((worker) => worker.state === state).length] as const,
            ),
          ),
    },
    {
      type: "counter",
      name: "worker_evictions_total",
      help: "Healthy workers that the gateway evicted or replaced.",
      labels: ["server", "reason"],
      read: () =>
        gateway
          .status()
          .flatMap(({ name, evictions }) =>
            Object.entries(evictions).map(([reason, count]) => [{ server: name, reason }, count] as const),
          ),
    },
  ];
}

/** prom-client's default metrics would start a timer and a GC observer that nothing can stop. */
function ownReadings({ http: { tracker, certificate }, store: { link }, ledger }: Host): Reading[] {
  const one = (type: Reading["type"], name: string, help: string, read: () => number): Reading => ({
    type,
    name,
    help,
    read,
  });
  return [
    one("gauge", "open_streams", "Open event streams.", () => tracker.streams),
    ...(certificate
      ? [
          one(
            "gauge",
            "tls_expiry_seconds",
            "When the TLS certificate ends, in Unix time.",
            () => certificate.pair.validTo / 1000,
          ),
        ]
      : []),
    ...(link
      ? [
          one("gauge", "redis_up", "1 while Redis answers and takes writes.", () => Number(link.up && !ledger.problem)),
          one("counter", "redis_outages_total", "Times that Redis went away.", () => link.outages),
        ]
      : []),
    {
      type: "gauge",
      name: "build_info",
      help: "Always 1.",
      labels: ["version"],
      read: () => [[{ version: PRODUCT.version }, 1]],
    },
    one("counter", "process_cpu_seconds_total", "CPU time, without the workers'.", cpuSeconds),
    one("gauge", "process_resident_memory_bytes", "Memory, without the workers'.", process.memoryUsage.rss),
    one("gauge", "process_start_time_seconds", "When the process started, in Unix time.", () =>
      Math.round(performance.timeOrigin / 1000),
    ),
  ];
}

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}
