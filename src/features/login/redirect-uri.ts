const LOOPBACK = /^(http:\/\/(?:localhost|127(?:\.\d{1,3}){3}|\[::1\]))(?::\d{1,5})?(?=[/?]|$)/;
/** Printable ASCII, with no fragment, and no backslash, which parsers read in different ways. */
const PLAIN = /^[!-"$-[\]-~]+$/;
/** A browser runs, shows or fetches these itself, so they belong to no application. */
const BROWSER_SCHEME =
  /^(?:javascript|vbscript|data|file|filesystem|blob|about|view-source|jar|intent|mailto|https?|ftps?|wss?):$/;

/** HTTPS, HTTP on loopback, or an application's own scheme. */
export function isSafeRedirectUri(uri: string): boolean {
  if (!PLAIN.test(uri) || !URL.canParse(uri)) return false;
  const { protocol, username, password } = new URL(uri);
  if (username || password) return false;
  return /^https:\/\/[^/]/.test(uri) || LOOPBACK.test(uri) || !BROWSER_SCHEME.test(protocol);
}

/** Letter for letter, but for the port on loopback, where a native client takes any that is free (RFC 8252). */
export function matchesRedirectUri(registered: string, asked: string): boolean {
  return isSafeRedirectUri(asked) && registered.replace(LOOPBACK, "$1") === asked.replace(LOOPBACK, "$1");
}

export interface Destination {
  readonly kind: "site" | "loopback" | "application";
  readonly host: string;
}

/** Who gets the sign-in. An application's scheme stays in front, or `app://claude.ai` would pass for that site. */
export function destinationOf(uri: string): Destination {
  const { protocol, host } = new URL(uri);
  if (protocol === "https:") return { kind: "site", host };
  if (protocol === "http:") return { kind: "loopback", host };
  return { kind: "application", host: host ? `${protocol}//${host}` : protocol };
}

/** Leaves the URI's own query as the client wrote it. */
export function withQuery(uri: string, fields: Readonly<Record<string, string | undefined>>): string {
  const given = Object.entries(fields).filter((field): field is [string, string] => field[1] !== undefined);
  return `${uri}${uri.includes("?") ? "&" : "?"}${new URLSearchParams(given)}`;
}
