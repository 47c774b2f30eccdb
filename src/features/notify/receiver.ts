import { unescape as decode } from "node:querystring";
import type { Dispatcher } from "undici";
import { agentFor } from "../../config/proxy-agent.js";
import { warning } from "../../owner/health.js";
import type { Verdict } from "../../owner/status-format.js";
import type { Log } from "../../protocol/log.js";
import type { Delivery } from "./outbox.js";

const TIMEOUT_MS = 8000;
/** With these, no connection was made. */
const UNSENT = new Set([
  "ECONNREFUSED",
  "ENOTFOUND",
  "EAI_AGAIN",
  "ENETUNREACH",
  "EHOSTUNREACH",
  "UND_ERR_CONNECT_TIMEOUT",
]);

export interface Notification {
  readonly title: string;
  readonly click: string;
  readonly body: string;
}

/** Where notifications go. Its URL is a secret, so nothing here shows more of it than the host. */
export class Receiver {
  /** Why the last notification did not arrive, if it did not. */
  concern: Verdict | undefined;
  #agent: Dispatcher | undefined;

  constructor(
    readonly url: URL,
    readonly log: Log,
  ) {}

  async post({ title, click, body }: Notification): Promise<Delivery> {
    const { origin, pathname, search, username, password } = this.url;
    const basic = Buffer.from(`${decode(username)}:${decode(password)}`).toString("base64");
    const headers = {
      "Content-Type": "text/plain; charset=utf-8",
      Title: title,
      Click: click,
      ...((username || password) && { Authorization: `Basic ${basic}` }),
    };
    try {
      this.#agent ??= agentFor(this.url, { connect: { timeout: TIMEOUT_MS / 2 } });
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      // `reset` closes the connection, since the next one may be hours away.
      const options = { origin, path: pathname + search, method: "POST", headers, body, signal, reset: true };
      const response = await this.#agent.request(options);
      this.#note(response.statusCode < 300 ? undefined : `it answers with the status ${response.statusCode}`);
      void response.body.dump().catch(() => {});
      return "done";
    } catch (error) {
      // An error's message may repeat the URL.
      const { code = "", name } = error as NodeJS.ErrnoException;
      this.#note(name === "TimeoutError" ? "it does not answer" : `it cannot be reached (${code || name})`);
      return UNSENT.has(code) ? "unsent" : "done";
    }
  }

  close(): void {
    void this.#agent?.destroy().catch(() => {});
  }

  #note(cause: string | undefined): void {
    const problem = cause && `Notifications to ${this.url.host} fail: ${cause}`;
    if (problem && problem !== this.concern?.text) this.log.warn({}, `${problem}. Check the setting notify.`);
    this.concern = problem ? warning(problem) : undefined;
  }
}
