import { Command } from "commander";
import type { Entry } from "../../config/clients/translate.js";
import { editJson } from "../../config/json-edit.js";
import type { ServerSettings, Settings } from "../../config/settings.js";
import { nearest } from "../../config/spelling.js";
import { asWritten } from "../../config/substitution.js";
import { paletteName, prefixesOf, SEPARATOR } from "../../gateway/palette/names.js";
import { compileGlob } from "../../gateway/policy/glob.js";
import { Policy } from "../../gateway/policy/policy.js";
import type { Cli } from "../../host/host.js";
import type { ConfigEditor } from "../../owner/config-editor.js";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../../owner/terminal.js";
import { quote, SetupError } from "../../protocol/errors.js";
import type { ToolActions } from "./actions.js";
import { type EditFlags, editorFor, entryNamed, pathOf, report, withConfigFlag, withListed } from "./entries.js";
import { toolsOf } from "./trial.js";

interface Tool {
  readonly server: string;
  /** Its server's own name for it. */
  readonly name: string;
  readonly visible: string;
}

type Change = (editor: ConfigEditor, text: string, tool: Tool) => string;

export function toolsCommand(cli: Cli): Command {
  const changing = (verb: string, description: string, change: Change): Command =>
    withConfigFlag(new Command(verb).description(description))
      .argument("<names...>", "names as `gatehouse tools` shows them; * is a wildcard")
      .action(async (names: string[], flags: EditFlags) => {
        const editor = editorFor(cli, flags);
        const tools = await findTools(cli, editor, names);
        const edited = await editor.save((text) => tools.reduce((each, tool) => change(editor, each, tool), text));
        report(
          `${verb === "enable" ? "Enabled" : "Disabled"} ${tools.map(({ visible }) => visible).join(", ")}.`,
          edited,
        );
      });
  return ownerCommand("tools")
    .description("list the tools that the running gateway serves")
    .option("--as <subject>", "list what this caller gets, with the terms of their newest grant")
    .option("--json", "print them as JSON")
    .action(listTools)
    .addCommand(changing("disable", "hide tools from every caller, and refuse their calls", disable))
    .addCommand(changing("enable", "serve disabled tools again", enable));
}

async function listTools(flags: OwnerFlags & { readonly as?: string }): Promise<void> {
  const { tools, unavailable } = await (await runningGateway<ToolActions>(flags)).ask("tools", { subject: flags.as });
  if (unavailable.length > 0)
    process.stderr.write(
      `gatehouse: no list came from ${unavailable.map(quote).join(", ")}. See "gatehouse status".\n`,
    );
  if (flags.json) return printJson(tools);
  if (tools.length === 0) return printLines(flags.as ? `${quote(flags.as)} gets no tools.` : "No tools are served.");
  const rows = tools.map(({ name, server, bytes, asks }) => [name, server, String(bytes), asks ? "asks" : ""]);
  const total = tools.reduce((sum, { bytes }) => sum + bytes, 0);
  printLines(
    ...columns([["TOOL", "SERVER", "BYTES", "APPROVAL"], ...rows]),
    `${tools.length} in all, of ${total} bytes.`,
  );
}

/** The tools that the names stand for, hidden or not. */
async function findTools(cli: Cli, editor: ConfigEditor, names: readonly string[]): Promise<Tool[]> {
  const { settings } = editor.load(editor.read());
  const prefixes = prefixesOf(settings.servers);
  const known: Tool[] = [];
  for (const server of settings.servers) {
    const prefix = prefixes.get(server.name) as string;
    if (names.some((name) => mayStartWith(name, prefix + SEPARATOR)))
      known.push(...(await toolsOfServer(server, prefix)));
  }
  const found = names.flatMap((name) => {
    const matches = known.filter(({ visible }) => compileGlob(name)(visible));
    if (matches.length > 0) return matches;
    const meant = nearest(
      name,
      known.map(({ visible }) => visible),
    );
    const remedy = meant ? `Did you mean ${quote(meant)}?` : 'Give a name as "gatehouse tools" shows it.';
    throw new SetupError(
      `no tool is named ${quote(name)} among the servers of ${editor.file}, so nothing was changed. ${remedy}`,
    );
  });
  return [...new Set(found)];

  async function toolsOfServer(server: ServerSettings, prefix: string): Promise<Tool[]> {
    const listed = (await toolsOf(cli, editor, settings, server)).map(({ name }) => name);
    // A tool that its server no longer lists can still be taken off the list of those that are disabled.
    const gone = (server.excludeTools ?? []).filter(
      (name) => !name.includes("*") && !name.startsWith(prefix + SEPARATOR),
    );
    return [...new Set([...listed, ...gone])].map((name) => ({
      server: server.name,
      name,
      visible: paletteName(prefix, name),
    }));
  }
}

function mayStartWith(pattern: string, start: string): boolean {
  const [head = ""] = pattern.split("*");
  return head.startsWith(start) || (head !== pattern && start.startsWith(head));
}

function isServed(settings: Settings, { server, name }: Tool): boolean {
  return !new Policy(undefined, settings).hidesTool(server, name);
}

function entryOf(editor: ConfigEditor, text: string, { server }: Tool): Entry {
  const entry = entryNamed(editor.entries(text), server);
  if (!entry) throw new SetupError(`the server ${quote(server)} has just been removed.`);
  return entry;
}

function disable(editor: ConfigEditor, text: string, tool: Tool): string {
  if (!isServed(editor.load(text).settings, tool)) return text;
  return withListed(text, entryOf(editor, text, tool), "excludeTools", [asWritten(tool.name)]);
}

function enable(editor: ConfigEditor, before: string, tool: Tool): string {
  const entry = entryOf(editor, before, tool);
  const path = [...pathOf(entry), "excludeTools"];
  const excluded = [entry.written.at("excludeTools").value ?? []].flat();
  const places = excluded.flatMap((name, index) =>
    name === asWritten(tool.name) || name === tool.visible ? [index] : [],
  );
  let text = before;
  if (places.length === excluded.length && places.length > 0) text = editJson(text, path, undefined);
  else for (const index of places.reverse()) text = editJson(text, [...path, index], undefined);
  const served = (): boolean => isServed(editor.load(text).settings, tool);
  if (!served() && entry.written.at("includeTools").value)
    text = withListed(text, entry, "includeTools", [asWritten(tool.name)]);
  if (served()) return text;
  throw new SetupError(
    `${tool.visible} is hidden by a pattern, or by a key that another program wrote, so nothing was changed. Edit ${entry.written.place}.`,
  );
}
