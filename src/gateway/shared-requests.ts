import type { Call } from "../protocol/call.js";
import { Cancellation } from "../protocol/cancellation.js";
import { GatewayError } from "../protocol/errors.js";
import { TRACE_KEYS } from "../protocol/meta-keys.js";
import { untilCancelled } from "../protocol/with-timeout.js";

interface Flight<T> {
  readonly outcome: Promise<T>;
  readonly cancellation: Cancellation;
  waiters: number;
}

/**
 * Lets calls that would get the same answer share one request to a server. A principal leads one request at a time,
 * so that lists which differ on purpose queue behind each other, and not before everybody else's.
 */
export class SharedRequests<T> {
  readonly #byQuestion = new Map<string, Flight<T>>();
  readonly #byLeader = new Map<string, Flight<T>>();

  /** A request that is `worthFinishing` goes on when nobody waits for it any more. */
  constructor(readonly worthFinishing: boolean) {}

  /** No request is shared across `version`, which goes up when the server announces a change. */
  async run(call: Call, version: number, send: (call: Call) => Promise<T>): Promise<T> {
    const { principal } = call.caller;
    const meta = call.meta.filter(({ key }) => !TRACE_KEYS.has(key));
    const personal = meta.members.length > 0 ? principal + meta.toJson() : "";
    const question = `${version}${call.needsOwnWorker ? "!" : ""}${call.params.toJson()}${call.capabilities.toJson()}${personal}`;
    for (;;) {
      if (call.cancellation.reason) throw call.cancellation.reason;
      const same = this.#byQuestion.get(question);
      const earlier = this.#byLeader.get(principal);
      if (same || !earlier) return this.#join(call, same ?? this.#start(call, question, send));
      await untilCancelled(earlier.outcome, call.cancellation).catch((error: unknown) => {
        // The server would only keep this one waiting as long again.
        if (error instanceof GatewayError && error.reason === "server_unavailable") throw error;
      });
    }
  }

  #start(call: Call, question: string, send: (call: Call) => Promise<T>): Flight<T> {
    const { principal } = call.caller;
    const cancellation = new Cancellation();
    const flight = { outcome: send({ ...call, cancellation }), cancellation, waiters: 0 };
    const forget = (): void => {
      if (this.#byQuestion.get(question) === flight) this.#byQuestion.delete(question);
      if (this.#byLeader.get(principal) === flight) this.#byLeader.delete(principal);
    };
    this.#byQuestion.set(question, flight);
    this.#byLeader.set(principal, flight);
    cancellation.onCancel(forget);
    flight.outcome.then(forget, forget);
    return flight;
  }

  async #join(call: Call, flight: Flight<T>): Promise<T> {
    flight.waiters++;
    try {
      return await untilCancelled(flight.outcome, call.cancellation);
    } finally {
      const { reason } = call.cancellation;
      if (--flight.waiters === 0 && reason && !this.worthFinishing) flight.cancellation.cancel(reason);
    }
  }
}
