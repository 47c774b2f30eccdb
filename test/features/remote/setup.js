import { once } from "node:events";
import { say } from "../../fixtures/conformance/content.mjs";
import { form } from "../../fixtures/conformance/questions.mjs";
import { Feed, startGateway } from "../../support/index.js";
import { startRemote } from "../../support/remote.js";

const NO_PROXIES = Object.fromEntries(
  ["http_proxy", "https_proxy", "no_proxy"]
    .flatMap((name) => [name, name.toUpperCase()])
    .map((name) => [name, undefined]),
);
const mirrored = (type, header) => ({ type, "x-mcp-header": header });

/** A remote server on an official SDK, with a feed of the calls that were `cancelled` in it. */
export async function remoteServer(era, options) {
  const cancelled = new Feed("The cancelled calls");
  const tools = {
    echo: { run: ({ text = "" }) => say(text) },
    ask: {
      async run({ message }, call) {
        const { question } = await call.ask({ question: form(message, { answer: { type: "string" } }) });
        return say(`${message}: ${question.content.answer}`);
      },
    },
    hold: {
      async run({ tag }, call) {
        await call.progress(1, 2);
        if (!call.signal.aborted) await once(call.signal, "abort");
        cancelled.push(tag);
        return say("");
      },
    },
    announce: { run: async (_, call) => (await call.announceChange("tools")) ?? say("") },
    größe: {
      inputSchema: {
        type: "object",
        properties: {
          region: mirrored("string", "Region"),
          target: { type: "object", properties: { shard: mirrored("integer", "Shard") } },
        },
      },
      run: () => say("mirrored"),
    },
    ...options?.tools,
  };
  return Object.assign(await startRemote(era, { ...options, tools }), { cancelled });
}

/** The options of a gateway that serves these entries. */
export const serving = (mcpServers, { config, env, ...options } = {}) => ({
  defaults: true,
  ...options,
  config: { remoteServers: true, sandbox: "off", mcpServers, ...config },
  env: { ...NO_PROXIES, ...env },
});

export const gatewayFor = (...args) => startGateway(serving(...args));
export const textOf = (reply) => reply.result?.content?.[0].text ?? reply.text;
export const reasonOf = ({ status, error }) => [status, error?.data?.reason];
