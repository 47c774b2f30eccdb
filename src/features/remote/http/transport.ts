import { randomInt } from "node:crypto";
import { encode } from "../../../json/json-text.js";
import type { Call } from "../../../protocol/call.js";
import { replyIn, responseText } from "../../../protocol/envelope.js";
import { Code } from "../../../protocol/error-catalogue.js";
import { type GatewayError, quote } from "../../../protocol/errors.js";
import { InFlight } from "../../../protocol/in-flight.js";
import { type MirroredParam, mcpHeaders } from "../../../protocol/mirrored-params.js";
import { errorCode, type Reply } from "../../../protocol/reply.js";
import type { RequestRecord } from "../../../protocol/request-record.js";
import { LEGACY_VERSIONS, MODERN_VERSION, NEWEST_LEGACY_VERSION } from "../../../protocol/versions.js";
import { withTimeout } from "../../../protocol/with-timeout.js";
import { type Link, NoAnswerError, NotRunError, type ServerFault } from "../../../upstream/connector.js";
import { ownNumber, parseLine } from "../../../upstream/dialects/server-lines.js";
import type { Ending, Outgoing, Receiver, Transport } from "../../../upstream/transport.js";
import type { Credential } from "../credentials.js";
import { complainsOfSession, findOldTransport, hasLostSession } from "./diagnosis.js";
import { describeFailure, errorOf, faultOf } from "./failures.js";
import { mayPass, reconnectDelay, ServerStream } from "./server-stream.js";
import { HttpRequest, type HttpSession, type Sending } from "./session.js";

/** For the head of a response that no call waits for. A call has a timeout of its own. */
const OWN_REQUEST_MS = 30_000;
/** For what is only a courtesy: the end of a stream after its answer, the head of the session's stream, a goodbye. */
const BRIEF_MS = 1000;
const RESUME_ATTEMPTS = 4;
/** How many notifications and answers travel at once. A server that floods the gateway with pings gets no more sockets. */
const LANES = 8;
/** What such a message counts for in the backlog, beyond its text. */
const OVERHEAD_BYTES = 16 * 1024;

/** The calls for which a 401 has already ended one session. */
const reopened = new WeakSet<RequestRecord>();

export interface HttpOptions {
  readonly server: string;
  readonly session: HttpSession;
  readonly link: Link;
  mirroredParams(call: Call): readonly MirroredParam[];
}

/** A request that waits for its answer, on the response to its POST or on one that resumes it. */
interface OpenRequest {
  readonly outgoing: Outgoing;
  readonly credential: Credential;
  /** The POST. */
  first?: HttpRequest;
  latest?: HttpRequest;
  /** If no answer follows it, this may be an error that lacks the request's id. */
  lastMessage?: string;
  timer?: NodeJS.Timeout | undefined;
  lastEventId?: string | undefined;
  retryMs?: number | undefined;
  failedResumes: number;
}

/** Streamable HTTP with one server. It is modern until an `initialize` succeeds, and then holds that session. */
export class HttpTransport implements Transport {
  usable = true;
  backlog = 0;
  readonly pid = undefined;
  /** A server that keeps no sessions would otherwise take one principal's request 1 for another's. */
  readonly firstId = randomInt(2 ** 29);
  /** Why the last request of the handshake failed. */
  fault: ServerFault | undefined;
  readonly #options: HttpOptions;
  readonly #session: HttpSession;
  readonly #receiver: Receiver;
  readonly #stream: ServerStream;
  readonly #open = new InFlight<OpenRequest>();
  readonly #lanes = new Array<Promise<void>>(LANES).fill(Promise.resolve());
  #enqueued = 0;
  #begun = false;
  /** Messages wait for this while a session begins, since each travels on a connection of its own. */
  #beginning: Promise<void> | undefined;
  #hasListened = false;
  /** Whether a request of the handshake was refused. That then explains its failure better than any later error. */
  #refused = false;
  #closed: Promise<void> | undefined;

  constructor(options: HttpOptions, receiver: Receiver) {
    this.#options = options;
    this.#session = options.session;
    this.#receiver = receiver;
    this.#stream = new ServerStream(options.session, options.link, (bytes, credential) =>
      this.#receive(bytes, credential),
    );
  }

  send(text: string, outgoing?: Outgoing): void {
    const { agreed, credential } = this.#session;
    // A modern server takes only requests.
    if (!this.usable || !(outgoing || agreed)) return;
    const open = outgoing && { outgoing, credential, failedResumes: 0 };
    if (open) this.#open.add(open.outgoing.id, open);
    const post = (): unknown => (open ? this.#request(text, open) : this.#enqueue(text));
    if (this.#beginning) void this.#beginning.then(post);
    else if (!open && !this.#begun) this.#begin(text);
    else post();
  }

  /** To a modern server, a closed stream is the cancellation. A legacy one must be told. */
  abandon(id: number): boolean {
    const sent = this.#drop(id)?.first?.response.sent;
    return !sent || !this.#session.agreed;
  }

  close(ending: Ending): Promise<void> {
    if (this.#closed) return this.#closed;
    this.usable = false;
    this.#closed = this.#sayGoodbye();
    this.#stream.close();
    for (const { outgoing } of this.#open) this.#drop(outgoing.id);
    this.#receiver.ended(ending);
    return this.#closed;
  }

  /** The first message after `initialize` says that it is over. A question may come on the stream, so that is next. */
  #begin(text: string): void {
    this.#begun = true;
    this.#beginning = this.#enqueue(text)
      .then(() => withTimeout(this.#stream.open(), BRIEF_MS))
      .then(() => {
        this.#beginning = undefined;
      });
  }

  #request(text: string, open: OpenRequest): void {
    const { id, method, call } = open.outgoing;
    if (!this.#open.get(id)) return;
    const modern = !this.#session.agreed && method !== "initialize";
    let headers: Record<string, string> | undefined;
    try {
      headers = modern ? mcpHeaders(method, call?.params, call && this.#options.mirroredParams(call)) : undefined;
    } catch (error) {
      this.#fail(id, error as GatewayError);
      return;
    }
    if (headers) headers["mcp-protocol-version"] = MODERN_VERSION;
    open.first = this.#follow(open, {
      method: "POST",
      headers,
      text,
      credential: open.credential,
      timeoutMs: call ? undefined : OWN_REQUEST_MS,
      lastTry: call !== undefined && reopened.has(call.record),
      ignoreCookies: modern && call !== undefined && !this.#options.link.caller,
    });
  }

  #follow(open: OpenRequest, sending: Sending): HttpRequest {
    const { id } = open.outgoing;
    open.latest = new HttpRequest(this.#session, sending, {
      message: (bytes, request) => this.#message(open, bytes, request),
      ended: (request) => {
        if (!this.#receiver.awaits(id)) this.#drop(id);
        else if (!this.#resume(open, request))
          void this.#unanswered(open, request, request.response.errorBody || (open.lastMessage ?? ""));
      },
    });
    return open.latest;
  }

  #message(open: OpenRequest, bytes: string, request: HttpRequest): void {
    const { id, method } = open.outgoing;
    if (this.#session.hasId && complainsOfSession(bytes)) {
      request.abort();
      void this.#unanswered(open, request, bytes);
      return;
    }
    if (method === "initialize") this.#noteSession(bytes, request);
    if (method === "subscriptions/listen") this.#hasListened = true;
    this.fault = undefined;
    open.lastMessage = bytes;
    this.#receive(bytes, request.credential, id);
    if (request.response.events && !this.#receiver.awaits(id))
      open.timer ??= setTimeout(() => this.#drop(id), BRIEF_MS);
  }

  /** A legacy server may close a stream whose events have ids, and have the rest of them fetched. */
  #resume(open: OpenRequest, request: HttpRequest): boolean {
    const { response, credential, error } = request;
    open.lastEventId = response.events?.lastEventId ?? open.lastEventId;
    open.retryMs = response.events?.retryMs ?? open.retryMs;
    if (!this.#session.agreed || !open.lastEventId || response.overflow || !(error || mayPass(response))) return false;
    open.failedResumes = response.events ? 0 : open.failedResumes + 1;
    if (open.failedResumes === RESUME_ATTEMPTS) return false;
    const headers = { "last-event-id": open.lastEventId };
    const again = (): void => {
      open.timer = undefined;
      this.#follow(open, { method: "GET", headers, credential });
    };
    open.timer = setTimeout(again, reconnectDelay(open.retryMs, open.failedResumes));
    return true;
  }

  /** Settles a request whose response has ended with no answer, or with `body`, which may be an error. */
  async #unanswered(open: OpenRequest, request: HttpRequest, body: string): Promise<void> {
    const { id, method, call } = open.outgoing;
    const { server, link } = this.#options;
    const { response } = request;
    if (method === "subscriptions/listen" && this.#hasListened && response.refused && !request.error) link.retire();
    else if (method === "subscriptions/listen" && response.events) link.interrupted();
    if (!link.profile) return this.#greetingFailed(open, request, body);
    const { error, named } = errorIn(body, id);
    const lost = await this.#endIfLost(request, named);
    if (this.#open.get(id) !== open) return;
    // The call has run, whatever a request that was to resume it is told, and only its own answer counts.
    if (open.first && request !== open.first && (lost || !named || !error))
      return this.#fail(id, errorOf(server, open.first));
    if (lost) return this.#fail(id, this.#lostError(response.status, call));

    const code = error && errorCode(error);
    const outdated = code === Code.HEADER_MISMATCH || code === Code.UNSUPPORTED_VERSION;
    // A server that has moved to another era says so with 400.
    if (outdated || (response.status === 400 && !named && !this.#session.hasId)) link.retire();
    if (call && outdated) this.#fail(id, changedSince(server));
    // A rate limiter, or a check of the body, often answers before it has read the id.
    else if (error && (named || (call && response.status < 500))) this.#answer(id, error, request);
    else this.#fail(id, errorOf(server, request));
  }

  /** The handshake learns from a server's errors which dialect it speaks. Any other failure is kept to explain it. */
  async #greetingFailed(open: OpenRequest, request: HttpRequest, body: string): Promise<void> {
    const { id, method } = open.outgoing;
    const { server } = this.#options;
    const cause = (method === "initialize" && (await findOldTransport(request))) || request;
    const { error, named } = errorIn(body, id);
    if (!this.#refused) this.fault = faultOf(server, cause);
    this.#refused ||= request.response.refused;
    if (!error || !named || this.#refused || cause !== request) return this.#fail(id, errorOf(server, cause));
    if (request.response.status < 429) this.fault = undefined;
    this.#answer(id, error, request);
  }

  #answer(id: number, reply: Reply, { credential }: HttpRequest): void {
    this.#drop(id);
    this.#receive(responseText(encode(id), reply), credential, id);
  }

  /** `credential` is what the request was sent with. A long stream may repeat a later one too. */
  #receive(bytes: string, credential: Credential, within?: number): void {
    const latest = this.#session.credential;
    const masked = credential.mask(bytes);
    this.#options.link.output.masker = credential.masker;
    this.#receiver.message(latest.masker === credential.masker ? masked : latest.mask(masked), within);
  }

  /** Retires the session if a request's failure means that the server has lost it, and says whether it does. */
  async #endIfLost(request: HttpRequest, named = false): Promise<boolean> {
    const { link } = this.#options;
    if (!request.response.sent) link.unreachable();
    const lost = await hasLostSession(request, named);
    if (lost) link.retire();
    return lost;
  }

  /** Only a 404 or a 401 says that the call has not run. */
  #lostError(status: number, call: Call | undefined): GatewayError {
    const problem = `The server ${quote(this.#options.server)} has lost the gateway's session (${status}).`;
    if (status === 401 && call) reopened.add(call.record);
    return status === 404 || status === 401
      ? new NotRunError("remote_failed", problem, { remedy: "Nothing ran. Send the call again." })
      : new NoAnswerError("remote_failed", problem);
  }

  /** Sends a notification or an answer, when its lane is free. */
  async #enqueue(text: string): Promise<void> {
    const lane = this.#enqueued++ % LANES;
    const posted = (this.#lanes[lane] as Promise<void>).then(() => this.#post(text));
    this.#lanes[lane] = posted;
    this.backlog += text.length + OVERHEAD_BYTES;
    await posted;
    this.backlog -= text.length + OVERHEAD_BYTES;
  }

  async #post(text: string): Promise<void> {
    if (!this.usable) return;
    const request = await this.#session.fetch({ method: "POST", text }, OWN_REQUEST_MS);
    if (!request || request.response.succeeded || !this.usable) return;
    this.#options.link.output.record("warn", "the server did not take a message", describeFailure(request));
    if (await this.#endIfLost(request)) this.#failRunning();
  }

  /** Calls that the lost session had begun would wait for ever. The others will hear of it themselves. */
  #failRunning(): void {
    const problem = `The server ${quote(this.#options.server)} lost the gateway's session during the call.`;
    for (const { outgoing, first } of this.#open)
      if (first?.response.events) this.#fail(outgoing.id, new NoAnswerError("remote_failed", problem));
  }

  async #sayGoodbye(): Promise<void> {
    if (this.#session.hasId) await this.#session.fetch({ method: "DELETE", lastTry: true }, BRIEF_MS);
  }

  #noteSession(bytes: string, { response }: HttpRequest): void {
    const result = parseLine(bytes)?.object("result");
    if (!result) return;
    const version = LEGACY_VERSIONS.find((known) => known === result.string("protocolVersion"));
    const [id] = [response.headers["mcp-session-id"]].flat();
    this.#session.agreed = { version: version ?? NEWEST_LEGACY_VERSION, id };
  }

  #fail(id: number, error: GatewayError): void {
    this.#drop(id);
    this.#receiver.failed(id, error);
  }

  #drop(id: number): OpenRequest | undefined {
    const open = this.#open.take(id);
    clearTimeout(open?.timer);
    open?.latest?.abort();
    return open;
  }
}

/** The JSON-RPC error in a body, unless it is for another request. It is `named` if it has this one's id. */
function errorIn(body: string, id: number): { error: Reply | undefined; named: boolean } {
  const message = parseLine(body);
  const reply = message && replyIn(message);
  // Where others write null, Python's SDK writes the id "server-error".
  const given = ownNumber(message?.get("id"));
  return {
    error: reply?.kind === "error" && (given === id || Number.isNaN(given)) ? reply : undefined,
    named: given === id,
  };
}

/** The server's own error would blame the caller's headers or version. */
function changedSince(server: string): GatewayError {
  const problem = `The server ${quote(server)} refused the headers or the version of the call.`;
  return new NoAnswerError("remote_failed", problem, {
    remedy: "It may have changed, and the gateway is connecting to it again. Send the call again.",
  });
}
