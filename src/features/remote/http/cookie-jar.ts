import { lazyPackage } from "../../../config/lazy-package.js";
import { HEADER_VALUE } from "../settings.js";

const MOST_COOKIES = 32;

const undici = lazyPackage<typeof import("undici")>("undici");

/** The cookies of one session, by which a balancer finds its server. All go to one URL, so they need no scope. */
export class CookieJar {
  readonly #cookies = new Map<string, { readonly pair: string; readonly expires: number }>();

  take(setCookie: string | string[]): void {
    for (const line of [setCookie].flat()) {
      const cookie = undici().parseCookie(line);
      // The parser decodes the value, which must go back as it came.
      const pair = (line.split(";", 1)[0] as string).trim();
      if (!cookie?.name || !HEADER_VALUE.test(pair)) continue;
      const expires = cookie.maxAge === undefined ? Number(cookie.expires) : Date.now() + cookie.maxAge * 1000;
      this.#cookies.delete(cookie.name);
      this.#cookies.set(cookie.name, { pair, expires: Number.isNaN(expires) ? Number.POSITIVE_INFINITY : expires });
      const [oldest] = this.#cookies.keys();
      if (this.#cookies.size > MOST_COOKIES) this.#cookies.delete(oldest as string);
    }
  }

  /** Adds them to any that the server's entry gives. */
  addTo(headers: Record<string, string>): void {
    for (const { pair, expires } of this.#cookies.values())
      if (expires > Date.now()) headers.cookie = headers.cookie ? `${headers.cookie}; ${pair}` : pair;
  }
}
