import { projectPath, runGatehouse, serverArgs, tempDir } from "../../support/index.js";

/** The test servers tell their processes apart by id, which is the same in every sandbox. */
export const UNCONFINED = { GATEHOUSE_SANDBOX: "off" };

export const example = { command: process.execPath, args: [projectPath("examples/server.mjs")] };

export const quirky = (...quirks) => ({
  command: process.execPath,
  args: [projectPath("test/features/check/server.mjs"), tempDir(), ...quirks],
});

/** Each call is a tool's name, or its name and its arguments. */
export const callFlags = (calls) =>
  calls.flatMap((call) => ["--call", Array.isArray(call) ? `${call[0]}=${JSON.stringify(call[1])}` : call]);

/** Runs `gatehouse check --json`. `trial` and `rules` speak of the first target. */
export async function check({ server, calls = [], flags = [], env }) {
  const args = ["check", "--json", ...callFlags(calls), ...flags, ...(server ? serverArgs(server) : [])];
  const run = await runGatehouse(args, { env: { ...UNCONFINED, ...env } });
  const report = JSON.parse(run.stdout);
  const [target] = report.targets;
  return {
    ...run,
    report,
    target,
    rules: target?.warnings.map(({ rule }) => rule),
    trial: (kind, name) => target.trials.find((trial) => trial.kind === kind && trial.name === name),
  };
}
