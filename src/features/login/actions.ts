import * as z from "zod";
import type { Settings } from "../../config/settings.js";
import { type Action, type ActionContext, change } from "../../owner/actions.js";
import { endpointUrl, namesOf, requireOnly } from "../../owner/tokens.js";
import { quote, SetupError } from "../../protocol/errors.js";
import { Invitations } from "./invitations.js";

export const INVITATION_MINUTES = 10;

const request = z.object({
  subject: z.string().optional(),
  scopes: z.array(z.string()).optional(),
  server: z.string().optional(),
  only: z.array(z.string()).optional(),
  readOnly: z.boolean().optional(),
  ttlMs: z.number().positive().optional(),
});

export type InviteRequest = z.output<typeof request>;

export interface Invite {
  readonly code: string;
  /** The URL to give the client. */
  readonly url: string;
  /** What the owner may not expect of it. */
  readonly notice?: string | undefined;
}

export type LoginActions = { invite: Action<InviteRequest, Invite> };

export function loginActions(context: ActionContext, running = false): LoginActions {
  return {
    invite: change({
      route: "POST /api/invitations",
      replies: true,
      input: request,
      widens: () => true,
      run: async (input) => ({
        ...(await invite(context, input)),
        notice: running ? noticeOf(context.settings(), input) : undefined,
      }),
      audit: (_invite, terms) => ({ event: "invitation", ...terms }),
    }),
  };
}

async function invite(context: ActionContext, input: InviteRequest): Promise<Invite> {
  const { settings, address, ledger, grants, secrets } = context;
  const { subject, scopes = [], server, readOnly, only, ttlMs = INVITATION_MINUTES * 60_000 } = input;
  if (address.learned && address.publicUrl === undefined)
    throw new SetupError("the tunnel has no URL yet, and a code works for one URL only. Try again in a moment.");
  if (server !== undefined && !settings().mergesServers && settings().servers.length > 0)
    throw new SetupError("the running gateway serves one command, at /mcp alone. Leave out --server.");
  if (subject?.trim() === "") throw new SetupError("the subject is empty. Name who the code is for, or leave it out.");
  const url = endpointUrl({ ...settings(), publicUrl: address.url }, server);
  requireOnly(input, namesOf(settings()));
  await grants.refresh();
  const times = {
    created: grants.now(subject ?? ""),
    revokedAt: subject === undefined ? undefined : grants.revokedAt(subject),
  };
  const terms = { subject, scopes, readOnly, only, resource: server && url, ...times };
  return { code: await new Invitations(ledger, secrets).create(address.url, terms, ttlMs), url };
}

/** A scope means only what a rule makes of it, so `--scope read` alone limits nothing. */
function noticeOf({ policy }: Settings, { scopes = [], readOnly, only, server }: InviteRequest): string | undefined {
  const used = new Set(policy?.flatMap((rule) => rule.scopes ?? []));
  const unused = scopes.filter((scope) => !used.has(scope));
  if (unused.length === 0) return undefined;
  const what = `no rule uses the ${unused.length === 1 ? "scope" : "scopes"} ${unused.map(quote).join(", ")}`;
  if (!policy) {
    const tools = `every ${readOnly ? "read-only " : ""}tool of ${server ?? only?.join(", ") ?? "every server"}`;
    return `${what}, and there is no policy, so the client may use ${tools}. --only and --read-only limit a client.`;
  }
  const known = used.size > 0 ? `The rules use: ${[...used].join(" ")}` : "No rule uses any scope.";
  return `${what}, so the client gets only what the rules allow without that. ${known}`;
}
