import { Command } from "commander";
import { addSettingFlags, collect, givenFlags } from "../../config/flags.js";
import type { Cli } from "../../host/host.js";
import { type CheckFlags, DEFAULT_TIMEOUT } from "./plan.js";

const NOTES = `
Examples:
  gatehouse check --call 'add={"a":1,"b":2}' -- node server.mjs
  gatehouse check --json --call files__list_allowed_directories --config mcp.json
  GATEHOUSE_TOKEN=... gatehouse check --url https://gw.example.com/mcp

Each --call really runs, 6 to 24 times, and more if it asks a question. No other tool is called.
Exit status: 1 if it found state, 2 if it could not run, and otherwise 0.`;

export function checkCommand(cli: Cli): Command {
  const command = new Command("check")
    .summary("find out whether a server is safe to run as many copies")
    .description("Reports what a server offers, where it departs from the specification, and whether it keeps state.")
    .usage("[options] (-- COMMAND [ARG]... | --config FILE | --url URL)")
    .option("--call <name[=json]>", "call this tool, with these arguments (repeatable)", collect)
    .option("--answer <json>", 'values for the fields of any form that a tool puts, such as {"confirm":true}')
    .option("--url <url>", "check a running gateway's endpoint, with the token in GATEHOUSE_TOKEN")
    .option("--json", "print the report as JSON")
    .allowExcessArguments()
    .addHelpText("after", NOTES);
  addSettingFlags(command, cli.schema, ["config", "env", "dialect", "timeout", "allowRoots"]);
  for (const option of command.options) {
    if (option.long === "--timeout")
      option.description = `how long to wait for a start, a result or progress (default: ${DEFAULT_TIMEOUT})`;
  }
  cli.acceptServerCommand(command);
  return command.action(async (flags: CheckFlags) => {
    const { runCheck } = await import("./run-check.js");
    const { schema, serverCommand } = cli;
    await runCheck(flags, command.args, cli, {
      schema,
      flags: givenFlags(command, schema),
      command: serverCommand,
      env: process.env,
    });
  });
}
