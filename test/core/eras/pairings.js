import { beforeAll } from "vitest";
import { ERAS, fixture, LEGACY, META, retryParams, startGateway } from "../../support/index.js";

export const NOTE = "fixture://notes/one";
export const LOG = "notifications/message";
export const UPDATED = "notifications/resources/updated";
export const TOOLS_CHANGED = "notifications/tools/list_changed";

/** Tests abandon questions, and a gateway that stops would wait for their answers. */
export const NO_DRAIN = { drainTimeout: "1ms" };

export const pairings = (dialects = ERAS) => ERAS.flatMap((era) => dialects.map((dialect) => [era, dialect]));

/**
 * One gateway for a file's tests. `servers` maps names to `[dialect, settings, fixture options]`. Each starts when it
 * is first used, on a route of its own.
 */
export function sharedGateway(servers, { flags = [], limits } = {}) {
  const shared = { servers: {} };
  beforeAll(async () => {
    const mcpServers = {};
    for (const [name, [dialect, settings, options]] of Object.entries(servers)) {
      shared.servers[name] = fixture(dialect, options);
      mcpServers[name] = { ...shared.servers[name], lazy: true, ...settings };
    }
    shared.gateway = await startGateway({ config: { mcpServers, limits: { ...NO_DRAIN, ...limits } }, flags });
  });
  shared.client = (era, server, options) => shared.gateway.client(era, { server, ...options });
  return shared;
}

export const isLegacy = (client) => client.version <= LEGACY;
export const isQuestion = (message) => "id" in message && "method" in message;

/** Request options that ask for log messages. A legacy client gets them unasked. */
export const withLogs = (client, level = "debug") => (isLegacy(client) ? {} : { meta: { [META.logLevel]: level } });
export const logsOf = (reply) => reply.notifications(LOG).map(({ data }) => data);

/** Calls a tool and waits for its first question, in either era. `answer(result)` gives the call's next reply. */
export async function untilAsked(client, name, args = {}) {
  const exchange = client.openCall(name, args);
  if (isLegacy(client)) {
    const question = await exchange.messages.waitFor(isQuestion);
    const answer = (result) => client.answer(question, result).then(() => exchange.finished);
    return { exchange, question, answer };
  }
  const { result, text } = await exchange.finished;
  if (!result?.inputRequests) throw new Error(`The call asked nothing: ${text}`);
  const answer = (given) => client.call(name, args, { params: retryParams(result, given && (() => given)) });
  return { exchange, question: Object.values(result.inputRequests)[0], answer };
}

/** Opens a stream that hears changes of the tool list and updates of `uris`, in either era. */
export async function follow(client, uris = []) {
  if (!isLegacy(client)) return client.listen({ toolsListChanged: true, resourceSubscriptions: uris });
  const stream = await client.stream();
  for (const uri of uris) await client.request("resources/subscribe", { uri });
  return stream;
}

/** Arguments for the fixture's `write` tool, which sends these messages in one piece. */
export const writing = (...messages) => ({
  text: messages.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join(""),
});
