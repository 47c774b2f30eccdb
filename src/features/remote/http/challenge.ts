/** A scheme, or a parameter with its value. */
const PART = /([\w!#$%&'*+.^`|~-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;
const SCOPE = /^[\x21\x23-\x5b\x5d-\x7e]{1,256}$/;

/** What a server says as it refuses a bearer token, or asks for one (RFC 6750 and RFC 9728). */
export interface Challenge {
  /** Whether it asks only for other kinds of credential. */
  readonly otherScheme: boolean;
  readonly insufficientScope: boolean;
  readonly scopes: readonly string[];
  readonly resourceMetadata: string | undefined;
}

export function readChallenge(wwwAuthenticate: string | string[] | null | undefined): Challenge {
  const schemes: string[] = [];
  const bearer = new Map<string, string>();
  for (const [, name = "", quoted, bare] of String(wwwAuthenticate ?? "").matchAll(PART)) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) schemes.push(name.toLowerCase());
    else if (schemes.at(-1) === "bearer") bearer.set(name.toLowerCase(), value);
  }
  return {
    otherScheme: schemes.length > 0 && !schemes.includes("bearer"),
    insufficientScope: bearer.get("error") === "insufficient_scope",
    scopes: validScopes(bearer.get("scope")?.split(" ") ?? []),
    resourceMetadata: bearer.get("resource_metadata"),
  };
}

export function validScopes(given: readonly unknown[]): string[] {
  return given.filter((scope): scope is string => typeof scope === "string" && SCOPE.test(scope));
}
