import { resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Command } from "commander";
import { loadSettings } from "../../config/load-settings.js";
import { homeOf } from "../../config/located.js";
import type { Cli } from "../../host/host.js";
import type { OwnerClient } from "../../owner/actions.js";
import { ControlClient, severalGateways } from "../../owner/control-client.js";
import { type OwnerFlags, ownerCommand, printLines } from "../../owner/terminal.js";
import { openBrowser } from "../../platform/browser.js";
import { tracePath } from "../../platform/paths.js";
import { printable, quote, SetupError } from "../../protocol/errors.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import type { SignInActions } from "./oauth/actions.js";
import { type Arrival, Callback } from "./oauth/callback.js";

/** An action makes several requests to the server and its issuer. */
const ACTION_MS = 90_000;
const BROWSER_MS = 10 * 60 * 1000;

interface Flags extends OwnerFlags {
  readonly config?: string;
  readonly yes?: true;
}

type Owner = OwnerClient<SignInActions>;

export function loginCommand(cli: Cli): Command {
  return serverCommand("login")
    .description("sign in to a remote server, whose callers then use your account")
    .option("-y, --yes", "do not ask first")
    .action((name: string, flags: Flags) => withOwner(cli, flags, (owner) => logIn(owner, name, flags)));
}

export function logoutCommand(cli: Cli): Command {
  return serverCommand("logout")
    .description("revoke and forget your sign-in to a remote server")
    .action((name: string, flags: Flags) => withOwner(cli, flags, (owner) => logOut(owner, name)));
}

function serverCommand(name: string): Command {
  return ownerCommand(name)
    .argument("<name>", "the server's name")
    .option(
      "--config <file>",
      "the file with the server's entry, if no gateway runs or several do (env: GATEHOUSE_CONFIG)",
    );
}

/** A running gateway knows its own settings, secret and Redis best. */
async function withOwner(cli: Cli, { port, config }: Flags, work: (owner: Owner) => Promise<void>): Promise<void> {
  const { env } = process;
  const running = [];
  for (const gateway of await ControlClient.all<SignInActions>(homeOf(env), port, ACTION_MS)) {
    if (!(await gateway.has("remote-file"))) continue;
    const { file = "" } = await gateway.ask("remote-file");
    if (!config || tracePath(resolve(file)).real === tracePath(resolve(config)).real) running.push(gateway);
  }
  // Gateways of one home that serve the same file share its ledger.
  if (running.length > 1 && !config) throw severalGateways(running);
  if (running[0]) return work(running[0]);
  const { settings } = loadSettings({
    schema: cli.schema,
    flags: config ? { config } : {},
    env,
    serversOptional: true,
  });
  return cli.offline(settings, work);
}

async function logIn(owner: Owner, name: string, { yes }: Flags): Promise<void> {
  const { callbackPort, users } = await owner.ask("remote-server", { name });
  const onTerminal = process.stdin.isTTY && process.stderr.isTTY;
  tell(`These callers will use your account at ${quote(name)}:`, ...users.map((each) => `  ${each}`));
  const callback = await Callback.open(homeOf(process.env), callbackPort);
  const input = createInterface({ input: process.stdin });
  const lines = input[Symbol.asyncIterator]();
  try {
    if (onTerminal && !yes) await requireConsent(lines);
    const url = await owner.ask("remote-authorize", { name, redirectUri: callback.redirectUri });
    const state = new URL(url).searchParams.get("state") as string;
    const arriving = Promise.race([callback.arrival(state), pasted(lines, state)]);
    tell("Open this URL, and sign in:");
    printLines(url);
    tell("If the browser is on another machine, it will end on an address that does not load. Paste that here.");
    if (onTerminal) openBrowser(url);
    const arrival = await withTimeout(arriving, BROWSER_MS);
    if (arrival === LATE) throw new SetupError("nobody signed in within 10 minutes. Run the command again.");
    await finish(owner, name, arrival);
  } finally {
    input.close();
    // An open pipe would keep the process alive.
    process.stdin.unref?.();
    callback.close();
  }
}

async function requireConsent(lines: AsyncIterator<string>): Promise<void> {
  process.stderr.write("Sign in? [y/N] ");
  const { value = "" } = await lines.next();
  if (!/^y(es)?$/i.test(value.trim())) throw new SetupError("nobody was signed in.");
}

/** It never settles if the input ends first, as the browser may still come. */
async function pasted(lines: AsyncIterator<string>, state: string): Promise<Arrival> {
  for (let line = await lines.next(); !line.done; line = await lines.next()) {
    const query = /\?([^#\s"']*)/.exec(line.value)?.[1] ?? "";
    const parameters = new URLSearchParams(query);
    if (parameters.get("state") === state && !parameters.has("code_challenge")) return { query };
    if (line.value.trim() !== "") tell("That is not the address that this sign-in ended on. Paste the whole of it.");
  }
  return new Promise(() => {});
}

async function finish(owner: Owner, name: string, { query, answer }: Arrival): Promise<void> {
  const { renews } = await owner.ask("remote-login", { name, query }).catch(async (error: unknown) => {
    await answer?.("The sign-in failed. The terminal says why.");
    throw error;
  });
  await answer?.(`Gatehouse is signed in to ${name}. You can close this page.`);
  printLines(`Signed in to ${quote(name)}.`);
  if (!renews) tell("The issuer gave no refresh token, so you will have to sign in again when its token expires.");
}

async function logOut(owner: Owner, name: string): Promise<void> {
  const { found, unrevoked, unsaved } = await owner.ask("remote-logout", { name });
  if (!found) printLines(`The gateway is not signed in to ${quote(name)}.`);
  else if (unrevoked === undefined) printLines(`Signed out of ${quote(name)}.`);
  else
    printLines(
      `The gateway has forgotten its sign-in to ${quote(name)}, but could not revoke it: ${unrevoked}`,
      "End it in your account's settings at that service.",
    );
  if (unsaved) throw new SetupError(`the sign-in is still stored, and other replicas may go on using it: ${unsaved}`);
}

/** Standard output has only the URL and the outcome. */
function tell(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(""));
}
