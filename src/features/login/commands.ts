import { type Command, Option } from "commander";
import { collect } from "../../config/flags.js";
import { loadSettings } from "../../config/load-settings.js";
import type { Cli } from "../../host/host.js";
import { ControlClient } from "../../owner/control-client.js";
import { durationOf, type OwnerFlags, ownerCommand, runningGateway, scopesOf } from "../../owner/terminal.js";
import { TokenMinter } from "../../owner/token-minter.js";
import { serversOf } from "../../owner/tokens.js";
import { SetupError } from "../../protocol/errors.js";
import { INVITATION_MINUTES, type Invite, type InviteRequest, type LoginActions } from "./actions.js";

interface InviteFlags extends OwnerFlags {
  readonly subject?: string;
  readonly scope?: string[];
  readonly server?: string;
  readonly only?: string[];
  readonly readOnly?: true;
  readonly ttl: string;
  readonly publicUrl?: string;
}

export function inviteCommand(cli: Cli): Command {
  const publicUrl = new Option("--public-url <url>", "the gateway's URL, for one that has no control socket");
  return ownerCommand("invite")
    .description("print a one-time code, with which one client can sign in")
    .option("--subject <name>", "who the client will be; policy, quotas and the audit log go by it")
    .option("--scope <scopes>", "scopes, with spaces between them (repeatable)", collect)
    .option("--only <servers>", "give the client only these servers, with commas between them", collect)
    .option("--server <name>", "make it for /servers/<name>/mcp alone")
    .option("--read-only", "give the client only tools that declare readOnlyHint")
    .option("--ttl <duration>", "how long the code can be used", `${INVITATION_MINUTES}m`)
    .addOption(publicUrl.conflicts("port"))
    .action(async (flags: InviteFlags) => {
      const { subject, scope, server, readOnly, ttl } = flags;
      const { code, url, notice } = await inviteBy(cli, flags, {
        subject,
        scopes: scopesOf(scope),
        server,
        readOnly,
        only: serversOf(flags.only),
        ttlMs: durationOf("--ttl", ttl),
      });
      process.stdout.write(`${code}\n`);
      if (notice) process.stderr.write(`gatehouse: ${notice}\n`);
      if (!process.stdout.isTTY) return;
      process.stderr.write(`\nGive your client ${url}, and type this code into the page that opens, within ${ttl}.\n`);
    });
}

async function inviteBy(cli: Cli, { publicUrl, ...flags }: InviteFlags, request: InviteRequest): Promise<Invite> {
  if (publicUrl === undefined) return inviteAt(await runningGateway(flags), request);
  const sources = { schema: cli.schema, flags: { publicUrl }, env: process.env, serversOptional: true };
  const { gateway, settings } = await TokenMinter.open(sources, loadSettings(sources).settings, cli.offline);
  if (gateway) return inviteAt(new ControlClient(gateway.client.socket, gateway.client.waitMs), request);
  return cli.offline<LoginActions, Invite>(settings, (owner) => owner.ask("invite", request));
}

async function inviteAt(gateway: ControlClient<LoginActions>, request: InviteRequest): Promise<Invite> {
  if (await gateway.has("invite")) return gateway.ask("invite", request);
  throw new SetupError("the running gateway has no login. Start it with --login.");
}
