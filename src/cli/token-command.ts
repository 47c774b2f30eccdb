import { Command, Option } from "commander";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { addSettingFlags, collect, givenFlags } from "../config/flags.js";
import { loadSettings, type Sources } from "../config/load-settings.js";
import type { Cli } from "../host/host.js";
import { adminUrlOf, statusLink } from "../owner/admin-token.js";
import { CLIENTS, type ClientName, connectionName, foreignToken } from "../owner/client-configs.js";
import { durationOf, scopesOf } from "../owner/terminal.js";
import { TokenMinter } from "../owner/token-minter.js";
import { endpointUrl, localUser, serversOf, TOKEN_HOURS } from "../owner/tokens.js";
import { SetupError } from "../protocol/errors.js";

interface TokenFlags {
  readonly subject?: string;
  readonly scope?: string[];
  readonly ttl: string;
  readonly server?: string;
  readonly only?: string[];
  readonly readOnly?: true;
  readonly for?: ClientName;
  readonly admin?: true;
  readonly owner?: true;
}

/** `text` alone goes to standard output, so that it can be piped. `hint` is for a person. */
interface Printout {
  readonly text: string;
  readonly hint?: string | undefined;
  readonly warnings?: readonly string[];
}

export function tokenCommand(cli: Cli): Command {
  const forClient = new Option("--for <client>", "print this client's configuration, with the token in it");
  const admin = new Option("--admin", "print a token that can only look at the status page");
  const owner = new Option("--owner", "print a token that can also approve calls and revoke access on that page");
  const command = new Command("token")
    .summary("print a token, or a client's configuration")
    .description(
      "Prints a token of the embedded issuer. It is for the running gateway, unless --public-url, --port or --config names another.",
    )
    .option("--subject <name>", "who the token is for; policy, quotas and the audit log go by it (with --for: you)")
    .option("--scope <scopes>", "scopes, with spaces between them (repeatable)", collect)
    .option("--ttl <duration>", "how long it lasts", `${TOKEN_HOURS}h`)
    .option("--read-only", "let it call only the tools that declare readOnlyHint")
    .option("--only <servers>", "let it use only these servers, with commas between them", collect)
    .option("--server <name>", "make it for /servers/<name>/mcp alone, not for /mcp")
    .addOption(forClient.choices(Object.keys(CLIENTS)))
    .addOption(admin.conflicts(["subject", "scope", "only", "server", "for", "readOnly"]))
    .addOption(owner.conflicts(["scope", "only", "server", "for", "readOnly", "admin"]));
  return addSettingFlags(command, cli.schema, ["publicUrl", "port", "config"]).action(async (flags: TokenFlags) => {
    const given = givenFlags(command, cli.schema);
    const {
      text,
      hint,
      warnings = [],
    } = await printoutFor(cli, { schema: cli.schema, flags: given, env: process.env, serversOptional: true }, flags);
    process.stdout.write(`${text}\n`);
    for (const warning of warnings) process.stderr.write(`gatehouse: ${warning}\n`);
    if (hint && process.stdout.isTTY) process.stderr.write(`\n${hint}\n`);
  });
}

async function printoutFor(cli: Cli, sources: Sources, flags: TokenFlags): Promise<Printout> {
  const { subject, scope, ttl, server } = flags;
  const ttlMs = durationOf("--ttl", ttl);
  const given = loadSettings(sources).settings;
  const minter = await TokenMinter.open(sources, given, cli.offline);
  const { settings, warnings } = minter;
  if (flags.owner || flags.admin) {
    const token = await minter.issueForOwner({ subject, ttlMs, readOnly: flags.admin });
    const adminUrl = minter.gateway?.adminUrl ?? (settings.adminPort && adminUrlOf(settings, settings.adminPort));
    const hint = adminUrl ? `Or open ${statusLink(adminUrl, token)}` : "Paste it into the status page.";
    return { text: token, hint, warnings };
  }
  const scopes = scopesOf(scope);
  const request = {
    subject: subject ?? localUser(),
    scopes,
    ttlMs,
    server,
    readOnly: flags.readOnly,
    only: serversOf(flags.only),
  };
  if (flags.for === undefined) {
    if (subject === undefined) throw new SetupError("say who the token is for, with --subject <name>.");
    return { text: await minter.issue(request, "gatehouse token"), warnings };
  }
  const client = CLIENTS[flags.for];
  const embedded = settings.auth && usesEmbeddedIssuer(settings);
  const token = embedded ? await minter.issue(request, client.title) : foreignToken(client, settings.auth);
  return {
    text: client.configure({ name: connectionName(server), url: endpointUrl(settings, server), token }),
    hint: embedded ? `${client.use} The token lasts ${ttl}; --ttl changes that.` : client.use,
    warnings,
  };
}
