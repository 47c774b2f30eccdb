// A stdio MCP server for revision 2026-07-28. It remembers nothing between requests,
// so any copy of it can serve any request, even the second half of a conversation.
import { setTimeout as sleep } from "node:timers/promises";
import { acceptedContent, inputRequired, inputResponse, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const Drink = z.object({ drink: z.enum(["espresso", "latte", "tea"]) });
const Size = z.object({ size: z.enum(["small", "large"]) });

const say = (text) => ({ content: [{ type: "text", text }] });

function add({ a, b }) {
  return say(String(a + b));
}

async function countDown({ seconds }, { mcpReq }) {
  const progressToken = mcpReq._meta?.progressToken;
  for (let elapsed = 1; elapsed <= seconds; elapsed++) {
    // The signal ends the wait when the caller cancels or hangs up.
    await sleep(1000, undefined, { signal: mcpReq.signal });
    if (progressToken === undefined) continue;
    await mcpReq.notify({
      method: "notifications/progress",
      params: { progressToken, progress: elapsed, total: seconds, message: `${seconds - elapsed} s left` },
    });
  }
  return say("Lift-off.");
}

/** Runs from the top for each answer. The first answer travels with the client, as `requestState`. */
function orderDrink({ mcpReq }) {
  const answers = mcpReq.inputResponses;
  const refused = (key) => ["decline", "cancel"].includes(inputResponse(answers, key).action);
  if (refused("drink") || refused("size")) return say("Nothing was ordered.");

  // The state is only the user's own choice, so checking it is enough. State that grants
  // something must be signed with a key that all copies share: see createRequestStateCodec.
  const chosen = Drink.safeParse({ drink: mcpReq.requestState() }).data ?? acceptedContent(answers, "drink", Drink);
  if (!chosen) {
    const drink = inputRequired.elicit({ message: "What would you like?", requestedSchema: Drink });
    return inputRequired({ inputRequests: { drink } });
  }

  const sized = acceptedContent(answers, "size", Size);
  if (!sized) {
    const size = inputRequired.elicit({ message: `What size of ${chosen.drink}?`, requestedSchema: Size });
    return inputRequired({ inputRequests: { size }, requestState: chosen.drink });
  }
  return say(`One ${sized.size} ${chosen.drink}, coming up.`);
}

function createServer() {
  const server = new McpServer({ name: "gatehouse-example", version: "1.0.0" });
  server.registerTool(
    "add",
    {
      description: "Adds two numbers.",
      inputSchema: z.object({ a: z.number(), b: z.number() }),
      annotations: { readOnlyHint: true },
    },
    add,
  );
  server.registerTool(
    "count_down",
    {
      description: "Counts down, and reports progress each second.",
      inputSchema: z.object({ seconds: z.number().int().min(1).max(60).default(3) }),
    },
    countDown,
  );
  server.registerTool("order_drink", { description: "Asks the user for a drink, then for its size." }, orderDrink);
  return server;
}

serveStdio(createServer, { legacy: "reject" });
