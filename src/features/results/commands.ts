import type { Command } from "commander";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../../owner/terminal.js";
import type { CallActions, CallRow } from "./actions.js";

export function callsCommand(): Command {
  const cancel = ownerCommand("cancel")
    .description("end a call that is running")
    .argument("<id>", "its id, from gatehouse calls")
    .action(async (id: string, _flags, command: Command) => {
      const gateway = await runningGateway<CallActions>(command.optsWithGlobals());
      const { name, subject } = await gateway.ask("cancelCall", { id });
      printLines(`Cancelled ${subject}'s call of ${name}. It may have run in part.`);
    });
  return ownerCommand("calls")
    .description("list the calls that are running")
    .option("--json", "print them as JSON")
    .addCommand(cancel)
    .action(async (flags: OwnerFlags) => {
      const rows = await (await runningGateway<CallActions>(flags)).ask("calls");
      if (flags.json) printJson(rows);
      else if (rows.length === 0) printLines("No call is running.");
      else printLines(...columns([["ID", "SUBJECT", "SERVER", "NAME", "RUNNING FOR"], ...rows.map(cellsOf)]));
    });
}

function cellsOf({ id, subject, server, name, started, detached }: CallRow): string[] {
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(started)) / 1000));
  const age = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  return [id, subject, server ?? "-", name, detached ? `${age}, detached` : age];
}
