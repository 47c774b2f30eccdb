import * as z from "zod";
import { type Action, type ActionContext, change } from "../../owner/actions.js";
import { endpointUrl } from "../../owner/tokens.js";
import { SetupError } from "../../protocol/errors.js";
import { Invitations } from "./invitations.js";

export const INVITATION_MINUTES = 10;

const request = z.object({
  subject: z.string().optional(),
  scopes: z.array(z.string()).optional(),
  server: z.string().optional(),
  readOnly: z.boolean().optional(),
  ttlMs: z.number().positive().optional(),
});

export type InviteRequest = z.output<typeof request>;

export interface Invite {
  readonly code: string;
  /** The URL to give the client. */
  readonly url: string;
}

export type LoginActions = { invite: Action<InviteRequest, Invite> };

export function loginActions(context: ActionContext): LoginActions {
  return {
    invite: change({
      route: "POST /api/invitations",
      replies: true,
      input: request,
      widens: () => true,
      run: (input) => invite(context, input),
      audit: (_invite, terms) => ({ event: "invitation", ...terms }),
    }),
  };
}

async function invite({ settings, address, ledger, secrets }: ActionContext, input: InviteRequest): Promise<Invite> {
  const { subject, scopes = [], server, readOnly, ttlMs = INVITATION_MINUTES * 60_000 } = input;
  if (address.learned && address.publicUrl === undefined)
    throw new SetupError("the tunnel has no URL yet, and a code works for one URL only. Try again in a moment.");
  if (server !== undefined && !settings().mergesServers && settings().servers.length > 0)
    throw new SetupError("the running gateway serves one command, at /mcp alone. Leave out --server.");
  if (subject?.trim() === "") throw new SetupError("the subject is empty. Name who the code is for, or leave it out.");
  const url = endpointUrl({ ...settings(), publicUrl: address.url }, server);
  const terms = { subject, scopes, readOnly, resource: server && url };
  return { code: await new Invitations(ledger, secrets).create(address.url, terms, ttlMs), url };
}
