import { isIP, isIPv4, isIPv6 } from "node:net";

// Each reader gives the form that the gateway compares, or undefined for text that it cannot use.

export const DEFAULT_PORT = 8080;

export const HOST_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u;

export function toUrl(text: string): URL | undefined {
  return !/\s/.test(text) && /^[a-z][a-z\d+.-]*:\/\/[^/]/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

function toWebUrl(text: string): URL | undefined {
  const url = toUrl(text);
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !text.includes("#")
    ? url
    : undefined;
}

export function isLoopback(host: string): boolean {
  const name = toUrl(`http://${isIPv6(host) ? `[${host}]` : host}`)?.hostname ?? "";
  return name === "localhost" || name === "[::1]" || (isIPv4(name) && name.startsWith("127."));
}

export function readListenHost(text: string): string | undefined {
  const host = text.replace(/^\[(.*)\]$/, "$1").toLowerCase();
  return isIP(host) || HOST_NAME.test(host) ? host : undefined;
}

export function readAllowedHost(text: string): string | undefined {
  const host = isIPv6(text) ? `[${text}]` : text;
  const name = /[/@?#\\]/.test(host) ? undefined : toUrl(`http://${host}`)?.hostname;
  return name && (name.startsWith("[") || HOST_NAME.test(name)) ? name : undefined;
}

export function readOrigin(text: string): string | undefined {
  const url = /[*@?#]/.test(text) ? undefined : toUrl(text);
  // `url.origin` is "null" for the schemes of browser extensions and editors' web views.
  return url?.host && url.pathname.length <= 1 ? `${url.protocol}//${url.host}` : undefined;
}

/** Gives a CIDR range, which for a single address has the longest prefix. */
export function readProxyRange(text: string): string | undefined {
  const [, address = "", prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const bits = isIPv4(address) ? 32 : 128;
  return isIP(address) && Number(prefix ?? bits) <= bits ? `${address}/${prefix ?? bits}` : undefined;
}

export function readBaseUrl(text: string): string | undefined {
  const url = text.includes("?") ? undefined : toWebUrl(text);
  return url && url.origin + url.pathname.replace(/\/+$/, "");
}

export function readWebUrl(text: string): string | undefined {
  return toWebUrl(text)?.href;
}

export function readTrustedUrl(text: string): string | undefined {
  const url = toWebUrl(text);
  return url && (url.protocol === "https:" || isLoopback(url.hostname)) ? text : undefined;
}

/** An issuer stays as written, since its tokens must name it letter for letter. */
export function readIssuerUrl(text: string): string | undefined {
  return text.includes("?") ? undefined : readTrustedUrl(text);
}

/** Auth0 and Entra v1 end their names in a slash, and operators write them either way. */
export function canonicalIssuer(name: string): string {
  return name.endsWith("/") ? name.slice(0, -1) : name;
}

export function sameIssuer(one: string, other: string): boolean {
  return canonicalIssuer(one) === canonicalIssuer(other);
}
