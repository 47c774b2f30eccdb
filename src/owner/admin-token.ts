import { randomUUID } from "node:crypto";
import { listenerUrl } from "../config/public-address.js";
import { Sealer } from "../secrets/seal.js";
import type { Secrets } from "../secrets/secret.js";

const WILDCARDS: Readonly<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

const OWNER_TOKEN = /^owner_([\da-f-]{36})_([\w-]+)$/;

// Admin and owner's tokens are seals, each kind under a key of its own, and an MCP token is a JWT. So none can pass
// for another, even with a release that knows only some of them.

/** What an owner's token says. Its id stands outside the seal, so that `gatehouse revoke` needs no secret. */
export interface OwnerToken {
  readonly id: string;
  readonly subject: string;
  readonly issuedAt: number;
}

export function mintOwnerToken(secrets: Secrets, subject: string, ttlMs: number): OwnerToken & { token: string } {
  const [id, claims] = [randomUUID(), { subject, issuedAt: Date.now() }];
  return { id, ...claims, token: `owner_${id}_${new Sealer(secrets, "owner").seal(claims, [id], ttlMs)}` };
}

/** It does not say whether the token has been revoked. */
export function openOwnerToken(secrets: Secrets, token: string): OwnerToken | undefined {
  const [, id = "", seal = ""] = OWNER_TOKEN.exec(token) ?? [];
  const claims = new Sealer(secrets, "owner").open<Omit<OwnerToken, "id">>(seal, [id]);
  return claims && { id, ...claims };
}

export function ownerTokenId(token: string): string | undefined {
  return OWNER_TOKEN.exec(token)?.[1];
}

export function mintAdminToken(secrets: Secrets, ttlMs: number): string {
  return new Sealer(secrets, "admin").seal(true, [], ttlMs);
}

export function isAdminToken(secrets: Secrets, token: string): boolean {
  return new Sealer(secrets, "admin").open(token, []) === true;
}

/** Where a browser on this machine finds the admin listener. */
export function adminUrlOf({ adminHost }: { readonly adminHost: string }, port: number): string {
  return listenerUrl({ host: WILDCARDS[adminHost] ?? adminHost }, port);
}

/** A browser sends no fragment, so the token reaches no log on the way. */
export function statusLink(adminUrl: string, token: string): string {
  return `${adminUrl}/#token=${token}`;
}
