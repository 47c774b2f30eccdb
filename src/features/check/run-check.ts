import type { Sources } from "../../config/load-settings.js";
import type { Cli } from "../../host/host.js";
import { showProgress } from "../../owner/progress.js";
import { messageOf, printable, printableJson, SetupError } from "../../protocol/errors.js";
import { type CheckFlags, readPlan } from "./plan.js";
import { type CheckReport, EXIT_CODES, REPORT_VERSION, type TargetReport, worstOf } from "./report.js";
import { asTable } from "./table.js";

/** Prints the report and exits. Nothing may escape, since Node's own exit code for a failure would mean "state". */
export async function runCheck(
  flags: CheckFlags,
  strays: readonly string[],
  cli: Cli,
  sources: Sources,
): Promise<never> {
  // Exiting kills each server's process group, which a terminal's signal does not reach.
  const abandon = (why: string): never => {
    process.stderr.write(`gatehouse: the check stopped: ${printable(why)}\n`);
    return process.exit(EXIT_CODES.failed);
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]) process.on(signal, abandon);
  process.on("uncaughtException", (error) => abandon(messageOf(error)));
  process.stderr.on("error", () => {});

  const report = await checkTargets(flags, strays, cli, sources).then(
    (targets): CheckReport => ({ version: REPORT_VERSION, verdict: worstOf(targets), targets }),
    (error): CheckReport => ({ version: REPORT_VERSION, verdict: "failed", error: messageOf(error), targets: [] }),
  );
  showProgress("");
  if (report.error) await write(process.stderr, `gatehouse: ${report.error.split("\n").map(printable).join("\n")}\n`);
  if (flags.json) await write(process.stdout, printableJson(report));
  else if (!report.error) await write(process.stdout, asTable(report, process.stdout.columns));
  return process.exit(EXIT_CODES[report.verdict]);
}

async function checkTargets(
  flags: CheckFlags,
  [stray]: readonly string[],
  cli: Cli,
  sources: Sources,
): Promise<TargetReport[]> {
  if (stray !== undefined) throw new SetupError("check takes no bare address. Put --url before it.");
  const plan = readPlan(flags, sources.flags.timeout, showProgress);
  const hasCommand = Boolean(sources.command?.length);
  if (flags.url === undefined) {
    if (!hasCommand && sources.flags.config === undefined && !sources.env.GATEHOUSE_CONFIG)
      throw new SetupError('there is nothing to check. Put a command after "--", or pass --config or --url.');
    const { checkServers } = await import("./local/check-servers.js");
    return checkServers(sources, plan, await cli.launcher());
  }
  if (hasCommand || Object.keys(sources.flags).some((key) => key !== "timeout"))
    throw new SetupError("--url checks a gateway that is running, so it takes no command, --config or server setting.");
  const { checkDeployment } = await import("./live/check-deployment.js");
  return [await checkDeployment(flags.url, sources.env.GATEHOUSE_TOKEN, plan)];
}

function write(stream: NodeJS.WriteStream, text: string): Promise<unknown> {
  return new Promise((resolve) => stream.write(text, resolve));
}
