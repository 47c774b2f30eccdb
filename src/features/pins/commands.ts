import type { Command } from "commander";
import { canonical } from "../../json/canonical-json.js";
import { JsonObject } from "../../json/json-object.js";
import { BYTES, type Json, toText } from "../../json/json-text.js";
import { legible } from "../../json/legible.js";
import { type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../../owner/terminal.js";
import { shellWord } from "../../platform/shell.js";
import type { PinActions } from "./actions.js";
import type { PinReport, ToolChange } from "./format.js";

export function pinsCommand(): Command {
  const accept = ownerCommand("accept")
    .description("serve a server's new and changed tools")
    .argument("<server>", 'its name; that of a lone server is "default"')
    .option("--digest <digest>", "accept them only if they are still as gatehouse pins showed them")
    .action(async (server: string, _flags, command: Command) => {
      const flags = command.optsWithGlobals<OwnerFlags & { digest?: string }>();
      const names = await (await runningGateway<PinActions>(flags)).ask("acceptPins", { server, digest: flags.digest });
      printLines(names.length > 0 ? `Accepted: ${legible(names.join(", "))}` : "No tool is waiting to be accepted.");
    });
  return ownerCommand("pins")
    .description("show the tools that are hidden because they are new or have changed")
    .option("--json", "print them as JSON")
    .addCommand(accept)
    .action(async (flags: OwnerFlags) => {
      const reports = await (await runningGateway<PinActions>(flags)).ask("pins");
      if (flags.json) printJson(reports);
      else if (reports.length === 0) printLines("No server has pinned tools. Use --pin-tools, or a server's pinTools.");
      else printLines(...reports.flatMap((report) => describe(report, flags)).map(legible));
    });
}

function describe({ server, changes, digest, problem }: PinReport, { port }: OwnerFlags): string[] {
  const caveat = problem ? [`  ${problem} This is what callers' lists have shown.`] : [];
  if (changes.length === 0) return [`${server}: every tool is as it was pinned.`, ...caveat];
  const flags = `--digest ${digest}${port === undefined ? "" : ` --port ${port}`}`;
  return [
    `${server}: ${changes.length === 1 ? "1 tool is" : `${changes.length} tools are`} hidden.`,
    ...caveat,
    ...changes.flatMap(difference),
    `To accept exactly this: gatehouse pins accept ${shellWord(server)} ${flags}`,
  ];
}

function difference({ name, definition, pinned }: ToolChange): string[] {
  const [before, after] = [membersOf(pinned ?? "{}"), membersOf(definition)];
  const only = (sign: string, these: Map<string, string>, those: Map<string, string>): string[] =>
    [...these].flatMap(([spelling, text]) => (those.has(spelling) ? [] : `    ${sign} ${text}`));
  const heading = `  ${JSON.stringify(name)} ${pinned === undefined ? "is new" : "has changed"}:`;
  return [heading, ...only("-", before, after), ...only("+", after, before)];
}

/** Each member's text, by a spelling that ignores the order of keys. */
function membersOf(definition: string): Map<string, string> {
  const members = JsonObject.from(Buffer.from(definition).toString(BYTES) as Json)?.members ?? [];
  return new Map(members.map(({ key, value, text }) => [key + canonical(value), toText(text)]));
}
