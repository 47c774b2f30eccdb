import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ERAS, filesystemServer, runGatehouse, tempDir } from "../../support/index.js";
import { reload, startAudited, verdict } from "./setup.js";

const DENIED = "403 policy_denied";
let config;
let gateway;
let shared;
let own;

beforeAll(async () => {
  const root = realpathSync(tempDir());
  [shared, own] = [join(root, "shared"), join(root, "own")];
  for (const folder of [shared, own]) {
    mkdirSync(folder);
    writeFileSync(join(folder, "a"), "text");
  }
  config = {
    workers: 1,
    mcpServers: { files: filesystemServer(root) },
    policy: [
      { tools: ["*"], hints: { readOnly: true } },
      { tools: ["write_file", "create_directory"], arguments: { path: [`${shared}/*`] } },
      { effect: "ask", tools: ["create_directory"] },
    ],
    audit: { claims: ["scope"], arguments: true },
  };
  gateway = await startAudited({ config });
});

const namesOf = ({ result }) => result.tools.map(({ name }) => name.replace("files__", ""));

test.each(ERAS)("hints and arguments hold for a real server, on both routes, for a %s client", async (era) => {
  const url = gateway.urlOf("files");
  const routes = [
    ["files__", await gateway.client(era)],
    ["", await gateway.client(era, { url, audience: url })],
  ];
  for (const [prefix, client] of routes) {
    const write = async (path) => verdict(await client.call(`${prefix}write_file`, { path, content: "new" }));
    expect([await write(`${shared}/b`), await write(`${own}/b`), await write(`${shared}/../own/b`)]).toEqual([
      "200",
      DENIED,
      DENIED,
    ]);
    expect(verdict(await client.call(`${prefix}read_text_file`, { path: `${own}/a` }))).toBe("200");
    expect(verdict(await client.call(`${prefix}edit_file`, { path: `${shared}/a`, edits: [] }))).toBe(DENIED);
    const names = namesOf(await client.request("tools/list"));
    expect(names).toEqual(expect.arrayContaining(["read_text_file", "write_file", "create_directory"]));
    expect(names).not.toContain("edit_file");
  }
  expect([existsSync(`${shared}/b`), existsSync(`${own}/b`)]).toEqual([true, false]);
});

test("the audit log holds the chosen claims, the trace, and arguments as they came, up to a size", async () => {
  const client = await gateway.client("modern", { scopes: ["read"] });
  const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
  const meta = { traceparent: `00-${traceId}-00f067aa0ba902b7-01` };
  const small = await gateway.entryOf(await client.call("files__edit_file", { path: "café" }, { meta }));
  expect(small).toMatchObject({
    traceId,
    tokenId: expect.any(String),
    claims: { scope: "read" },
    arguments: { path: "café" },
  });
  const large = await gateway.entryOf(await client.call("files__edit_file", { path: "x".repeat(20_000) }));
  expect([large.arguments, large.argumentsStart.length, large.argumentsBytes]).toEqual([undefined, 8192, 20_011]);
});

test("with no policy, a read-only token finds and calls only the tools that declare it", async () => {
  await reload(gateway, { ...config, policy: undefined, disclosure: "search" });
  const flags = ["token", "--subject", "ann", "--read-only", "--port", new URL(gateway.origin).port];
  const { stdout } = await runGatehouse(flags, {
    env: { GATEHOUSE_HOME: gateway.home, GATEHOUSE_SECRET: gateway.secret },
  });
  const [reader, writer] = [await gateway.client("modern", { token: stdout.trim() }), await gateway.client()];
  const found = async (client) =>
    (await client.call("search_tools", { query: "write file" })).text.includes("files__write_file");
  expect([await found(reader), await found(writer)]).toEqual([false, true]);
  const use = async (name) =>
    verdict(await reader.call("call_tool", { name, arguments: { path: `${own}/a`, content: "" } }));
  expect([await use("files__write_file"), await use("files__read_text_file")]).toEqual([DENIED, "200"]);
});
