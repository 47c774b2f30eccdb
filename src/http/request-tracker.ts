import type { IncomingMessage } from "node:http";
import type { Limits } from "../config/settings.js";
import { GatewayError } from "../protocol/errors.js";
import { InFlight } from "../protocol/in-flight.js";
import type { Log } from "../protocol/log.js";
import type { Observers } from "../protocol/observers.js";
import { RequestRecord } from "../protocol/request-record.js";
import { ByteBudget } from "./byte-budget.js";
import { Connections } from "./connections.js";
import { type Exchange, type ExchangeHost, STREAM_AFTER_MS } from "./exchange.js";

/** Exchanges that fall due this close together are seen to in one go. */
const LEAST_TICK_MS = 250;

/** All the exchanges that a replica has open, and whether it takes more. */
export class RequestTracker implements ExchangeHost {
  readonly open = new InFlight<Exchange>();
  readonly budget: ByteBudget;
  readonly connections: Connections;
  /** The replica is stopping, and `/readyz` says so. */
  draining = false;
  /** It takes no new call, only what finishes an old one. */
  refusing = false;
  /** When another replica was last told that it may send something. */
  promisedAt = Number.NEGATIVE_INFINITY;
  /** How many there have been. */
  requests = 0;
  /** It runs only while there are exchanges. */
  #clock: NodeJS.Timeout | undefined;

  constructor(
    readonly replica: string,
    readonly limits: () => Limits,
    readonly observers: Observers,
    readonly log: Log,
    hasRemoteServer?: () => boolean,
  ) {
    this.budget = new ByteBudget(limits, hasRemoteServer);
    this.connections = new Connections(limits);
  }

  get streams(): number {
    return [...this.open].filter(({ streaming }) => streaming).length;
  }

  begin({ headers }: Pick<IncomingMessage, "headers">, address: string | undefined): RequestRecord {
    this.#clock ??= this.#tickBy(Number.POSITIVE_INFINITY);
    const record = new RequestRecord(`${this.replica}-${++this.requests}`, address);
    record.traceparent = headers.traceparent as string | undefined;
    record.tracestate = headers.tracestate as string | undefined;
    return record;
  }

  finish(record: RequestRecord): void {
    this.observers.finished(record);
  }

  /** A bug's details go to the log, not to the caller. */
  explain(error: unknown, requestId: string): GatewayError {
    if (error instanceof GatewayError) return error;
    this.log.error(
      { requestId, stack: error instanceof Error ? error.stack : String(error) },
      "a request failed unexpectedly",
    );
    return new GatewayError("internal", "The gateway failed to handle the request.");
  }

  close(): void {
    clearTimeout(this.#clock);
  }

  /** An exchange that begins meanwhile is not due before the clock has run again. */
  #tickBy(waitMs: number): NodeJS.Timeout {
    const longestMs = Math.min(STREAM_AFTER_MS, this.limits().uploadTimeoutMs);
    return setTimeout(this.#tick, Math.max(LEAST_TICK_MS, Math.min(waitMs, longestMs))).unref();
  }

  readonly #tick = (): void => {
    const now = performance.now();
    let dueAt = Number.POSITIVE_INFINITY;
    for (const exchange of this.open) dueAt = Math.min(dueAt, exchange.tick(now));
    this.#clock = this.open.size === 0 ? undefined : this.#tickBy(dueAt - now);
  };
}
