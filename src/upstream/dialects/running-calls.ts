import { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import { paramsPayload } from "../../protocol/envelope.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { InFlight } from "../../protocol/in-flight.js";
import { Meta } from "../../protocol/meta-keys.js";
import { LOG_MESSAGE, METHODS, PROGRESS } from "../../protocol/methods.js";
import type { Reply } from "../../protocol/reply.js";
import { admitsLevel, isLogLevel } from "../../protocol/request-rules.js";
import type { Connection, Pending } from "./connection.js";
import { ownNumber } from "./server-lines.js";

const BARE_PAYLOAD = paramsPayload(JsonObject.EMPTY);

/** A call that has been detached is expected to take long, and may be silent for so long. */
const DETACHED_SILENCE_MS = 60 * 60 * 1000;

/** Writes a call's payload for one dialect. `id` also serves as its progress token. */
export type Framing = (call: Call, id: number) => string;

export interface RunningCall extends Pending {
  readonly id: number;
  readonly call: Call;
  /** Whether the server was sent nothing but the method, and so knows nothing of the caller. */
  readonly bare: boolean;
  readonly timer: NodeJS.Timeout;
  /** The open questions that it carries. */
  openQuestions: number;
  /** The open questions that it may have asked. While there are any, it does not time out. */
  pauses: number;
  /** How often `timer` has run out since the last progress. */
  silences: number;
  aborted: boolean;
  /** Why a question that may have been this call's was refused. If the call then fails, this is the cause. */
  refusal: GatewayError | undefined;
  /** Ends the call now, and cancels it in the server. */
  abort(reason: GatewayError): void;
}

export interface CallEvents {
  sent(): void;
  timedOut(): void;
  /** A call has ended with no answer, and so will never time out. */
  abandoned(): void;
}

/** The calls in flight on one process, and whom that process has served. */
export class RunningCalls {
  readonly #calls = new InFlight<RunningCall>();
  #firstPrincipal: string | undefined;
  #mixed = false;
  /** Kept until a call begins or ends, so that a flood of log messages does not look at every call each time. */
  #carriers: readonly RunningCall[] | undefined;

  constructor(
    readonly connection: Connection,
    readonly events: CallEvents,
  ) {}

  /** The one principal that the process has served since it started, if there is just one. */
  get solePrincipal(): string | undefined {
    return this.#mixed ? undefined : this.#firstPrincipal;
  }

  get hasServed(): boolean {
    return this.#firstPrincipal !== undefined;
  }

  get awaitsAnswer(): boolean {
    return [...this.#calls].some(({ openQuestions }) => openQuestions > 0);
  }

  get(id: number): RunningCall | undefined {
    return this.#calls.get(id);
  }

  noteServed(principal: string): void {
    this.#firstPrincipal ??= principal;
    if (principal !== this.#firstPrincipal) this.#mixed = true;
  }

  /**
   * The calls that may carry a question or a log message, newest first.
   * Over HTTP, it is the call on whose stream it came. But stdio does not say which call one belongs to, and it may
   * come long after that call has ended. So once the process has served two principals, there are none.
   * Nor are there any while another principal's list is in flight, if the server could say something of them.
   */
  carriers(): readonly RunningCall[] {
    const { within } = this.connection;
    if (within !== undefined) return [this.#calls.get(within) ?? []].flat();
    const principal = this.solePrincipal;
    if (principal === undefined) return [];
    if (this.#carriers) return this.#carriers;
    const calls = [...this.#calls];
    const isOwn = ({ call }: RunningCall): boolean => call.caller.principal === principal;
    this.#carriers = calls.every((running) => isOwn(running) || running.bare) ? calls.filter(isOwn).reverse() : [];
    return this.#carriers;
  }

  run(call: Call, frame: Framing, shape: (call: Call, reply: Reply, running: RunningCall) => Reply): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (call.cancellation.reason) throw call.cancellation.reason;
      if (!METHODS.get(call.method)?.idempotent) this.noteServed(call.caller.principal);
      const { connection } = this;
      const id = connection.nextId();
      const payload = frame(call, id);
      const running: RunningCall = {
        id,
        call,
        bare: payload === BARE_PAYLOAD,
        timer: setTimeout(() => this.#timeOut(running), connection.server.timeoutMs),
        openQuestions: 0,
        pauses: 0,
        silences: 0,
        aborted: false,
        refusal: undefined,
        abort: (reason) => {
          running.aborted = true;
          connection.cancel(id, reason.problem);
          running.settle(reason);
          this.events.abandoned();
        },
        settle: (outcome) => {
          if (!this.#calls.take(id)) return;
          this.#carriers = undefined;
          clearTimeout(running.timer);
          stopListening();
          try {
            if (outcome instanceof GatewayError) reject(outcome);
            else resolve(shape(call, outcome, running));
          } catch (error) {
            reject(error);
          }
        },
      };
      const stopListening = call.cancellation.onCancel(running.abort);
      this.#calls.add(id, running);
      this.#carriers = undefined;
      this.events.sent();
      connection.request(id, call.method, payload, running);
    });
  }

  progress(params: JsonObject): void {
    const running = this.#calls.get(ownNumber(params.get(Meta.PROGRESS_TOKEN)));
    if (!running) return;
    running.silences = 0;
    running.timer.refresh();
    const { call } = running;
    call.record.responsive = true;
    if (call.progressToken !== undefined) call.notify(PROGRESS, params.with(Meta.PROGRESS_TOKEN, call.progressToken));
  }

  /** Says whether a call could carry it. */
  logMessage(params: JsonObject): boolean {
    const given = params.string("level");
    const carrier = this.carriers().find(({ call }) => admitsLevel(call.logLevel, isLogLevel(given) ? given : "info"));
    carrier?.call.notify(LOG_MESSAGE, params);
    return carrier !== undefined;
  }

  /**
   * Any call that runs when a question comes may be the one that waits for the person, and a question has a limit of
   * its own. So their time stands still until the function that this gives is called, and then starts anew.
   */
  pauseTimers(): () => void {
    const carriers = this.carriers();
    for (const running of carriers) running.pauses++;
    // A list of the calls for each open question would grow with the square of their number.
    const newest = carriers[0]?.id ?? 0;
    const oldest = this.connection.within ?? 0;
    return () => {
      for (const running of this.#calls)
        if (running.id >= oldest && running.id <= newest && running.pauses > 0 && --running.pauses === 0)
          running.timer.refresh();
    };
  }

  #timeOut(running: RunningCall): void {
    if (running.pauses > 0) return;
    const { name, timeoutMs } = this.connection.server;
    const silentMs = ++running.silences * timeoutMs;
    if (silentMs < DETACHED_SILENCE_MS && running.call.isDetached?.()) {
      running.timer.refresh();
      return;
    }
    this.events.timedOut();
    running.abort(
      new GatewayError("timeout", `The server ${quote(name)} gave no result or progress for ${silentMs / 1000} s.`),
    );
  }
}
