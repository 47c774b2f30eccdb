import { fixture, startGateway } from "../../support/index.js";

export const EVERY_LIST = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
export const TOOLS_CHANGED = { method: "notifications/tools/list_changed" };
export const RELOADED = { msg: "configuration reloaded" };

/** One worker for each server, and time enough for all of them to start on a busy machine. */
export const configOf = (mcpServers, { limits, ...rest } = {}) => ({
  mcpServers,
  workers: 1,
  limits: { listTimeout: "50s", ...limits },
  ...rest,
});

/** A gateway and a modern client of it. */
export async function startPalette(mcpServers, settings, options) {
  const gateway = await startGateway({ config: configOf(mcpServers, settings), ...options });
  return { gateway, client: await gateway.client() };
}

/** A fixture that says `name` in its results, and uses it as its scheme. */
export const named = (name, dialect = "modern", options = {}) => fixture(dialect, { name, scheme: name, ...options });

export const toolNames = async (client) => (await client.list("tools")).map(({ name }) => name);

export const unavailableIn = ({ result }) => result._meta?.["gatehouse/unavailable"];

export const textOf = ({ result }) => result.content[0].text;

/** Saves the file, and resolves once the gateway has loaded it. */
export function reload(gateway, config) {
  const reloaded = gateway.log.next(RELOADED);
  gateway.writeConfig(config);
  return reloaded;
}

/** Repeats `attempt` until it gives something, for a state whose coming raises no event. */
export async function repeatUntil(attempt) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; ) {
    const found = await attempt();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  throw new Error(`Never true: ${attempt}`);
}
