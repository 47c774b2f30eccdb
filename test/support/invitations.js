import { expect } from "vitest";
import { Invitations } from "../../src/features/login/invitations.ts";
import { loadSecrets } from "../../src/secrets/secret.ts";
import { openLedger } from "./ledger.js";
import { statusWith } from "./login.js";

/** Makes a code without the cost of a process. */
export async function codeFor(gateway, { ttlMs = 60_000, publicUrl = gateway.publicUrl, ...terms } = {}) {
  const { ledger, grants, close } = await openLedger({ home: gateway.home });
  const invitation = { scopes: [], created: grants.now(terms.subject), ...terms };
  const code = await new Invitations(ledger, loadSecrets(gateway)).create(publicUrl, invitation, ttlMs);
  await close();
  return code;
}

export const claimsOf = ({ access_token }) => JSON.parse(Buffer.from(access_token.split(".")[1], "base64url"));

export const refusal = (error, status = 400) => ({ status, json: { error } });

export async function expectSignedOut(client, tokens) {
  await expect.poll(() => statusWith(client.gateway, tokens), { timeout: 10_000 }).toBe(401);
  expect(await client.refresh(tokens)).toMatchObject(refusal("invalid_grant"));
}
