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
  /** Absent with `--no-auth`. */
  readonly grant?: Grant | undefined;
}

/** The access that a caller holds: a sign-in, a token, or a subject's at an outside issuer through one client. */
export interface Grant {
  /** The same across a sign-in's refreshes, and for all of an outside subject's tokens with one client id. */
  readonly id: string;
  readonly subject: string;
  /** The client's name, or an outside issuer's id for it. */
  readonly client: string | null;
  readonly issuedAt?: number | undefined;
  readonly expires?: number | undefined;
  /** Whether it lasts only as long as its record in the ledger. */
  readonly recorded?: boolean | undefined;
  /** What a revocation may know the token by that came with it. */
  readonly tokenId?: string | undefined;
  readonly tokenHash?: string | undefined;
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
