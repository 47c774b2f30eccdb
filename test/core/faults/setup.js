import { expect } from "vitest";
import { startGateway } from "../../support/index.js";

export const limitFlags = (limits) =>
  Object.entries(limits).flatMap(([name, value]) => ["--limit", `${name}=${value}`]);

/**
 * One gateway for many servers, which costs less than a gateway for each. An entry is a server, or a server and its
 * settings. Unless those say otherwise, it has one worker, which starts on the first call.
 */
export async function startServers(entries, limits = {}) {
  const pairs = Object.entries(entries).map(([name, entry]) => [name, [entry].flat()]);
  const settingsOf = ([name, [server, settings]]) => [name, { ...server, workers: 1, lazy: true, ...settings }];
  const config = { mcpServers: Object.fromEntries(pairs.map(settingsOf)) };
  const gateway = await startGateway({ config, flags: limitFlags(limits) });
  const handleOf = ([name, [server]]) => [
    name,
    {
      server,
      client: (era = "modern", options = {}) => gateway.client(era, { server: name, ...options }),
      logged: (pattern) => gateway.log.waitFor({ server: name, ...pattern }),
      /** Resolves with the log line of the `count`th worker to become ready. */
      ready: async (count = 1) => (await gateway.log.waitForCount(count, { server: name, msg: "worker ready" })).at(-1),
    },
  ];
  return { gateway, ...Object.fromEntries(pairs.map(handleOf)) };
}

export async function expectEcho(client, options) {
  const text = "çğ 世界 🙂 \u2028";
  const reply = await client.call("echo", { text }, options);
  expect(reply.value).toEqual({ text });
  return reply;
}

/** `words` must be in the message. Only a refusal that says "nothing ran" has Retry-After. */
export function expectError(reply, status, reason, words = "") {
  expect({ status: reply.status, reason: reply.error?.data?.reason }).toEqual({ status, reason });
  expect(reply.error.message).toContain(words);
  expect(Number(reply.headers["retry-after"]) >= 1).toBe(status === 429 || status === 503);
}

/** For a state that no event announces, such as a back-off that has run out. */
export const eventually = (check) => expect.poll(check, { timeout: 30_000, interval: 25 });
