// Pins read a server's definitions, and approvals a client's arguments. Neither lets through what the owner has not seen.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Approvals } from "../../../src/features/approvals/approvals.ts";
import { ApprovalGuard } from "../../../src/features/approvals/guard.ts";
import { Requests } from "../../../src/features/approvals/requests.ts";
import { ToolPins } from "../../../src/features/pins/tool-pins.ts";
import { encode } from "../../../src/json/json-text.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { Ledger } from "../../../src/storage/ledger/ledger.ts";
import { parseLine } from "../../../src/upstream/dialects/server-lines.ts";
import { cleanUp } from "../../support/cleanup.js";
import { listing, MemoryUpstream, serveInMemory } from "../../support/in-memory.js";
import { holds, toText } from "./holds.js";
import { modern, REQUESTS, RESULTS, unlessRefused } from "./messages.js";
import { BULK_BYTES, mutationOf, textOf, withinBounds } from "./mutations.js";

/** As much of a ledger as one run needs. Nothing in it lapses. */
function memoryLedger() {
  const read = async () => ({ epoch: 0, whole: false, changes: new Map() });
  return new Ledger({ shared: false, read, write: async () => true }, async () => undefined);
}

/** Pins `pinned`, a list's tools as text. The function that it gives screens another such list. */
async function pin(pinned) {
  const events = [];
  const pins = new ToolPins(memoryLedger(), true, { withheld: (event) => events.push(event), accepted() {} });
  const server = { settings: { name: "a", pinTools: true }, personal: false, log: SILENT_LOG };
  const screen = async (tools) => {
    const page = parseLine(`{"jsonrpc":"2.0","id":1,"result":{"tools":${tools}}}`)?.object("result");
    const items = page?.openItems("tools")?.map((json) => ({ id: json.string("name"), json }));
    return page && (await pins.screen(server, page, async () => items)).openItems("tools").length;
  };
  await screen(pinned);
  return { screen, events, changes: () => pins.changes(server).changes };
}

const [{ name: _name, ...DEFINITION }] = RESULTS["tools/list"].tools;
const listOf = (definition) => `[{"name":"work",${definition.slice(1)}]`;

holds(
  "a tool is shown or reported as changed, and is shown once it is pinned",
  fc.asyncProperty(
    mutationOf({ tool: DEFINITION }).filter(({ path }) => path.length > 0),
    async (mutation) => {
      const tools = listOf(textOf(DEFINITION, mutation));
      const usual = await pin(listOf(encode(DEFINITION)));
      const shown = await withinBounds(tools, () => usual.screen(tools));
      if (shown === undefined) return;
      expect(shown + usual.changes().length).toBe(1);
      expect(await (await withinBounds(tools, () => pin(tools))).screen(tools)).toBe(1);
    },
  ),
  { numRuns: 200 },
);

test("more new tools than can be remembered are all hidden, and are not reported again by each list", async () => {
  const { screen, events } = await pin("[]");
  const tools = encode(Array.from({ length: 10_010 }, (_, index) => ({ name: `tool${index}` })));
  expect([await screen(tools), await screen(tools), events.length]).toEqual([0, 0, 10_000]);
});

// The owner sees a palette's link as its server will, and not as it was sent.
const { link: _link, ...ARGUMENTS } = REQUESTS.call[1].arguments;
const CALL = modern("tools/call", { name: "a__work", arguments: ARGUMENTS });
const HEADERS = { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "a__work" };
const ASKING = { policy: [{ tools: ["*"] }, { effect: "ask", tools: ["*"] }], limits: { approvalWait: "0" } };
const secrets = loadSecrets({ secret: "s".repeat(32) });

/** Posts a call that needs approval. Gives the calls that reached the server, and the arguments that the owner sees. */
async function ask(text) {
  const host = { secrets, address: { url: "http://localhost" }, grants: { hasEnded: () => false }, collect: () => [] };
  const approvals = new Approvals({ ...host, ledger: memoryLedger() });
  const a = new MemoryUpstream(listing("work"));
  const palette = serveInMemory({ a }, ASKING, [new ApprovalGuard(new Requests(approvals), host)]);
  try {
    const { refusal } = await palette.postText(text, { headers: HEADERS }).done;
    if (refusal) throw refusal;
  } catch (error) {
    unlessRefused(error);
  }
  const shown = await Promise.all(approvals.open.map(({ id }) => approvals.argumentsOf(id)));
  approvals.held.keepOnly(() => false);
  await cleanUp();
  return { ran: a.calls.filter(({ method }) => method === "tools/call"), shown };
}

test("the sample call waits for the owner", async () => {
  expect(await ask(encode(CALL))).toEqual({ ran: [], shown: [encode(ARGUMENTS)] });
});

holds(
  "a call that needs approval does not run, and the owner sees its arguments as they are, in plain sight",
  // Larger arguments are refused unread (limits.approvalBytes).
  fc.asyncProperty(
    mutationOf({ call: CALL }),
    fc.constantFrom(BULK_BYTES, BULK_BYTES / 12),
    async (mutation, bytes) => {
      const text = textOf(CALL, mutation, bytes);
      const { ran, shown } = await withinBounds(text, () => ask(text));
      expect(ran).toEqual([]);
      for (const given of shown) {
        expect(given).not.toMatch(/\p{C}/u);
        if (text.length > 10_000) continue;
        const { arguments: sent = {} } = JSON.parse(toText(text)).params;
        expect(JSON.parse(given)).toEqual(sent);
      }
    },
  ),
  { numRuns: 150 },
);
