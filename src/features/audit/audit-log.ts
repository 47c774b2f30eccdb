import type { Logger } from "pino";
import type { Settings } from "../../config/settings.js";
import { toText } from "../../json/json-text.js";
import { homeLogFile, keepsHomeLogs } from "../../log/home-logs.js";
import { LineFile } from "../../log/line-file.js";
import type { RefusalSummary, RefusalWriter } from "../../log/refusal-floods.js";
import { loggedName, roundedDuration } from "../../log/request-log.js";
import type { AuditEntry } from "../../owner/events.js";
import type { Call } from "../../protocol/call.js";
import { type Claims, claimsNamed, clientIdOf, isText, tokenIdOf } from "../../protocol/claims.js";
import { excerpt, messageOf, SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { RequestRecord } from "../../protocol/request-record.js";

const VERSION = 1;
const ARGUMENT_BYTES = 8 * 1024;
const TRACEPARENT = /^[\da-f]{2}-(?!0{32})([\da-f]{32})-[\da-f]{16}-[\da-f]{2}/;

/** Who did what, as JSON lines. */
export class AuditLog implements RefusalWriter {
  readonly #log: Log;
  /** Each running call's arguments, written as members of its entry. */
  readonly #arguments = new WeakMap<RequestRecord, string>();
  #settings: Settings["audit"];
  /** The file that the settings name, and the one that `history` reads. */
  #named: LineFile | undefined;
  #inHome: LineFile | undefined;
  #now = 0;
  #time = "";

  constructor(log: Logger) {
    // Entries that cannot be written must show at any log level.
    this.#log = log.child({}, { level: "error" });
  }

  /** Throws, and changes nothing, if the file cannot be written. With no file, nothing is recorded. */
  use(settings: Settings): void {
    const { auditFile, audit, home } = settings;
    const named = auditFile === undefined ? undefined : this.#open(auditFile);
    this.#settings = audit;
    if (keepsHomeLogs(settings)) this.#inHome ??= this.#openInHome(home);
    if (named?.path === this.#named?.path) return;
    // The reload that turns the log off, or moves it, is the last entry of the old file.
    this.#named?.append(this.#lineOf({ event: "reload", outcome: "ok" }));
    this.#named?.close();
    this.#named = named;
  }

  get #isOn(): boolean {
    return this.#named !== undefined || this.#inHome !== undefined;
  }

  started({ record, meta, params }: Call): void {
    if (!this.#isOn) return;
    record.traceId ??= traceIdIn(meta.string("traceparent"));
    const given = this.#settings?.arguments ? params.get("arguments") : undefined;
    if (given === undefined) return;
    // They are written as they came, since parsing would round large numbers.
    const text = toText(excerpt(given, ARGUMENT_BYTES));
    const cut = `"argumentsStart":${JSON.stringify(text)},"argumentsBytes":${given.length}`;
    this.#arguments.set(record, given.length > ARGUMENT_BYTES ? cut : `"arguments":${text}`);
  }

  finished(record: RequestRecord): void {
    const { caller, method, outcome } = record;
    // Metadata, preflights and notifications do nothing that a reviewer asks about.
    if (!this.#isOn || (outcome === "ok" && (caller === undefined || record.status === 202))) return;
    const claims = caller?.claims ?? {};
    const entry = JSON.stringify({
      version: VERSION,
      time: this.#timestamp(),
      event: "request",
      requestId: record.requestId,
      traceId: record.traceId ?? traceIdIn(record.traceparent),
      address: record.address,
      issuer: caller?.issuer,
      subject: caller?.subject,
      clientId: clientIdOf(claims),
      tokenId: tokenIdOf(claims),
      signInId: isText(claims.sid) ? claims.sid : undefined,
      claims: caller && this.#chosen(claims),
      server: record.server,
      method,
      // A name that led to no server is known only as the caller gave it.
      name: loggedName(record) ?? loggedName({ name: record.calledAs }),
      // A client that hangs up in the middle of its body has been allowed nothing.
      decision: outcome === "refused" || method === undefined ? "deny" : "allow",
      reason: record.reason,
      approvalId: record.approvalId,
      outcome,
      status: record.status,
      durationMs: roundedDuration(record),
    });
    const given = this.#arguments.get(record);
    this.#append(given ? `${entry.slice(0, -1)},${given}}` : entry);
  }

  summarized(summary: RefusalSummary): void {
    this.record({ event: "refusals", ...summary, decision: "deny" });
  }

  /** Adds an entry that is not about a request. */
  record(entry: AuditEntry): void {
    if (this.#isOn) this.#append(this.#lineOf(entry));
  }

  flush(): void {
    this.#named?.close();
    this.#inHome?.close();
  }

  #lineOf(entry: AuditEntry): string {
    return JSON.stringify({ version: VERSION, time: this.#timestamp(), ...entry });
  }

  #append(line: string): void {
    this.#named?.append(line);
    // The settings may name the home's own file.
    if (this.#inHome?.path !== this.#named?.path) this.#inHome?.append(line);
  }

  readonly #onLost = (entries: string[], cause: string): void =>
    this.#log.error({ cause, entries }, "the audit log could not be written, so its entries are here");

  #openInHome(home: string): LineFile | undefined {
    try {
      return new LineFile(homeLogFile(home, "audit"), this.#onLost, true);
    } catch {
      // The log has said that the home cannot be written.
      return undefined;
    }
  }

  #open(path: string): LineFile {
    try {
      return new LineFile(path, this.#onLost);
    } catch (error) {
      throw new SetupError(
        `the audit log cannot be written (${messageOf(error)}). Name a file in a folder that the gateway may write to.`,
      );
    }
  }

  #chosen(claims: Claims): object | undefined {
    const chosen = this.#settings?.claims?.map((name) => {
      const values = claimsNamed(claims, name);
      return [name, values.length > 1 ? values : values[0]];
    });
    return chosen && Object.fromEntries(chosen);
  }

  /** Many requests end in one millisecond, and spelling a date is slow. */
  #timestamp(): string {
    const now = Date.now();
    if (now !== this.#now) this.#time = new Date(now).toISOString();
    this.#now = now;
    return this.#time;
  }
}

function traceIdIn(traceparent: string | undefined): string | undefined {
  return traceparent === undefined ? undefined : TRACEPARENT.exec(traceparent)?.[1];
}
