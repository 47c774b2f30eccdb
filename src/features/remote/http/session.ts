import type { GatewayError } from "../../../protocol/errors.js";
import { LATE, withTimeout } from "../../../protocol/with-timeout.js";
import type { Credential } from "../credentials.js";
import { type Challenge, readChallenge } from "./challenge.js";
import { CookieJar } from "./cookie-jar.js";
import { type Dispatch, type RemoteEndpoint, USER_AGENT } from "./endpoint.js";
import { HttpResponse, type ResponseListener } from "./response.js";

const MOST_REDIRECTS = 5;

export interface Sending extends Pick<Dispatch, "method" | "text" | "timeoutMs"> {
  readonly credential: Credential;
  /** Beyond those that every request has. */
  readonly headers?: Record<string, string> | undefined;
  /** Keeps a 401 from renewing the credential. */
  readonly lastTry?: boolean;
  /** Set for one caller's request on a session that all share, whose response must not leave cookies for the others. */
  readonly ignoreCookies?: boolean;
}

export interface RequestListener {
  started?(request: HttpRequest): void;
  message?(bytes: string, request: HttpRequest): void;
  /** Runs once, unless the request is aborted first. */
  ended(request: HttpRequest): void;
}

/** What the requests of one client of a server have in common. */
export class HttpSession {
  /** What `initialize` agreed on. A modern server has no such thing. */
  agreed: { readonly version: string; readonly id: string | undefined } | undefined;
  readonly cookies = new CookieJar();

  constructor(
    readonly endpoint: RemoteEndpoint,
    /** What the next message is sent with. */
    public credential: Credential,
  ) {}

  get hasId(): boolean {
    return this.agreed?.id !== undefined;
  }

  /** Waits for the end of a response, or for a message that `isEnough`. Gives undefined if that takes over `ms`. */
  async fetch(
    sending: Omit<Sending, "credential">,
    ms: number,
    isEnough?: (bytes: string) => boolean,
  ): Promise<HttpRequest | undefined> {
    let over = (): void => {};
    const ended = new Promise<void>((resolve) => {
      over = resolve;
    });
    const listener = { message: (bytes: string) => isEnough?.(bytes) && over(), ended: over };
    const request = new HttpRequest(this, { ...sending, credential: this.credential }, listener);
    const late = (await withTimeout(ended, ms)) === LATE;
    request.abort();
    return late ? undefined : request;
  }

  headersFor({ method, headers: extra }: Sending, credential: Credential): Record<string, string> {
    const headers: Record<string, string> = { "user-agent": USER_AGENT, ...credential.headers, ...extra };
    headers.accept = method === "GET" ? "text/event-stream" : "application/json, text/event-stream";
    // Many servers hold events back while they compress a stream. One that compresses all the same is understood.
    headers["accept-encoding"] = "identity";
    if (method === "POST") headers["content-type"] = "application/json";
    if (this.agreed) headers["mcp-protocol-version"] = this.agreed.version;
    if (this.agreed?.id !== undefined) headers["mcp-session-id"] = this.agreed.id;
    this.cookies.addTo(headers);
    return headers;
  }
}

/** One request. It is sent again after the two answers that say that nothing ran: a redirect, and once, a 401. */
export class HttpRequest implements ResponseListener {
  /** The latest. */
  response: HttpResponse;
  credential: Credential;
  /** A redirect that was not followed. */
  target: URL | undefined;
  /** Why the credential could not be renewed. */
  error: GatewayError | undefined;
  #path: string;
  #redirects = 0;
  #aborted = false;

  constructor(
    readonly session: HttpSession,
    readonly sending: Sending,
    readonly listener: RequestListener,
  ) {
    this.credential = sending.credential;
    this.#path = session.endpoint.path;
    this.response = this.#send();
  }

  get challenge(): Challenge {
    return readChallenge(this.response.headers["www-authenticate"]);
  }

  abort(): void {
    this.#aborted = true;
    this.response.abort();
  }

  started(): void {
    const { headers, succeeded } = this.response;
    if (headers["set-cookie"] && !this.sending.ignoreCookies) this.session.cookies.take(headers["set-cookie"]);
    if (succeeded) this.credential.accepted?.();
    this.listener.started?.(this);
  }

  message(bytes: string): void {
    this.listener.message?.(bytes, this);
  }

  ended(): void {
    const { status } = this.response;
    const mayRenew = !this.sending.lastTry && this.credential === this.sending.credential;
    if (status === 401 && mayRenew && !this.challenge.insufficientScope) void this.#renew();
    else if (!this.#followRedirect()) this.listener.ended(this);
  }

  #send(): HttpResponse {
    const { session, sending } = this;
    const { method, text, timeoutMs } = sending;
    const headers = session.headersFor(sending, this.credential);
    const response = new HttpResponse(session.endpoint, this);
    // A request that undici refuses ends before `send` has returned.
    this.response = response;
    session.endpoint.send({ method, path: this.#path, headers, text, timeoutMs }, response);
    return response;
  }

  #followRedirect(): boolean {
    const { endpoint } = this.session;
    const { status, headers } = this.response;
    const target = endpoint.targetOf(status, headers.location, this.#path);
    const path = target && this.#redirects++ < MOST_REDIRECTS && endpoint.follow(target, status);
    this.target = path ? undefined : target;
    if (!path) return false;
    this.#path = path;
    this.#send();
    return true;
  }

  async #renew(): Promise<void> {
    const renewed = await this.credential.renew?.().catch((error: GatewayError) => {
      this.error = error;
    });
    if (renewed && this.session.credential === this.credential) this.session.credential = renewed;
    if (this.#aborted) return;
    if (!renewed) return this.listener.ended(this);
    this.credential = renewed;
    this.#send();
  }
}
