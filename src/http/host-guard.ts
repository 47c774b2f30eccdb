import type { IncomingHttpHeaders } from "node:http";
import { isLoopback } from "../config/addresses.js";
import { GatewayError, quote } from "../protocol/errors.js";

const AUTHORITY = /^(\[[0-9a-f:.]+\]|[\w.-]+)(?::\d*)?$/;

export interface HostRules {
  /** It may change, so it is read at each use. */
  readonly address: { readonly publicUrl: string | undefined };
  readonly allowHosts: readonly string[];
  readonly allowOrigins: readonly string[];
  /** False where no token is asked for. Any page that is served from this machine could then make calls. */
  readonly auth?: boolean;
}

function hostnameOf(authority: string): string {
  return AUTHORITY.exec(authority.toLowerCase())?.[1] ?? "";
}

/** Keeps out pages that a browser has been led to send here, by DNS rebinding or from another site. */
export class HostGuard {
  /** Nearly every request has the same Host as the one before. */
  #lastHost: string | undefined;
  #lastPublicUrl: string | undefined;

  constructor(readonly rules: HostRules) {}

  require({ host = "", origin }: IncomingHttpHeaders): void {
    const { publicUrl } = this.rules.address;
    if (host !== this.#lastHost || publicUrl !== this.#lastPublicUrl) {
      const hostname = hostnameOf(host);
      if (!this.#isOwn(hostname) && !this.rules.allowHosts.includes(hostname)) {
        throw new GatewayError("host_refused", `The Host ${quote(host)} is not a name of this gateway.`);
      }
      this.#lastHost = host;
      this.#lastPublicUrl = publicUrl;
    }
    if (origin === undefined || this.rules.allowOrigins.includes(origin)) return;
    const authority = /^https?:\/\/(.*)$/.exec(origin)?.[1] ?? "";
    if (!this.#isOwn(hostnameOf(authority)) || (this.rules.auth === false && authority !== host)) {
      throw new GatewayError("origin_refused", `The Origin ${quote(origin)} is not allowed.`);
    }
  }

  #isOwn(hostname: string): boolean {
    const { publicUrl } = this.rules.address;
    return isLoopback(hostname) || (publicUrl !== undefined && hostname === new URL(publicUrl).hostname);
  }
}
