import type { Parts } from "../../app/parts.js";
import { PublicAddress } from "../../config/public-address.js";
import { endpointUrl, type TokenSettings } from "../../owner/tokens.js";
import { SetupError } from "../../protocol/errors.js";
import { SILENT_LOG } from "../../protocol/log.js";
import { loadSecrets } from "../../secrets/secret.js";
import { Invitations } from "./invitations.js";

export const INVITATION_MINUTES = 10;

export interface InviteRequest {
  readonly subject?: string | undefined;
  readonly scopes?: readonly string[] | undefined;
  readonly server?: string | undefined;
  readonly readOnly?: boolean | undefined;
  readonly ttlMs?: number | undefined;
}

export interface Invite {
  readonly code: string;
  /** The URL to give the client. */
  readonly url: string;
}

/** Makes a one-time code for a running gateway. */
export async function invite(
  { gateway, address, ledger, secrets, tunnel }: Parts,
  request: InviteRequest,
): Promise<Invite> {
  const { settings } = gateway.routes;
  if (!settings.login) throw new SetupError("the running gateway has no login. Start it with --login.");
  if (tunnel && address.publicUrl === undefined)
    throw new SetupError("the tunnel has no URL yet, and a code works for one URL only. Try again in a moment.");
  if (request.server !== undefined && !settings.palette)
    throw new SetupError("the running gateway serves one command, at /mcp alone. Leave out --server.");
  return create(new Invitations(ledger, secrets), { ...settings, publicUrl: address.url }, request);
}

/** Writes the code straight to the ledger, for a gateway that has no control socket. */
export async function inviteThroughLedger(settings: TokenSettings, request: InviteRequest): Promise<Invite> {
  const secrets = loadSecrets(settings);
  const { openStorage } = await import("../../storage/storage.js");
  const { ledger, close } = await openStorage(settings, SILENT_LOG);
  return create(new Invitations(ledger, secrets), settings, request).finally(close);
}

async function create(invitations: Invitations, settings: TokenSettings, request: InviteRequest): Promise<Invite> {
  const { subject, scopes = [], server, readOnly, ttlMs = INVITATION_MINUTES * 60_000 } = request;
  if (subject?.trim() === "") throw new SetupError("the subject is empty. Name who the code is for, or leave it out.");
  const url = endpointUrl(settings, server);
  const terms = { subject, scopes, readOnly, resource: server && url };
  return { code: await invitations.create(new PublicAddress(settings).url, terms, ttlMs), url };
}
