import { randomInt } from "node:crypto";
import { onOneLine } from "../../json/json-text.js";
import { replyIn } from "../../protocol/envelope.js";
import { Code } from "../../protocol/error-catalogue.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { InFlight } from "../../protocol/in-flight.js";
import { mcpHeaders } from "../../protocol/mirrored-params.js";
import { PRODUCT } from "../../protocol/product.js";
import { errorCode } from "../../protocol/reply.js";
import { LEGACY_VERSIONS, MODERN_VERSION, NEWEST_LEGACY_VERSION } from "../../protocol/versions.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import { ownNumber, parseLine } from "../../upstream/dialects/server-lines.js";
import type { ServerOutput } from "../../upstream/server-output.js";
import type { Ending, Outgoing, Receiver, Transport } from "../../upstream/transport.js";
import type { UpstreamEvents } from "../../upstream/upstream.js";
import type { Credential } from "./credentials.js";
import { HttpRequest, type RemoteEndpoint, type ResponseListener, type Sending } from "./endpoint.js";
import { describeFailure, errorOf, isRefusal, SessionLost } from "./failures.js";

const USER_AGENT = `gatehouse/${PRODUCT.version}`;
/** For the head of a response that no call waits for. A call has a timeout of its own. */
const OWN_REQUEST_MS = 30_000;
/** For what is only a courtesy: the end of a stream after its answer, the head of the session's stream, a goodbye. */
const BRIEF_MS = 1000;
const RECONNECT_MS = 1000;
const SHORTEST_RECONNECT_MS = 100;
const LONGEST_RECONNECT_MS = 30_000;
/** How many notifications and answers travel at once. A server that floods the gateway with pings gets no more sockets. */
const LANES = 8;
/** What such a message counts for in the backlog, beyond its text. */
const OVERHEAD_BYTES = 16 * 1024;
/** The errors with which a modern server may turn one request down, and still be the server that it was. */
const REQUEST_ERRORS = new Set<number | undefined>([Code.INVALID_PARAMS, Code.MISSING_CAPABILITY]);

export interface TransportEvents {
  /** The server no longer honours what the handshake agreed. Calls that are running may still finish. */
  outdated(): void;
  unreachable(): void;
  /** Notifications may have been missed. */
  interrupted(): void;
}

export interface HttpOptions {
  readonly server: string;
  readonly endpoint: RemoteEndpoint;
  readonly credential: Credential;
  readonly output: ServerOutput;
  readonly events: TransportEvents;
  readonly mirroredParams: UpstreamEvents["mirroredParams"];
}

/** A request that waits for its answer, on the response to its POST or on one that resumes it. */
interface OpenRequest {
  readonly outgoing: Outgoing;
  readonly credential: Credential;
  http?: HttpRequest;
  timer?: NodeJS.Timeout;
}

/** Streamable HTTP with one server. It is modern until an `initialize` succeeds, and then holds that session. */
export class HttpTransport implements Transport {
  usable = true;
  backlog = 0;
  readonly pid = undefined;
  /** A server that keeps no sessions would otherwise take one principal's request 1 for another's. */
  readonly firstId = randomInt(2 ** 29);
  /** What the next message is sent with. */
  credential: Credential;
  /** Why the last request failed. Completes "The server …". */
  problem: string | undefined;
  readonly #options: HttpOptions;
  readonly #receiver: Receiver;
  readonly #open = new InFlight<OpenRequest>();
  readonly #lanes = new Array<Promise<void>>(LANES).fill(Promise.resolve());
  #enqueued = 0;
  #session: { readonly version: string; readonly id: string | undefined; begun: boolean } | undefined;
  /** Messages wait for this while a session begins, since each travels on a connection of its own. */
  #beginning: Promise<void> | undefined;
  /** The session's own stream, on which a legacy server sends what belongs to no request. */
  #stream: HttpRequest | undefined;
  #reconnect: NodeJS.Timeout | undefined;
  #hasListened = false;
  #closed: Promise<void> | undefined;

  constructor(options: HttpOptions, receiver: Receiver) {
    this.#options = options;
    this.#receiver = receiver;
    this.credential = options.credential;
  }

  send(text: string, outgoing?: Outgoing): void {
    // A modern server takes only requests.
    if (!this.usable || !(outgoing || this.#session)) return;
    const { credential } = this;
    const open = outgoing && { outgoing, credential };
    if (open) this.#open.add(open.outgoing.id, open);
    const post = (): unknown => (open ? this.#request(text, open) : this.#enqueue(text, credential));
    if (this.#beginning) void this.#beginning.then(post);
    else if (!open && this.#session?.begun === false) this.#begin(this.#session, text);
    else post();
  }

  /** To a modern server, a closed stream is the cancellation. A legacy one must be told. */
  abandon(id: number): boolean {
    const sent = this.#drop(id)?.http?.sent;
    return !sent || !this.#session;
  }

  close(ending: Ending): Promise<void> {
    if (this.#closed) return this.#closed;
    this.usable = false;
    this.#closed = this.#sayGoodbye();
    clearTimeout(this.#reconnect);
    this.#stream?.abort();
    for (const { outgoing } of this.#open) this.#drop(outgoing.id);
    this.#receiver.ended(ending);
    return this.#closed;
  }

  /** The first message after `initialize` says that it is over. A question may come on the stream, so that is next. */
  #begin(session: { begun: boolean }, text: string): void {
    session.begun = true;
    this.#beginning = this.#enqueue(text, this.credential)
      .then(() => withTimeout(new Promise<void>((opened) => this.#listen(0, undefined, opened)), BRIEF_MS))
      .then(() => {
        this.#beginning = undefined;
      });
  }

  #request(text: string, open: OpenRequest): void {
    const { id, method, call } = open.outgoing;
    if (!this.#open.get(id)) return;
    const headers = this.#headers(open.credential, "POST");
    try {
      if (!this.#session && method !== "initialize") {
        headers["mcp-protocol-version"] = MODERN_VERSION;
        Object.assign(headers, mcpHeaders(method, call?.params, call && this.#options.mirroredParams(call)));
      }
    } catch (error) {
      this.#fail(id, error as GatewayError);
      return;
    }
    this.#follow(open, { method: "POST", headers, text, timeoutMs: call ? undefined : OWN_REQUEST_MS });
  }

  #follow(open: OpenRequest, sending: Sending): void {
    const { id, method } = open.outgoing;
    const { endpoint } = this.#options;
    const earlier = open.http;
    open.http = new HttpRequest(endpoint, {
      message: (bytes, http) => {
        if (method === "initialize") this.#noteSession(bytes, http);
        if (method === "subscriptions/listen") this.#hasListened = true;
        this.problem = undefined;
        this.#receive(bytes, open.credential, open.outgoing);
        if (http.streams && !this.#receiver.awaits(id)) open.timer ??= setTimeout(() => this.#drop(id), BRIEF_MS);
      },
      ended: (http) => {
        if (!this.#receiver.awaits(id)) this.#drop(id);
        else if (!this.#resume(open, http)) this.#unanswered(open, http, earlier);
      },
    });
    open.http.lastEventId = earlier?.lastEventId;
    open.http.retryMs = earlier?.retryMs;
    endpoint.send(sending, open.http);
  }

  /** A legacy server may close a stream whose events have ids, and have the rest of them fetched. */
  #resume(open: OpenRequest, { lastEventId, retryMs, streams, overflow }: HttpRequest): boolean {
    if (!this.#session || !lastEventId || !streams || overflow) return false;
    const headers = { ...this.#headers(open.credential, "GET"), "last-event-id": lastEventId };
    open.timer = setTimeout(() => {
      delete open.timer;
      this.#follow(open, { method: "GET", headers });
    }, reconnectDelay(retryMs));
    return true;
  }

  /** `earlier` is the stream that `http` was to resume. */
  #unanswered({ outgoing, credential }: OpenRequest, http: HttpRequest, earlier: HttpRequest | undefined): void {
    const { id, method } = outgoing;
    const { server, events } = this.#options;
    const { status, errorBody } = http;
    const message = parseLine(errorBody);
    const reply = message && replyIn(message);
    const code = reply && errorCode(reply);
    const lost = this.#noteFailure(http, credential);
    if (method === "subscriptions/listen" && this.#hasListened && isRefusal(http)) events.outdated();
    else if (method === "subscriptions/listen" && http.streams) events.interrupted();
    // Many servers say with 400 that they do not know a session, or a version.
    if (status === 400 && (this.#session || !REQUEST_ERRORS.has(code))) events.outdated();
    const answers =
      ownNumber(message?.get("id")) === id && (status === 500 || (!this.#session && [400, 404].includes(status)));

    if (earlier) this.#fail(id, errorOf(server, earlier));
    else if (lost) this.#fail(id, new SessionLost(server));
    else if (outgoing.call && (code === Code.HEADER_MISMATCH || code === Code.UNSUPPORTED_VERSION))
      this.#fail(id, changedSince(server));
    else if (code !== undefined && answers) {
      this.#drop(id);
      this.problem = undefined;
      this.#receive(onOneLine(errorBody, " "), credential, outgoing);
    } else this.#fail(id, errorOf(server, http));
  }

  /** Servers like to quote the key that they refuse. Only a call's result is sure to cross as it came. */
  #receive(bytes: string, { secrets }: Credential, within?: Outgoing): void {
    const repeated = secrets.filter((secret) => bytes.includes(secret));
    const hidden = repeated.length > 0 && within?.call && parseLine(bytes)?.has("result") ? [] : repeated;
    const shown = hidden.reduce((text, secret) => text.replaceAll(secret, "[hidden]"), bytes);
    this.#receiver.message(shown, within?.id);
  }

  /** Sends a notification or an answer, when its lane is free. */
  async #enqueue(text: string, credential: Credential): Promise<void> {
    const lane = this.#enqueued++ % LANES;
    const posted = (this.#lanes[lane] as Promise<void>).then(() => this.#post(text, credential));
    this.#lanes[lane] = posted;
    this.backlog += text.length + OVERHEAD_BYTES;
    await posted;
    this.backlog -= text.length + OVERHEAD_BYTES;
  }

  async #post(text: string, credential: Credential): Promise<void> {
    if (!this.usable) return;
    const http = await this.#fetch(
      { method: "POST", headers: this.#headers(credential, "POST"), text },
      OWN_REQUEST_MS,
    );
    if (http.succeeded || !this.usable) return;
    this.#options.output.record("warn", "the server did not take a message", describeFailure(http));
    if (this.#noteFailure(http, credential)) this.#failRunning();
  }

  /** Keeps the session's own stream open, if the server has one. */
  #listen(failures: number, lastEventId: string | undefined, opened = (): void => {}): void {
    if (!this.usable) return;
    const { credential } = this;
    const { endpoint, events } = this.#options;
    const since = performance.now();
    const listener: ResponseListener = {
      started: ({ streams }) => {
        if (streams) this.#hasListened = true;
        opened();
      },
      message: (bytes) => this.#receive(bytes, credential),
      ended: (http) => {
        opened();
        const passing = http.streams || http.status === 0 || http.status === 409 || http.status >= 429;
        if (!http.sent) events.unreachable();
        // At first, any refusal only says that the server has no such stream.
        if (!passing && this.#hasListened) events.outdated();
        if (!passing || !this.usable) return;
        const inARow = performance.now() - since > LONGEST_RECONNECT_MS ? 0 : failures;
        const next = http.overflow ? undefined : (http.lastEventId ?? lastEventId);
        this.#reconnect = setTimeout(() => this.#listen(inARow + 1, next), reconnectDelay(http.retryMs, inARow));
      },
    };
    const headers = { ...this.#headers(credential, "GET"), ...(lastEventId && { "last-event-id": lastEventId }) };
    this.#stream = new HttpRequest(endpoint, listener);
    endpoint.send({ method: "GET", headers }, this.#stream);
    if (failures > 0) events.interrupted();
  }

  async #sayGoodbye(): Promise<void> {
    if (this.#session?.id === undefined) return;
    await this.#fetch({ method: "DELETE", headers: this.#headers(this.credential, "DELETE") }, BRIEF_MS);
  }

  /** A request whose response holds no message. */
  async #fetch(sending: Sending, timeoutMs: number): Promise<HttpRequest> {
    const { endpoint } = this.#options;
    let ended = (): void => {};
    const http = new HttpRequest(endpoint, { ended: () => ended() });
    const over = new Promise<void>((resolve) => {
      ended = resolve;
    });
    endpoint.send(sending, http);
    await withTimeout(over, timeoutMs);
    http.abort();
    return http;
  }

  #headers(credential: Credential, method: Sending["method"]): Record<string, string> {
    const headers: Record<string, string> = { "user-agent": USER_AGENT, ...credential.headers };
    headers.accept = method === "GET" ? "text/event-stream" : "application/json, text/event-stream";
    if (method === "POST") headers["content-type"] = "application/json";
    if (this.#session) headers["mcp-protocol-version"] = this.#session.version;
    if (this.#session?.id !== undefined) headers["mcp-session-id"] = this.#session.id;
    return headers;
  }

  #noteSession(bytes: string, { headers }: HttpRequest): void {
    const result = parseLine(bytes)?.object("result");
    if (!result) return;
    const version = LEGACY_VERSIONS.find((known) => known === result.string("protocolVersion"));
    const [id] = [headers["mcp-session-id"]].flat();
    this.#session = { version: version ?? NEWEST_LEGACY_VERSION, id, begun: false };
  }

  /** Learns what it can from a request that failed. Says whether the server has lost the session. */
  #noteFailure(http: HttpRequest, credential: Credential): boolean {
    const { events } = this.#options;
    this.problem = describeFailure(http);
    if (!http.sent) events.unreachable();
    if (http.status === 401) credential.refused?.();
    const lost = http.status === 404 && this.#session?.id !== undefined;
    if (lost) events.outdated();
    return lost;
  }

  /** Calls that the lost session had begun would wait for ever. The others will meet a 404 of their own. */
  #failRunning(): void {
    const problem = `The server ${quote(this.#options.server)} lost the gateway's session during the call.`;
    for (const { outgoing, http } of this.#open)
      if (http?.streams) this.#fail(outgoing.id, new GatewayError("remote_failed", problem));
  }

  #fail(id: number, error: GatewayError): void {
    this.#drop(id);
    this.#receiver.failed(id, error);
  }

  #drop(id: number): OpenRequest | undefined {
    const open = this.#open.take(id);
    clearTimeout(open?.timer);
    open?.http?.abort();
    return open;
  }
}

function reconnectDelay(retryMs = RECONNECT_MS, failures = 0): number {
  return Math.min(Math.max(retryMs, SHORTEST_RECONNECT_MS) * 2 ** failures, LONGEST_RECONNECT_MS);
}

/** The server's own error would blame the caller's headers or version. */
function changedSince(server: string): GatewayError {
  return new GatewayError(
    "remote_failed",
    `The server ${quote(server)} refused the headers or the version of the call.`,
    {
      remedy: "It may have changed, and is asked anew. Send the call again.",
    },
  );
}
