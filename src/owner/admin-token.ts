import { randomUUID } from "node:crypto";
import { grantOf } from "../auth/grant-records.js";
import type { Grants } from "../auth/grants.js";
import { listenerUrl } from "../config/public-address.js";
import type { Grant } from "../protocol/caller.js";
import { GatewayError } from "../protocol/errors.js";
import { Sealer } from "../secrets/seal.js";
import type { Secrets } from "../secrets/secret.js";

const WILDCARDS: Readonly<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

/** The id stands outside the seal, so that `gatehouse revoke` needs no secret. It is no JWT, so it calls nothing. */
const OWNER_TOKEN = /^owner_([\da-f-]{36})_([\w-]+)$/;

const GET_A_TOKEN = {
  remedy: "Get one with `gatehouse token --owner`, or with `gatehouse token --admin` to look only.",
};

/** What an owner's token seals. */
interface OwnerClaims {
  readonly subject: string;
  readonly issuedAt: number;
  /** It can only look. */
  readonly readOnly?: boolean | undefined;
}

export interface OwnerToken {
  readonly grant: Grant;
  readonly role: "view" | "owner";
}

export function mintOwnerToken(
  secrets: Secrets,
  subject: string,
  ttlMs: number,
  readOnly?: boolean,
): { id: string; token: string } {
  const [id, claims] = [randomUUID(), { subject, issuedAt: Date.now(), readOnly } satisfies OwnerClaims];
  return { id, token: `owner_${id}_${new Sealer(secrets, "owner").seal(claims, [id], ttlMs)}` };
}

/** Says whose token an Authorization header holds, or rejects with a GatewayError. */
export async function ownerOf(
  { secrets, grants }: { readonly secrets: Secrets; readonly grants: Grants },
  authorization: string | undefined,
): Promise<OwnerToken> {
  const token = /^bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
  if (token === undefined) throw new GatewayError("token_missing", "This needs an owner's token.", GET_A_TOKEN);
  const [, id = "", seal = ""] = OWNER_TOKEN.exec(token) ?? [];
  const open = (by?: Secrets): OwnerClaims | undefined => by && new Sealer(by, "owner").open(seal, [id]);
  const invalid = (): GatewayError =>
    new GatewayError("token_invalid", "That is not an owner's token of this gateway, or it has expired.", GET_A_TOKEN);
  const claims = open(secrets);
  if (!claims) throw invalid();

  const { subject, issuedAt, readOnly } = claims;
  const trusted = open(secrets.outsideHome) !== undefined;
  const record = trusted
    ? grants.peek(id)?.value
    : await grants.holderOf(id, token, (old) => old.kind === "owner" && old.subject === subject);
  const grant = record ? grantOf(id, record) : { id, subject, client: null, issuedAt };
  const refusal = grants.refusalOf(grant);
  if (refusal) throw refusal.status === 401 ? new GatewayError(refusal.reason, refusal.problem, GET_A_TOKEN) : refusal;
  if (!trusted && !record) throw invalid();
  return { grant, role: readOnly ? "view" : "owner" };
}

export function ownerTokenId(token: string): string | undefined {
  return OWNER_TOKEN.exec(token)?.[1];
}

/** Where a browser on this machine finds the admin listener. */
export function adminUrlOf({ adminHost }: { readonly adminHost: string }, port: number): string {
  return listenerUrl({ host: WILDCARDS[adminHost] ?? adminHost }, port);
}

/** A browser sends no fragment, so the token reaches no log on the way. */
export function statusLink(adminUrl: string, token: string): string {
  return `${adminUrl}/#token=${token}`;
}
