import { legible } from "../../json/legible.js";
import type { ApprovalRow } from "./format.js";

// How a terminal shows an approval. The caller's own texts are quoted, so that none can pass for the gateway's.

const AGENTS = {
  waiting: "",
  stopped: " The agent has stopped waiting.",
  cancelled: " The agent has cancelled the call.",
};

/** Who asks stands beside the commands, where long arguments cannot push it off the screen. */
export function describeRequest(row: ApprovalRow, given: string, flags = ""): string[] {
  return [
    `Request ${row.id}, with these arguments:`,
    `  ${given}`,
    `  ${who(row)} asks to call ${what(row)}.${AGENTS[row.agent ?? "waiting"]}`,
    `  gatehouse approve ${row.id}${flags}    or    gatehouse deny ${row.id}${flags}`,
    "",
  ];
}

export function describeApproval(row: ApprovalRow): string {
  const extent = row.covers === "call" ? "once, with those arguments," : "with any arguments";
  return `${who(row)} may call ${what(row)} ${extent} until ${row.expires}.`;
}

export function who({ subject, client }: ApprovalRow): string {
  return client === null ? quoted(subject) : `${quoted(subject)} (client ${quoted(client)})`;
}

export function what({ server, name, covers }: ApprovalRow): string {
  return `${covers === "server" ? "every tool" : quoted(name)} on ${quoted(server)}`;
}

/** Leads to a request on the owner's page. It grants nothing. */
export function fragmentOf(id: string): string {
  return `request=${id}`;
}

function quoted(text: string): string {
  return legible(JSON.stringify(text));
}
