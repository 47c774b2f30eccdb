import { withTimeout } from "../../protocol/with-timeout.js";
import type { Connection } from "../dialects/connection.js";

/** After a ping, the peer has this long to show that it is not hung. */
const SIGN_OF_LIFE_MS = 5000;
/** A peer that holds calls and says nothing for this long is pinged. */
const QUIET_MS = 10_000;

export interface ProbedWorker {
  /** Whether ending it is a remedy for a hang. */
  readonly replaceable: boolean;
  ping(): Promise<unknown>;
  busy(): boolean;
  /** Whether it has a reason to be silent. */
  excused(): boolean;
  stalled(): void;
  /** It should get no new call until it is cleared. */
  suspected(): void;
  cleared(): void;
}

/** Tells a peer that has hung from one that is slow with one call, and ends the former. */
export class LivenessProbe {
  #checking = false;
  /** Whether the timer runs for an abandoned call or for a ping, so that it must not start anew. */
  #doubted = false;
  #timer: NodeJS.Timeout | undefined;
  /** The count of messages when the timer was set, and when a ping last went unanswered. */
  #heardThen = 0;
  #heardWhenStalled = -1;

  constructor(
    readonly connection: Connection,
    readonly watched: ProbedWorker,
  ) {}

  /** Whether it has left a ping unanswered, and has said nothing since. */
  get stalled(): boolean {
    return this.connection.heard === this.#heardWhenStalled;
  }

  /** Runs when a call has timed out. */
  async check(): Promise<void> {
    const { connection, watched } = this;
    if (this.#checking || connection.ending || watched.excused() || !watched.replaceable) return;
    this.#checking = true;
    watched.suspected();
    const { heard } = connection;
    await withTimeout(watched.ping(), this.#signOfLifeMs);
    this.#checking = false;
    if (connection.ending) return;
    if (connection.heard > heard) watched.cleared();
    else await connection.transport.close({ cause: "hang", description: "stopped answering, and was ended" });
  }

  /** Runs for each call. There is a timer only while calls are running. */
  callSent(): void {
    if (!this.#timer || (this.#doubted && !this.#silent)) this.#pingIfSilentFor(QUIET_MS);
  }

  /** Clients often give up before the timeout, and a hung process would then look idle for ever. */
  callAbandoned(): void {
    if (this.#timer && this.#doubted && this.#silent) return;
    this.#pingIfSilentFor(this.#signOfLifeMs);
    this.#doubted = true;
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  get #silent(): boolean {
    return this.connection.heard === this.#heardThen;
  }

  get #signOfLifeMs(): number {
    return Math.min(SIGN_OF_LIFE_MS, Math.max(1000, this.connection.server.timeoutMs));
  }

  #pingIfSilentFor(ms: number): void {
    this.#doubted = false;
    this.#ifSilentFor(ms, () => {
      this.#doubted = true;
      void this.watched.ping().then(() => {
        if (!this.#silent) this.#startOver();
      });
      this.#ifSilentFor(this.#signOfLifeMs, () => {
        this.#heardWhenStalled = this.connection.heard;
        this.watched.stalled();
        // The ping gets as long as a call does, since the process may be busy with one.
        this.#ifSilentFor(Math.max(0, this.connection.server.timeoutMs - this.#signOfLifeMs), () => void this.check());
      });
    });
  }

  #ifSilentFor(ms: number, then: () => void): void {
    const { connection, watched } = this;
    clearTimeout(this.#timer);
    if (connection.ending) return;
    this.#heardThen = connection.heard;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (this.#silent && !watched.excused()) then();
      else this.#startOver();
    }, ms);
  }

  #startOver(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.watched.busy()) this.callSent();
  }
}
