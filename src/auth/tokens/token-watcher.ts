import { GatewayError, messageOf } from "../../protocol/errors.js";
import { InFlight } from "../../protocol/in-flight.js";
import type { Log } from "../../protocol/log.js";
import { CLOCK_SKEW_MS, type VerifiedToken } from "./verified-token.js";

/** How soon an issuer that could not be asked is asked again. */
const RETRY_MS = 500;
/** A timer stands still while the machine sleeps, and tokens expire all the same. */
const LONGEST_WAIT_MS = 15_000;

/** Says why a token no longer holds, if it is taken to run out at `deadline`. */
export type TokenCheck = (verified: VerifiedToken, deadline: number) => GatewayError | undefined;

/** A listener ends whenever its token stops holding. A call that has begun ends only if the token is taken back. */
export type Watched = "listener" | "call";

interface Watch {
  readonly serial: number;
  readonly watched: Watched;
  verified: VerifiedToken;
  readonly deadline: number;
  readonly onEnd: (error: GatewayError) => void;
  renewing: boolean;
}

/** Tells open requests when their token stops holding. One timer serves all, and only while something is due. */
export class TokenWatcher {
  readonly #watches = new InFlight<Watch>();
  readonly #check: TokenCheck;
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #sweepAt = Infinity;
  #serial = 0;

  constructor(check: TokenCheck, log: Log) {
    this.#check = check;
    this.#log = log;
  }

  watch(verified: VerifiedToken, onEnd: (error: GatewayError) => void, watched: Watched): () => void {
    const now = Date.now();
    // A token that was let in on the allowance for skew keeps that allowance, or its stream would end at once.
    const expiry = verified.expiresAt + (now < verified.expiresAt ? 0 : CLOCK_SKEW_MS);
    const deadline = watched === "listener" ? expiry : Number.POSITIVE_INFINITY;
    const serial = ++this.#serial;
    const watch: Watch = { serial, watched, verified, deadline, onEnd, renewing: false };
    this.#watches.add(serial, watch);
    this.#plan(watch, now);
    return () => void this.#watches.take(serial);
  }

  sweep(): void {
    clearTimeout(this.#timer);
    this.#sweepAt = Infinity;
    const now = Date.now();
    for (const watch of this.#watches) this.#review(watch, now);
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const { serial } of this.#watches) this.#watches.take(serial);
  }

  #review(watch: Watch, now: number): void {
    const refusal = this.#check(watch.verified, watch.deadline);
    if (refusal && ends(watch, refusal)) {
      this.#end(watch, refusal);
      return;
    }
    this.#plan(watch, now);
    const { renewal, expiresAt } = watch.verified;
    if (renewal && now >= renewal.dueAt && now < expiresAt && !watch.renewing)
      void this.#follow(watch, renewal.renew());
  }

  #plan({ deadline, verified: { renewal, expiresAt } }: Watch, now: number): void {
    const renewAt = renewal && now < expiresAt ? Math.max(renewal.dueAt, now + RETRY_MS) : Infinity;
    const due = Math.min(deadline, renewAt);
    const at = Math.min(due, now + LONGEST_WAIT_MS);
    if (due === Infinity || at >= this.#sweepAt) return;
    clearTimeout(this.#timer);
    this.#sweepAt = at;
    this.#timer = setTimeout(() => this.sweep(), Math.max(1, at - now)).unref();
  }

  async #follow(watch: Watch, renewed: Promise<VerifiedToken>): Promise<void> {
    watch.renewing = true;
    try {
      const verified = await renewed;
      // The request was let in on the old answer, and its policy decisions still go by that one.
      if (!covers(verified, watch.verified))
        throw new GatewayError("token_invalid", "The issuer has narrowed the token.");
      watch.verified = verified;
    } catch (cause) {
      const error = cause as GatewayError;
      // An issuer that is down has not said no. The next sweep asks again.
      if (error.reason !== "issuer_unavailable" && ends(watch, error)) this.#end(watch, error);
    }
    watch.renewing = false;
  }

  #end(watch: Watch, error: GatewayError): void {
    if (!this.#watches.take(watch.serial)) return;
    try {
      watch.onEnd(error);
    } catch (failure) {
      this.#log.error({}, `Could not end a request whose token no longer holds: ${messageOf(failure)}`);
    }
  }
}

/** Once a token has expired, its issuer calls it inactive and may retire its key, and neither is a revocation. */
function ends({ watched, verified }: Watch, { reason }: GatewayError): boolean {
  if (watched === "listener" || reason === "token_revoked") return true;
  return reason === "token_invalid" && Date.now() < verified.expiresAt;
}

function covers(renewed: VerifiedToken, old: VerifiedToken): boolean {
  return (
    old.caller.scopes.every((scope) => renewed.caller.scopes.includes(scope)) &&
    old.audiences.every((audience) => renewed.audiences.includes(audience))
  );
}
