import { legible } from "../../json/legible.js";
import type { ApprovalRow, OpenRow } from "./approvals.js";

// How a terminal shows an approval. The caller's own texts are quoted, so that none can pass for the gateway's.

/** A longer client id is a seal from the login, which tells a reader nothing and could fill the screen. */
const CLIENT_CHARACTERS = 80;

/** Who asks stands beside the commands, where long arguments cannot push it off the screen. */
export function describeRequest(row: OpenRow, flags = ""): string[] {
  return [
    `Request ${row.id}, with these arguments:`,
    `  ${row.arguments}`,
    `  ${who(row)} asks to call ${what(row)}.`,
    `  gatehouse approve ${row.id}${flags}    or    gatehouse deny ${row.id}${flags}`,
    "",
  ];
}

export function who({ subject, clientId }: ApprovalRow): string {
  return clientId === null || clientId.length > CLIENT_CHARACTERS
    ? quoted(subject)
    : `${quoted(subject)} (client ${quoted(clientId)})`;
}

export function what({ server, name }: ApprovalRow): string {
  return `${quoted(name)} on ${quoted(server)}`;
}

function quoted(text: string): string {
  return legible(JSON.stringify(text));
}
