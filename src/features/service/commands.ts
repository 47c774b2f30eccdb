import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Command, Option } from "commander";
import { addSettingFlags, givenFlags } from "../../config/flags.js";
import { configFileOf, type Sources } from "../../config/layers.js";
import { loadSettings } from "../../config/load-settings.js";
import { homeOf } from "../../config/located.js";
import type { Settings } from "../../config/settings.js";
import type { Cli } from "../../host/host.js";
import { ConfigEditor } from "../../owner/config-editor.js";
import { withProgress } from "../../owner/progress.js";
import { printLines } from "../../owner/terminal.js";
import { makeFolder } from "../../platform/files.js";
import { messageOf, SetupError } from "../../protocol/errors.js";
import { workerEnvironment } from "../../upstream/stdio/environment.js";
import { launchd } from "./launchd.js";
import type { Manager, Service } from "./manager.js";
import { keptVariables, readRecord, recordFile, recordOf, type ServiceRecord, saveRecord } from "./record.js";
import { drain, type ServiceGateway, serviceGateway, startAndWait } from "./running.js";
import { withGivenSettings, withServiceDefaults } from "./saved-settings.js";
import { scheduledTask } from "./scheduled-task.js";
import { runSupervised } from "./supervised.js";
import { systemd } from "./systemd.js";

/** Beyond the time for running calls, to end the workers and the tunnel. */
const STOP_MARGIN_S = 15;

export function upCommand(cli: Cli): Command {
  const command = new Command("up")
    .description("save the settings, and run the gateway as a service of your own; `help settings` lists them all")
    .addOption(new Option("--supervised <home>").hideHelp());
  cli.acceptServerCommand(command);
  return addSettingFlags(command, cli.schema, ["config", "tunnel", "publicUrl", "port", "ask", "issuer"]).action(
    ({ supervised }: { supervised?: string }) => {
      if (supervised !== undefined) return runSupervised(cli, supervised);
      if (cli.serverCommand.length > 0)
        throw new SetupError("up takes settings, not a server. Save the server with gatehouse add, and then run up.");
      return up({ schema: cli.schema, flags: givenFlags(command, cli.schema), env: process.env });
    },
  );
}

export function downCommand(): Command {
  return new Command("down")
    .description("stop the service and remove it; your settings and data stay")
    .action(async () => {
      const [home, manager] = [homeOf(process.env), managerFor(process.platform)];
      const installed = await manager.isInstalled();
      if (installed)
        await withProgress(
          "Letting running calls finish",
          stopWith(manager, home, () => manager.remove()),
        );
      rmSync(recordFile(home), { force: true });
      printLines(
        installed
          ? `The service is stopped and removed. Your settings and data stay in ${home}.`
          : "No service is installed.",
      );
    });
}

export function restartCommand({ schema }: Cli): Command {
  return new Command("restart")
    .description("let running calls finish, and start the service again")
    .action(async () => {
      const [home, manager] = [homeOf(process.env), managerFor(process.platform)];
      if (!existsSync(recordFile(home)) || !(await manager.isInstalled()))
        throw new SetupError(`no service is installed for ${home}. Install it with: gatehouse up`);
      // A mistake in the file must not stop a gateway that works.
      loadSettings({ schema, flags: {}, env: workerEnvironment(readRecord(home).env) });
      // An empty folder is soon tidied away, and no manager starts a service without its folder.
      makeFolder(workingFolder(home));
      await report(await startAndWait(home, () => stopWith(manager, home, () => manager.restart())));
    });
}

async function up(sources: Sources): Promise<void> {
  const { schema, env } = sources;
  const [home, manager] = [homeOf(env), managerFor(process.platform)];
  const kept = keptVariables(home).filter(([name]) => env[name] === undefined);
  // Not in a copy, which on Windows would have Path and no PATH.
  for (const [name, value] of kept) env[name] = value;
  const record = recordOf(env, configFileOf(sources));
  const inherited = kept.filter(([name, value]) => record.env[name] === value).map(([name]) => name);
  if (inherited.length > 0)
    printLines(`The service keeps its ${inherited.join(", ")}. To start afresh, run gatehouse down first.`);
  await manager.probe().catch((error: unknown) => {
    throw new SetupError(
      `there is no service manager to run it (${messageOf(error)}). Nothing was saved. Run gatehouse in a terminal, or under your own supervisor.`,
    );
  });
  // The file is judged with the variables that the service will have, not with this shell's.
  const editor = new ConfigEditor({ schema, flags: {}, env: workerEnvironment(record.env) });
  const own = await serviceGateway(home);
  const other = (await editor.gateways()).find(({ socket }) => socket.path !== own?.socket.path);
  if (other)
    throw new SetupError(
      `a gateway that is not the service serves ${editor.file}, on port ${other.socket.port}. Stop it, and run up again.`,
    );

  let defaults: string[] = [];
  const { settings, notices } = await editor.save((text) => {
    const result = withServiceDefaults(withGivenSettings(text, sources), sources);
    defaults = result.notices;
    return result.text;
  });
  printLines(`The settings are in ${editor.file}.`, ...defaults, ...notices);

  const service = serviceOf(record, settings);
  makeFolder(service.cwd);
  await saveRecord(home, record);
  let lifetime = "";
  const gateway = await startAndWait(home, () =>
    stopWith(manager, home, async () => {
      lifetime = await manager.install(service);
    }),
  );
  await report(gateway, lifetime);
  if (settings.servers.length === 0)
    printLines("It has no server yet. Bring some in with gatehouse import or gatehouse add.");
  if (!(await gateway.has("invite"))) return;
  const { code } = await gateway.ask("invite", {});
  printLines(
    "",
    "Give your client that URL, and type this code into the page that opens:",
    "",
    `  ${code}`,
    "",
    "It works once, and not for long. For another: gatehouse invite",
  );
}

function managerFor(platform: NodeJS.Platform): Manager {
  return platform === "win32" ? scheduledTask : platform === "darwin" ? launchd : systemd;
}

/** Runs a step that ends the gateway, after its running calls. */
async function stopWith(manager: Manager, home: string, step: () => Promise<void>): Promise<void> {
  if (!manager.drains) await drain(home);
  await step();
}

function workingFolder(home: string): string {
  return join(home, "empty");
}

function serviceOf({ node, main, env }: ServiceRecord, { home, drainDelayMs, limits }: Settings): Service {
  return {
    command: [node, main, "up", "--supervised", home],
    env: Object.fromEntries(Object.entries(env).filter(([name]) => /^(PATH$|NODE_|SSL_CERT_)/.test(name))),
    cwd: workingFolder(home),
    stopSeconds: Math.ceil((drainDelayMs + limits.drainTimeoutMs) / 1000) + STOP_MARGIN_S,
  };
}

async function report(gateway: ServiceGateway, ...more: string[]): Promise<void> {
  const troubles = await gateway.ask("settle");
  const { url, summaries } = await gateway.ask("status");
  printLines(`Gatehouse is serving ${url}`, ...[...summaries, ...troubles].map((line) => `  ${line}`), ...more);
}
