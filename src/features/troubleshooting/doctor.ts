import { Command } from "commander";
import { SettingsError } from "../../config/diagnostics.js";
import { addSettingFlags, givenFlags } from "../../config/flags.js";
import { loadSettings, type Sources } from "../../config/load-settings.js";
import { homeOf } from "../../config/located.js";
import type { Finding } from "../../host/extension.js";
import type { Cli } from "../../host/host.js";
import { withProgress } from "../../owner/progress.js";
import { printLines } from "../../owner/terminal.js";
import { holds } from "../../platform/paths.js";
import { checkHome, checkModes, checkNode, checkPort, checkServer } from "./checks.js";

export function doctorCommand(cli: Cli): Command {
  const command = new Command("doctor").description("check the setup, and say how to mend each problem");
  return addSettingFlags(command, cli.schema, ["config", "port"]).action(async () => {
    const sources = { schema: cli.schema, flags: givenFlags(command, cli.schema), env: process.env };
    const findings = [
      checkNode(process.versions.node),
      ...checkHome(homeOf(process.env)),
      ...(await withProgress("Checking", checkSettings(cli, sources))),
    ];
    const width = Math.max(...findings.map(({ topic }) => topic.length));
    for (const { topic, text, remedy } of findings) {
      printLines(`${remedy ? "PROBLEM" : "ok     "}  ${topic.padEnd(width)}  ${text}`);
      if (remedy) printLines(`         ${"".padEnd(width)}  ${remedy}`);
    }
    const problems = findings.filter(({ remedy }) => remedy).length;
    printLines(
      "",
      problems === 0 ? "No problem was found." : `${problems} ${problems > 1 ? "problems" : "problem"} found.`,
    );
    if (problems > 0) process.exitCode = 1;
  });
}

async function checkSettings(cli: Cli, sources: Sources): Promise<Finding[]> {
  try {
    const { settings, notices } = loadSettings(sources);
    return [
      { topic: "settings", text: `${settings.configFile ?? "The environment"} has no mistake.` },
      ...notices.map((text) => ({ topic: "settings", text })),
      ...checkModes(
        "secrets",
        settings.secretFiles.filter((file) => holds(settings.home, file)),
      ),
      ...settings.servers.flatMap(checkServer),
      await checkPort(settings),
      ...(await cli.diagnose(settings)),
    ];
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    const remedy = "Mend this, and run doctor again for the checks that need the settings.";
    return error.mistakes.map(({ text }) => ({ topic: "settings", text, remedy }));
  }
}
