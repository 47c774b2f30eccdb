import { type IssuedToken, recordToken } from "../auth/tokens/access-records.js";
import { describeToken, issueOwnerToken, issueToken, type TokenRequest } from "../owner/tokens.js";
import { messageOf } from "../protocol/errors.js";
import type { Parts } from "./parts.js";

// Tokens that a running gateway makes itself. `client` is what `gatehouse access` will call the holder.

export async function giveToken(parts: Parts, client: string, request: TokenRequest): Promise<string> {
  const { gateway, address, secrets } = parts;
  const token = await issueToken(
    { ...gateway.routes.settings, port: address.port, publicUrl: address.publicUrl },
    request,
  );
  await record(parts, describeToken(token, client, secrets));
  return token;
}

export async function giveOwnerToken(parts: Parts, client: string): Promise<string> {
  const { token, issued } = issueOwnerToken(parts.secrets, client);
  await record(parts, issued);
  return token;
}

async function record({ ledger, log }: Parts, issued: IssuedToken): Promise<void> {
  await recordToken(ledger, issued).catch((error: unknown) =>
    log.warn({ cause: messageOf(error) }, "a new token works, but `gatehouse access` will not list it"),
  );
}
