import "../../src/app/features.ts";
import { ERRORS } from "../../src/protocol/error-catalogue.ts";
import { errorReply } from "../../src/protocol/reply.ts";
import { unknownMethod } from "../../src/protocol/request-rules.ts";
import { code, table } from "./markdown.mjs";

/** Remedies are plain text for messages. Here, what a user would type is set as code. */
const prose = (text) =>
  text.replace(/--[a-z-]+|\b(?:limits|data)\.\w+|GATEHOUSE_\w+|Mcp-\*|\/servers\/\S+|Bearer <token>/g, code);

function reasonTable(keep) {
  const rows = Object.entries(ERRORS)
    .filter(([, entry]) => keep(entry.status))
    .map(([reason, entry]) => [code(reason), entry.status, entry.code, entry.fault, prose(entry.remedy)]);
  return table(["reason", "status", "code", "fault", "remedy"], rows);
}

export function errorsPage() {
  const error = JSON.parse(errorReply(unknownMethod("tools/lsit"), "5f0c2a9e71b4-42").body.toJson());
  const blocks = [
    "<!-- Generated from src/protocol/error-catalogue.ts by `npm run generate`. Make changes there. -->",
    "# Errors",
    "Every error of the gateway's own is a JSON-RPC error. Its message names the cause and then the remedy. Programs should go by `data.reason`, which is stable. A server's own errors pass through with their message and data.",
    `\`\`\`json\n${JSON.stringify({ jsonrpc: "2.0", id: 1, error }, null, 2)}\n\`\`\``,
    "## With an HTTP error status",
    "**429 and 503 mean that nothing ran**, and come with `Retry-After`. Once a reply has become an event stream its status is 200, and the error is its last event. A legacy client gets `method_unknown`, `params_invalid` and `capability_missing` with status 200, because it would take 404 for a lost session and 400 for a broken transport.",
    reasonTable((status) => status !== 200),
    "## With status 200",
    "These concern a call that the gateway had accepted. It never sends such a call again by itself, unless the call only lists or discovers.",
    reasonTable((status) => status === 200),
  ];
  return `${blocks.join("\n\n")}\n`;
}
