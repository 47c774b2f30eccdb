import { randomInt, randomUUID } from "node:crypto";
import { encode } from "../../../json/json-text.js";
import type { Call } from "../../../protocol/call.js";
import { replyIn, requestText, responseText } from "../../../protocol/envelope.js";
import { Code } from "../../../protocol/error-catalogue.js";
import { type GatewayError, quote } from "../../../protocol/errors.js";
import { InFlight } from "../../../protocol/in-flight.js";
import { type MirroredParam, mcpHeaders } from "../../../protocol/mirrored-params.js";
import { errorCode } from "../../../protocol/reply.js";
import type { RequestRecord } from "../../../protocol/request-record.js";
import { LEGACY_VERSIONS, MODERN_VERSION, NEWEST_LEGACY_VERSION } from "../../../protocol/versions.js";
import { withTimeout } from "../../../protocol/with-timeout.js";
import { type Link, NoAnswerError, NotRunError, type ServerFault } from "../../../upstream/connector.js";
import { ownNumber, parseLine } from "../../../upstream/dialects/server-lines.js";
import type { Ending, Outgoing, Receiver, Transport } from "../../../upstream/transport.js";
import type { Credential } from "../credentials.js";
import { describeFailure, errorOf, faultOf } from "./failures.js";
import { mayPass, reconnectDelay, ServerStream } from "./server-stream.js";
import { HttpRequest, type HttpSession, type Sending } from "./session.js";

/** For the head of a response that no call waits for. A call has a timeout of its own. */
const OWN_REQUEST_MS = 30_000;
/** For what is only a courtesy: the end of a stream after its answer, the head of the session's stream, a goodbye. */
const BRIEF_MS = 1000;
/** For a request that finds out why another failed. */
const DIAGNOSIS_MS = 2000;
const RESUME_ATTEMPTS = 4;
/** How many notifications and answers travel at once. A server that floods the gateway with pings gets no more sockets. */
const LANES = 8;
/** What such a message counts for in the backlog, beyond its text. */
const OVERHEAD_BYTES = 16 * 1024;
/** A message that says that the session is unknown is shorter than this. */
const COMPLAINT_BYTES = 2048;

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
  #pinging: Promise<boolean> | undefined;
  #hasListened = false;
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

  get #hasSessionId(): boolean {
    return this.#session.agreed?.id !== undefined;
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
        else if (!this.#resume(open, request)) void this.#unanswered(open, request, request.response.errorBody);
      },
    });
    return open.latest;
  }

  #message(open: OpenRequest, bytes: string, request: HttpRequest): void {
    const { id, method } = open.outgoing;
    if (this.#hasSessionId && complainsOfSession(bytes)) {
      request.abort();
      void this.#unanswered(open, request, bytes);
      return;
    }
    if (method === "initialize") this.#noteSession(bytes, request);
    if (method === "subscriptions/listen") this.#hasListened = true;
    this.fault = undefined;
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
    const { status } = response;
    if (method === "subscriptions/listen" && this.#hasListened && response.refused && !request.error) link.retire();
    else if (method === "subscriptions/listen" && response.events) link.interrupted();
    const cause = (method === "initialize" && (await this.#findOldTransport(request))) || request;
    const lost = await this.#endIfLost(request);
    if (this.#open.get(id) !== open) return;
    if (!link.profile) this.fault = faultOf(server, cause);

    // The call has run, whatever a request that was to resume it is told.
    if (open.first && request !== open.first) return this.#fail(id, errorOf(server, open.first));
    if (lost) return this.#fail(id, this.#lostError(status, call));
    const message = parseLine(body);
    const reply = message && replyIn(message);
    const code = reply && errorCode(reply);
    const outdated = code === Code.HEADER_MISMATCH || code === Code.UNSUPPORTED_VERSION;
    const named = ownNumber(message?.get("id")) === id;
    // A server that has moved to another era says so with 400.
    if (outdated || (status === 400 && !named && !this.#hasSessionId)) link.retire();
    if (call && outdated) return this.#fail(id, changedSince(server));
    // A rate limiter, or a check of the body, often answers before it has read the id.
    const unnamed = call && status < 500 && [undefined, "null"].includes(message?.get("id"));
    if (!reply || code === undefined || !(named || unnamed) || cause !== request)
      return this.#fail(id, errorOf(server, cause));
    this.#drop(id);
    if (status < 429) this.fault = undefined;
    this.#receive(responseText(encode(id), reply), request.credential, id);
  }

  /** `credential` is what the request was sent with. A long stream may repeat a later one too. */
  #receive(bytes: string, credential: Credential, within?: number): void {
    const latest = this.#session.credential;
    const masked = credential.mask(bytes);
    this.#options.link.output.masker = credential.masker;
    this.#receiver.message(latest.masker === credential.masker ? masked : latest.mask(masked), within);
  }

  /** A server of the HTTP+SSE transport refuses a POST to its URL, and names another in answer to a GET. */
  async #findOldTransport({ response }: HttpRequest): Promise<HttpRequest | undefined> {
    if (![400, 404, 405].includes(response.status)) return undefined;
    const probe = await this.#session.fetch({ method: "GET" }, DIAGNOSIS_MS);
    return probe?.response.namesEndpoint ? probe : undefined;
  }

  /** Retires the session if a request's failure means that the server has lost it, and says whether it does. */
  async #endIfLost(request: HttpRequest): Promise<boolean> {
    const { sent, status, overflow, succeeded, failure } = request.response;
    const { link } = this.#options;
    if (!sent) link.unreachable();
    if (!this.#hasSessionId || request.error || overflow) return false;
    const doubtful = status === 400 || status >= 500 || (succeeded && failure === undefined);
    const refused = status === 401 && !request.sending.lastTry && !request.challenge.insufficientScope;
    const lost = status === 404 || refused || (doubtful && !(await this.#sessionLives()));
    if (lost) link.retire();
    return lost;
  }

  /**
   * Servers report a lost session in many ways, each of which may also be about one request alone. A ping tells the
   * two apart. A server that is only slow or limits the rate keeps its session, which may hold a caller's work.
   */
  #sessionLives(): Promise<boolean> {
    const ping = async (): Promise<boolean> => {
      let answered = false;
      const hear = (bytes: string): boolean => {
        const message = parseLine(bytes);
        const reply = message && replyIn(message);
        answered = reply !== undefined && (reply.kind === "result" || errorCode(reply) === Code.METHOD_NOT_FOUND);
        return !message?.has("method");
      };
      const text = requestText(encode(randomUUID()), "ping", '"params":{}');
      const response = (await this.#session.fetch({ method: "POST", text }, DIAGNOSIS_MS, hear))?.response;
      if (response?.errorBody) hear(response.errorBody);
      this.#pinging = undefined;
      return answered || !response || response.status === 0 || response.status === 429;
    };
    this.#pinging ??= ping();
    return this.#pinging;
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
    if (this.#hasSessionId) await this.#session.fetch({ method: "DELETE", lastTry: true }, BRIEF_MS);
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

/** Whether a message is an error that mentions a session. That is only a reason to find out. */
function complainsOfSession(bytes: string): boolean {
  if (bytes.length > COMPLAINT_BYTES || !bytes.includes('"error"') || !/session/i.test(bytes)) return false;
  const message = parseLine(bytes);
  return !message || message.has("error");
}

/** The server's own error would blame the caller's headers or version. */
function changedSince(server: string): GatewayError {
  const problem = `The server ${quote(server)} refused the headers or the version of the call.`;
  return new NoAnswerError("remote_failed", problem, {
    remedy: "It may have changed, and the gateway is connecting to it again. Send the call again.",
  });
}
