import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Reading } from "../../host/extension.js";
import type { Observer } from "../../protocol/call.js";
import { ERRORS } from "../../protocol/error-catalogue.js";
import { METHODS } from "../../protocol/methods.js";
import type { Outcome, RequestRecord } from "../../protocol/request-record.js";

const PREFIX = "gatehouse_";
const OUTCOMES: Outcome[] = ["ok", "input_required", "tool_error", "server_error", "refused", "failed", "cancelled"];
const APPROVAL_OUTCOMES = ["approved", "denied", "pending", "abandoned"];
/** In seconds, from a tool that answers at once to the default timeout. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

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

  add({ name, help, type, labels = [], read }: Reading): void {
    const collect = (): void => {
      const samples = read();
      metric.reset();
      for (const [each, value] of typeof samples === "number" ? [[{}, samples] as const] : samples)
        metric.inc(each, value);
    };
    const options = { name: PREFIX + name, help, labelNames: labels, registers: [this.registry], collect };
    const metric: Counter | Gauge = type === "counter" ? new Counter(options) : new Gauge(options);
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
