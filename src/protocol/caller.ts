import type { Claims } from "./claims.js";

/** Who is calling, as a verified token says. It never holds the token. */
export interface Caller {
  /** Issuer and subject as one key: equal for the same person, whichever token they hold. */
  readonly principal: string;
  readonly issuer: string;
  readonly subject: string;
  readonly scopes: readonly string[];
  readonly claims: Claims;
  /** The token is good only for tools that declare `readOnlyHint`. */
  readonly readOnly?: boolean;
  /** The only servers that the token may use. Absent means all. */
  readonly only?: readonly string[] | undefined;
}

/** The caller of the gateway's own requests. */
export const NOBODY: Caller = { principal: principalOf("", ""), issuer: "", subject: "", scopes: [], claims: {} };

export function principalOf(issuer: string, subject: string): string {
  return JSON.stringify([issuer, subject]);
}

export function identityOf(principal: string): Pick<Caller, "issuer" | "subject"> {
  const [issuer, subject] = JSON.parse(principal) as [string, string];
  return { issuer, subject };
}

export function subjectOf(principal: string): string {
  return identityOf(principal).subject;
}
