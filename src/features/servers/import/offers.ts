import { basename } from "node:path";
import { isLoopback } from "../../../config/addresses.js";
import type { Entry } from "../../../config/clients/translate.js";
import { SettingsError } from "../../../config/diagnostics.js";
import { holdsSecret } from "../../../config/secret-values.js";
import type { ConfigEditor } from "../../../owner/config-editor.js";
import { ControlClient } from "../../../owner/control-client.js";
import type { StatusActions } from "../../../owner/status-actions.js";
import { columns, printLines } from "../../../owner/terminal.js";
import { shellCommand } from "../../../platform/shell.js";
import { quote } from "../../../protocol/errors.js";
import type { Fields } from "../entries.js";
import { type Found, standalone } from "./found.js";
import { isSameServer, type Named, tightening } from "./merge.js";

// Which of the servers that were found can be taken, and how they are shown.

/** Programs whose first argument is the server's package or script. */
const RUNNER = /^(npx|bunx|uvx|node|python3?)(\.\w+)?$/;

export interface Offer extends Found {
  /** The saved server of which it is a stricter copy. Taking it then brings only its restrictions. */
  readonly tightens?: string;
  /** Whether it is taken without being picked by itself. */
  readonly isUsual: boolean;
}

export interface Saved extends Named {
  readonly entry: Entry;
}

export function savedIn(editor: ConfigEditor, text: string): Saved[] {
  return editor.entries(text).map((entry) => ({ name: entry.name, fields: standalone(entry), entry }));
}

export function twinOf(found: Found, saved: readonly Saved[]): Saved | undefined {
  const twins = saved.filter((each) => isSameServer(each, found));
  return twins.find(({ name }) => name === found.name) ?? twins[0];
}

/** Prints what was found, and gives what can be taken, in the order of its numbers. */
export async function showOffers(all: readonly Found[], editor: ConfigEditor, takesRemote: boolean): Promise<Offer[]> {
  const text = editor.read();
  const saved = savedIn(editor, text);
  const isOurs = await ownUrlTest(editor, text);
  const whyNot = (found: Found): string | undefined => {
    if ([found.fields.url, found.fields.args].flat().some(isOurs)) return "it points at this gateway.";
    return found.leftOut ?? (found.disabled ? "it is switched off." : mistakeIn(found, editor));
  };
  const offers: Offer[] = [];
  const remarks: string[] = [];
  for (const found of all) {
    const twin = twinOf(found, saved);
    const why = twin ? `it is there already, as ${quote(twin.name)}.` : whyNot(found);
    if (twin && tightening(twin, found)) offers.push({ ...found, inputs: [], tightens: twin.name, isUsual: true });
    else if (why) remarks.push(`Left out: ${found.name} (${found.clients.join(", ")}): ${why}`);
    else offers.push({ ...found, isUsual: !found.isRemote || takesRemote });
    if (twin && !twin.fields.disabled) remarks.push(...stillServed(twin, found));
  }
  const rows = offers.map((offer, at) => [
    `${at + 1}.`,
    offer.name,
    programOf(offer.fields),
    offer.clients.join(", "),
    noteOn(offer),
  ]);
  printLines(...columns(rows), ...remarks);
  return offers;
}

function noteOn({ tightens, isUsual, fields }: Offer): string {
  if (tightens !== undefined) return `saved as ${quote(tightens)}, but a client forbids more of its tools`;
  if (fields.disabled) return "switched off in one of them, and so here";
  if (!isUsual) return "remote: only if picked, or with --remote-servers";
  return fields.includeTools || fields.excludeTools ? "without the tools that a client forbids or asks about" : "";
}

/** A saved server stays on, since its owner may have switched it off in a client for the very reason that it is here. */
function stillServed({ name }: Saved, { leftOut, fields }: Found): string[] {
  const why = leftOut ?? (fields.disabled ? "it is switched off there." : undefined);
  const remedy = `To stop serving it: ${shellCommand(["gatehouse", "remove", name])}`;
  return why ? [`Warning: ${quote(name)} is still served, but a client's copy would not be: ${why} ${remedy}`] : [];
}

/** A bridge such as mcp-remote has the gateway's URL among its arguments. */
async function ownUrlTest(editor: ConfigEditor, text: string): Promise<(value: unknown) => boolean> {
  const { port, publicUrl } = editor.load(text).settings;
  const running = await ControlClient.all<StatusActions>(editor.home);
  const ports = [port, ...running.map(({ socket }) => socket.port)].map(String);
  const bases = [
    publicUrl ?? [],
    ...(await Promise.all(running.map(async (each) => (await each.ask("issuing")).publicUrl))),
  ].flat();
  return (value) => {
    if (typeof value !== "string" || !/^https?:/i.test(value) || !URL.canParse(value)) return false;
    const url = new URL(value);
    const isLocal = isLoopback(url.hostname) && ports.includes(url.port || (url.protocol === "http:" ? "80" : "443"));
    const isEndpoint = /\/(mcp|sse)\/?$/.test(url.pathname);
    return isEndpoint && (isLocal || bases.some((base) => url.href.startsWith(`${base}/`)));
  };
}

/** What the schema has against the entry by itself. */
function mistakeIn({ name, fields, isRemote }: Found, editor: ConfigEditor): string | undefined {
  try {
    editor.load(
      JSON.stringify({ remoteServers: isRemote || undefined, mcpServers: { [name]: { ...fields, disabled: false } } }),
    );
    return undefined;
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    return error.mistakes[0]?.message;
  }
}

/** Enough to know a server by. Its other arguments, and the rest of its URL, may hold a key. */
function programOf({ command, args, url }: Fields): string {
  if (typeof url === "string") return URL.canParse(url) ? new URL(url).host : "a URL";
  // Some clients take a whole command line here.
  const program = basename(String(command).split(/ -| ?\b\w+=/)[0] ?? "");
  const [first, second] = Array.isArray(args) ? args.map(String) : [];
  const target = first === "-y" || first === "--yes" ? second : first;
  return RUNNER.test(program) && target && /^[\w@./\\:~-]+$/.test(target) && !holdsSecret(target)
    ? `${program} ${target}`
    : program;
}
