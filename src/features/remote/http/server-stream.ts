import type { Link } from "../../../upstream/connector.js";
import type { Credential } from "../credentials.js";
import type { HttpResponse } from "./response.js";
import { HttpRequest, type HttpSession } from "./session.js";

const RECONNECT_MS = 1000;
const SHORTEST_RECONNECT_MS = 100;
const LONGEST_RECONNECT_MS = 30_000;

/** Keeps a session's own stream open, on which a legacy server sends what belongs to no request. */
export class ServerStream {
  #request: HttpRequest | undefined;
  #timer: NodeJS.Timeout | undefined;
  #lastEventId: string | undefined;
  #hasOpened = false;
  #closed = false;

  constructor(
    readonly session: HttpSession,
    readonly link: Link,
    readonly receive: (bytes: string, credential: Credential) => void,
  ) {}

  /** Resolves once the server has opened the stream, or has failed to. */
  open(failures = 0): Promise<void> {
    const { session } = this;
    const since = performance.now();
    const headers = this.#lastEventId ? { "last-event-id": this.#lastEventId } : undefined;
    return new Promise((resolve) => {
      if (this.#closed) return resolve();
      this.#request = new HttpRequest(
        session,
        { method: "GET", headers, credential: session.credential },
        {
          started: ({ response }) => {
            if (!response.events) return;
            this.#hasOpened = true;
            if (failures > 0) this.link.interrupted();
            resolve();
          },
          message: (bytes, { credential }) => this.receive(bytes, credential),
          ended: (request) => {
            resolve();
            this.#ended(request, performance.now() - since > LONGEST_RECONNECT_MS ? 0 : failures);
          },
        },
      );
    });
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#request?.abort();
  }

  #ended({ response, error }: HttpRequest, failures: number): void {
    const { sent, events, overflow } = response;
    if (!sent) this.link.unreachable();
    if (!error && !mayPass(response)) {
      // At first, any refusal only says that the server has no such stream.
      if (this.#hasOpened) this.link.retire();
      return;
    }
    if (this.#closed) return;
    this.#lastEventId = overflow ? undefined : (events?.lastEventId ?? this.#lastEventId);
    this.#timer = setTimeout(() => void this.open(failures + 1), reconnectDelay(events?.retryMs, failures));
  }
}

/** Whether the same GET is worth another try. */
export function mayPass({ events, status }: HttpResponse): boolean {
  return events !== undefined || status === 0 || status === 409 || status >= 429;
}

export function reconnectDelay(retryMs = RECONNECT_MS, failures = 0): number {
  return Math.min(Math.max(retryMs, SHORTEST_RECONNECT_MS) * 2 ** failures, LONGEST_RECONNECT_MS);
}
