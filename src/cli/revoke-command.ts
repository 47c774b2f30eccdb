import { text } from "node:stream/consumers";
import type { Command } from "commander";
import type { RevocationTarget } from "../auth/grants.js";
import { EMBEDDED_ISSUER } from "../auth/issuers/embedded-issuer.js";
import { loadSettings, type Sources } from "../config/load-settings.js";
import { homeOf } from "../config/located.js";
import type { Settings } from "../config/settings.js";
import type { Cli } from "../host/host.js";
import type { AccessActions, Revocation } from "../owner/access-actions.js";
import { ownerTokenId } from "../owner/admin-token.js";
import { ControlClient } from "../owner/control-client.js";
import { type OwnerFlags, ownerCommand, printLines } from "../owner/terminal.js";
import { messageOf, quote, SetupError } from "../protocol/errors.js";

interface Flags extends OwnerFlags {
  readonly subject?: string;
  readonly id?: string;
  readonly redisUrl?: string;
  readonly publicUrl?: string;
}

/** A gateway that is stuck must not hold up a revocation for long. */
const WAIT_MS = 3000;
const USAGE = "Give --subject or --id, or pipe the token in: gatehouse revoke < token.txt";
const NOT_AN_ARGUMENT = `A token does not belong on the command line, where other users can read it. ${USAGE}`;

export function revokeCommand(cli: Cli): Command {
  return (
    ownerCommand("revoke")
      .description("end a sign-in, a token (read from standard input), or all that a subject holds now")
      .option("--subject <subject>", "revoke this subject's sign-ins, and the tokens issued to it so far")
      .option("--id <id>", "revoke the row of `gatehouse access` with this id, or the token with this jti")
      .option("--redis-url <url>", "the replicas' Redis, where no gateway runs here (env: GATEHOUSE_REDIS_URL)")
      .option("--public-url <url>", "the replicas' public URL, with --redis-url (env: GATEHOUSE_PUBLIC_URL)")
      // They are refused below, by a message that does not repeat them.
      .allowExcessArguments()
      .action(async (flags: Flags, command: Command): Promise<void> => {
        if (command.args.length > 0) throw new SetupError(NOT_AN_ARGUMENT);
        const given = await targetOf(flags);
        const { outcomes, failure } = await revokeEverywhere(cli, settingsOf(cli, flags), given, flags.port);
        report(outcomes, failure);
      })
  );
}

/** Tells each gateway that runs, and the ledger itself where none has stored it, or none uses the Redis that is named. */
async function revokeEverywhere(
  cli: Cli,
  settings: Settings,
  given: RevocationTarget,
  port?: number,
): Promise<{ outcomes: Revocation[]; failure: string | undefined }> {
  const gateways = await ControlClient.all<AccessActions>(settings.home, port, WAIT_MS);
  const answers = await Promise.allSettled(gateways.map((gateway) => gateway.ask("revoke", given)));
  const outcomes = answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  const rejected = answers.find((answer) => answer.status === "rejected");
  const stored = outcomes.some(({ shared, unsaved }) => shared || (!unsaved && settings.redisUrl === undefined));
  if (!stored) {
    const target = outcomes[0]?.target ?? given;
    outcomes.push(await cli.offline<AccessActions, Revocation>(settings, (owner) => owner.ask("revoke", target)));
  }
  return { outcomes, failure: rejected && messageOf(rejected.reason) };
}

function report(outcomes: readonly Revocation[], failure: string | undefined): void {
  const { target, shared, unsaved } = outcomes.findLast((each) => each.shared) ?? (outcomes.at(-1) as Revocation);
  if (unsaved && !outcomes.some(({ held }) => held)) throw new SetupError(`nothing was revoked. ${unsaved}`);
  printLines(...summaryOf(target, outcomes));
  if (unsaved) {
    const where = shared ? "on this machine, and reaches the other replicas" : "in the running gateway, and is saved";
    throw new SetupError(`it holds ${where} as soon as the ledger can be written. ${unsaved}`);
  }
  if (failure) throw new SetupError(`it may not have reached every gateway yet: ${failure}`);
  if (outcomes.some(({ unreached }) => unreached)) {
    throw new SetupError(
      "it holds on this replica, but the other replicas were not reached, since there is no Redis. Run this on each of them, or give them --redis-url.",
    );
  }
}

function summaryOf(target: RevocationTarget, outcomes: readonly Revocation[]): string[] {
  const what =
    "id" in target ? `the token or sign-in ${quote(target.id)}` : `all tokens that ${quote(target.subject)} holds`;
  const count = new Set(outcomes.flatMap(({ matched = [] }) => matched.map(({ id }) => id))).size;
  if (count > 0)
    return [`Revoked ${what}.`, `It matched ${count} ${count === 1 ? "row" : "rows"} of \`gatehouse access\`.`];
  if (outcomes.some(({ seen }) => seen)) return [`Revoked ${what}.`];
  const why = outcomes.some(({ matched }) => matched)
    ? "That matches nothing in `gatehouse access`. If you expected a match, check the spelling, and give an id in full."
    : "The ledger could not be read, so the matches were not counted.";
  return [why, `It is recorded all the same, so a gateway refuses ${what}.`];
}

/** A mistake in the settings never stands in the way of a revocation. */
function settingsOf({ schema }: Cli, { redisUrl, publicUrl }: Flags): Settings {
  const { env } = process;
  const load = (sources: Pick<Sources, "flags" | "env">): Settings =>
    loadSettings({ ...sources, schema, serversOptional: true }).settings;
  try {
    return load({ flags: { ...(redisUrl && { redisUrl }), ...(publicUrl && { publicUrl }) }, env });
  } catch (error) {
    if (!(error instanceof SetupError) || redisUrl) throw error;
    if (env.GATEHOUSE_REDIS_URL || env.GATEHOUSE_CONFIG)
      process.stderr.write(`gatehouse: only a running gateway can take this to Redis, because ${error.message}\n`);
    // With servers of its own, it does not read the home's file.
    return load({ flags: { mcpServers: {} }, env: { GATEHOUSE_HOME: homeOf(env) } });
  }
}

async function targetOf({ subject, id }: Flags): Promise<RevocationTarget> {
  if (subject !== undefined && id !== undefined) throw new SetupError("Give either --subject or --id, not both.");
  if ((subject ?? id) === "") throw new SetupError("The subject or token id to revoke is empty.");
  const given = subject ?? id ?? "";
  if (/eyJ[\w-]+\.eyJ/.test(given) || ownerTokenId(given)) throw new SetupError(NOT_AN_ARGUMENT);
  if (subject !== undefined) return { subject };
  return { id: id ?? (await pipedTokenId()) };
}

async function pipedTokenId(): Promise<string> {
  const token = process.stdin.isTTY ? "" : (await text(process.stdin)).trim().replace(/^bearer +/i, "");
  if (token === "") throw new SetupError(USAGE);
  if (/\s/.test(token)) throw new SetupError("Standard input must hold one token and nothing else.");
  let id = ownerTokenId(token);
  if (id !== undefined) return id;
  const [{ decodeJwt }, { isText, tokenIdOf }] = await Promise.all([
    import("jose/jwt/decode"),
    import("../protocol/claims.js"),
  ]);
  try {
    const claims = decodeJwt(token);
    // A login's token stands for its sign-in, whose client would otherwise just get another.
    id = claims.iss === EMBEDDED_ISSUER && isText(claims.sid) ? claims.sid : tokenIdOf(claims);
  } catch {
    throw new SetupError("Standard input does not hold a JWT. Revoke an opaque token at its issuer, or use --subject.");
  }
  if (id === undefined) throw new SetupError("The token has no id (jti). Revoke its subject with --subject.");
  return id;
}
