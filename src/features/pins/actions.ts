import * as z from "zod";
import type { Backend } from "../../gateway/backend.js";
import type { Gateway } from "../../gateway/gateway.js";
import { allPages, causeOf } from "../../gateway/pages.js";
import { type Action, change, query } from "../../owner/actions.js";
import { ownCall } from "../../protocol/call.js";
import { NOBODY } from "../../protocol/caller.js";
import { GatewayError, quote, SetupError } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/methods.js";
import type { PinReport } from "./format.js";
import type { ToolPins } from "./tool-pins.js";

/** Less than an owner's command waits for its answer. */
const LIST_MS = 15_000;

const acceptance = z.object({ server: z.string(), digest: z.string().optional() });

export type PinActions = {
  pins: Action<void, PinReport[]>;
  acceptPins: Action<z.output<typeof acceptance>, string[]>;
};

export function pinActions(gateway: Gateway, pins: ToolPins): PinActions {
  return {
    pins: query({ route: "GET /api/pins", run: () => listPins(gateway, pins) }),
    acceptPins: change({
      route: "POST /api/pins",
      input: acceptance,
      widens: () => true,
      run: (input) => acceptPins(gateway, pins, input),
      audit: (names, { server }) => names.map((name) => ({ event: "pin", server, name, outcome: "accepted" })),
    }),
  };
}

export function pinnedServers(gateway: Gateway): Backend[] {
  return [...gateway.routes.backends.values()].filter(({ settings }) => settings.pinTools);
}

function listPins(gateway: Gateway, pins: ToolPins): Promise<PinReport[]> {
  return Promise.all(
    pinnedServers(gateway).map(async (backend) => {
      const problem = await lookAgain(backend, pins);
      return { server: backend.name, ...pins.changes(backend), problem };
    }),
  );
}

async function acceptPins(gateway: Gateway, pins: ToolPins, input: z.output<typeof acceptance>): Promise<string[]> {
  const backend = gateway.routes.backends.get(input.server);
  if (!backend?.settings.pinTools)
    throw new SetupError(`no server ${quote(input.server)} has pinned tools. gatehouse pins names those that do.`);
  await lookAgain(backend, pins);
  return pins.accept(backend, input.digest);
}

/** Brings what is withheld up to date, or says why it cannot. */
async function lookAgain(backend: Backend, pins: ToolPins): Promise<string | undefined> {
  if (backend.upstream.personal || backend.settings.forwardCaller) return "The server answers each caller apart.";
  const call = ownCall(NOBODY, TOOLS.method);
  const timer = setTimeout(() => call.cancellation.cancel(new GatewayError("timeout", "It took too long.")), LIST_MS);
  try {
    const { items, results } = await allPages(call, TOOLS, async (page) => (await backend.sendUnscreened(page)).reply);
    for (const page of results) await pins.screen(backend, page, async () => items);
    // A caller's own process may list what this one does not.
    if (!backend.personal) pins.retain(backend, items);
    return undefined;
  } catch (error) {
    return `The server could not be asked: ${causeOf(error)}`;
  } finally {
    clearTimeout(timer);
  }
}
