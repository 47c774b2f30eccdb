import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, startGateway, tempDir, writeConfig } from "../../support/index.js";
import { verdict } from "./setup.js";

const KEY = 'the-"api"-key/of-this-server';
let gateway;
let server;
let client;
let plain;

beforeAll(async () => {
  const keys = tempDir();
  writeFileSync(join(keys, "alice"), "the-own-secret-of-alice\n");
  plain = { SSH_KEY: join(keys, "alice"), KEYBOARD: "a-long-value-but-no-secret", PIN_SECRET: "seven-7" };
  plain.PAGES = "http://site:8080/@ann http://[::1]:80/@ann file://c:/x/@ann";
  const env = {
    api_key: KEY,
    AWS_SECRET: "/JalrXUtnFEMI/K7MDENG/bPxRfiCY",
    DB_PASSWORD: "postgres",
    LICENCE: `v1 \${file:${writeConfig("the-secret-of-a-file")}}`,
    LOGIN: `\${OUTSIDE_TOKEN}`,
    MINE: `\${file:${keys}/\${caller.subject}}`,
    DATABASE: "postgres://ann:pw@db/notes",
    BY_SOCKET: "postgres://bob:pw@/notes?host=/run/db",
    UNESCAPED: "postgres://cat:p/a#s?s@db/notes",
    ...plain,
  };
  server = fixture();
  const outside = { OUTSIDE_TOKEN: "the-token-from-outside", HTTPS_PROXY: "ann:hunter2@127.0.0.1:1" };
  gateway = await startGateway({
    config: { mcpServers: { a: { ...server, env, isolation: "principal" }, b: fixture() } },
    env: outside,
  });
  client = await gateway.client();
});

test("a server's secrets become markers in its results, and all else stays", async () => {
  const expected = {
    api_key: "[hidden:api_key]",
    AWS_SECRET: "[hidden:AWS_SECRET]",
    DB_PASSWORD: "postgres",
    LICENCE: "v1 [hidden:LICENCE]",
    LOGIN: "[hidden:LOGIN]",
    MINE: "[hidden:MINE]",
    DATABASE: "postgres://ann:[hidden:DATABASE]@db/notes",
    BY_SOCKET: "postgres://bob:[hidden:BY_SOCKET]@/notes?host=/run/db",
    UNESCAPED: "postgres://cat:[hidden:UNESCAPED]@db/notes",
    HTTPS_PROXY: "ann:[hidden:HTTPS_PROXY]@127.0.0.1:1",
    ...plain,
  };
  const reply = await client.call("a__inspect", { env: Object.keys(expected) });
  expect(reply.value.env).toEqual(expected);
  expect(reply.text).not.toContain("of-this-server");
});

test("short ones are masked too in errors and stderr, but not in notifications", async () => {
  const [message, masked] = [`${KEY} postgres`, "[hidden:api_key] [hidden:DB_PASSWORD]"];
  expect((await client.call("a__fail", { code: 1, message })).error.message).toBe(masked);
  const progress = await client.call("a__progress", { steps: 1, message }, { meta: { progressToken: 1 } });
  expect(JSON.stringify(progress.notifications("notifications/progress"))).toContain("[hidden:api_key] postgres");
  await client.call("a__write", { stream: "stderr", text: `${message}\n${"x".repeat(4090)}${KEY}\n` });
  await gateway.log.waitFor({ msg: "stderr", line: masked });
  await gateway.log.waitFor({ msg: "stderr", line: `${"x".repeat(4090)}[hidden:api_key]` });
});

test.each(["[hidden:api_key]", "[hidden:MINE]"])(
  "a call that holds %s is refused by its own server alone",
  async (marker) => {
    const args = { edits: [{ line: `key = ${marker}` }] };
    expect(verdict(await client.call("a__echo", args))).toBe("400 marker_refused");
    expect(verdict(await (await gateway.client("legacy")).call("a__echo", args))).toBe("200 marker_refused");
    expect(server.calls("echo")).toEqual([]);
    expect((await client.call("b__echo", args)).value).toEqual(args);
  },
);

test("a message that no call can carry is logged without its content", async () => {
  await client.call("a__log", { data: "a caller's diary", levels: ["error"], force: true });
  await gateway.log.waitFor({ msg: "a log message that no call can carry" });
  expect(gateway.process.stderr).not.toContain("diary");
});
