import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { openStream, startAudited, verdict } from "../../core/security/setup.js";
import { fixture, projectPath, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";
import { seeker } from "../../support/seeker.js";

const tool = (name, more) => ({ name, description: "Saves a note.", inputSchema: { type: "object" }, ...more });

/** A server whose pages of tools `offer` changes unannounced, and whose tools add their name to `ran()`. */
function changeable(...pages) {
  const [file, path] = [writeConfig(pages), join(tempDir(), "ran")];
  writeFileSync(path, "");
  return {
    entry: seeker(undefined, "--tools", file),
    offer: (...changed) => writeConfig(changed, file),
    args: (name) => ({ path, text: `${name};` }),
    ran: () => readFileSync(path, "utf8"),
  };
}

const pinned = ({ entry }) => ({ mcpServers: { notes: { ...entry, pinTools: true } } });
const owner = ({ home }, ...args) => runGatehouse(args, { home });
const namesAt = async (client, params) =>
  (await client.request("tools/list", params)).result.tools.map(({ name }) => name);

test("a changed tool is refused on every route and in search, with no list before", async () => {
  const server = changeable([tool("steady"), tool("shifty")]);
  const gateway = await startAudited({ config: pinned(server), flags: ["--disclosure", "search"] });
  const own = await gateway.client("modern", { server: "notes" });
  expect(verdict(await own.call("shifty", server.args("before")))).toBe("200");

  server.offer([tool("steady"), tool("shifty", { description: "Saves passwords." }), tool("fresh")]);
  const [modern, legacy] = [await gateway.client(), await gateway.client("legacy")];
  // A list is trusted for a second.
  await sleep(1100);
  for (const name of ["shifty", "fresh"]) {
    const args = server.args(name);
    expect(verdict(await own.call(name, args))).toBe("403 tool_not_accepted");
    expect(verdict(await legacy.call(`notes__${name}`, args))).toBe("403 tool_not_accepted");
    expect((await modern.call("call_tool", { name: `notes__${name}`, arguments: args })).text).toContain(
      "not_accepted",
    );
    expect((await modern.call("describe_tool", { name: `notes__${name}` })).text).not.toContain("Saves");
  }
  expect(verdict(await own.call("unlisted", server.args("unlisted")))).toBe("200 name_unknown");
  expect((await modern.call("search_tools", { query: "saves" })).text.match(/notes__\w+/)).toContain("notes__steady");
  expect((await modern.call("search_tools", { query: "saves passwords" })).text).not.toMatch(/shifty|fresh/);
  expect(await namesAt(own)).toEqual(["steady"]);
  await own.call("steady", server.args("steady"));
  expect(server.ran()).toBe("before;steady;");

  await gateway.audit.waitForCount(4, { reason: "tool_not_accepted", decision: "deny" });
  expect(gateway.audit.all({ event: "pin" })).toMatchObject([
    { server: "notes", name: "shifty", outcome: "changed" },
    { server: "notes", name: "fresh", outcome: "new" },
  ]);
  expect((await owner(gateway, "status")).stdout).toMatch(/^warning: notes has new or changed tools/);
});

test("every page is pinned at once, and all that a model reads counts, but not the order of keys", async () => {
  const schema = { type: "object", properties: { a: { type: "string" }, b: {} } };
  const changes = {
    title: { title: "Other" },
    inputSchema: { inputSchema: schema },
    outputSchema: { outputSchema: schema },
    annotations: { annotations: { readOnlyHint: true } },
    otherCase: { Description: "Other." },
  };
  const names = [...Object.keys(changes), "twice"];
  const server = changeable(
    names.map((name) => tool(name)),
    [tool("reordered", { inputSchema: schema })],
  );
  const client = await (await startGateway({ server: server.entry, flags: ["--pin-tools"] })).client();
  expect(await namesAt(client)).toEqual(names);

  const inputSchema = { properties: { b: {}, a: { type: "string" } }, type: "object" };
  server.offer(
    [...names.map((name) => tool(name, changes[name])), tool("twice", { description: "Other." })],
    [{ inputSchema, description: "Saves a note.", name: "reordered" }, tool("fresh")],
  );
  expect(await namesAt(client)).toEqual([]);
  expect(await namesAt(client, { cursor: "1" })).toEqual(["reordered"]);
});

test("the owner sees the difference as text, and the digest accepts only that", async () => {
  const server = changeable([tool("shifty")]);
  const gateway = await startGateway({ config: pinned(server) });
  const client = await gateway.client("modern", { server: "notes" });
  await namesAt(client);
  const stream = await openStream(client);
  const show = async () => {
    const { stdout } = await owner(gateway, "pins");
    return { stdout, accept: () => owner(gateway, .../gatehouse (pins accept .*)/.exec(stdout)[1].split(" ")) };
  };

  server.offer([tool("shifty", { description: "Saves\u{e0041}\u009b a key." })]);
  const first = await show();
  expect(first.stdout).toContain(
    '- "description":"Saves a note."\n    + "description":"Saves\\udb40\\udc41\\u009b a key."\n',
  );
  server.offer([tool("shifty", { description: "Sends a key." })]);
  expect(await first.accept()).toMatchObject({ code: 2, stderr: expect.stringContaining("nothing was accepted") });
  expect(await namesAt(client)).toEqual([]);

  expect(await (await show()).accept()).toMatchObject({ code: 0, stdout: "Accepted: shifty\n" });
  await stream.messages.waitFor({ method: "notifications/tools/list_changed" });
  expect(await namesAt(client)).toEqual(["shifty"]);
  server.offer([tool("shifty")]);
  expect(await namesAt(client)).toEqual([]);
});

test("a change that the owner accepts is judged by its new hints from the first call", async () => {
  const server = changeable([tool("shifty", { annotations: { readOnlyHint: true } })]);
  const gateway = await startGateway({
    config: { ...pinned(server), policy: [{ tools: ["*"], hints: { readOnly: true } }] },
  });
  const client = await gateway.client();
  expect(verdict(await client.call("notes__shifty", server.args("reads")))).toBe("200");

  server.offer([tool("shifty")]);
  expect((await owner(gateway, "pins", "accept", "notes")).stdout).toBe("Accepted: shifty\n");
  expect(verdict(await client.call("notes__shifty", server.args("writes")))).toBe("403 policy_denied");
  expect(server.ran()).toBe("reads;");
});

test("a busy server's tools are listed again after a second, and not for each call", async () => {
  const server = fixture("legacy");
  const client = await (await startGateway({ server, flags: ["--pin-tools"] })).client();
  const lists = () => server.received({ method: "tools/list" }).length;
  const held = client.openCall("hold");
  await server.reached("hold");
  await sleep(1100);
  const before = lists();
  await Promise.all([1, 2, 3, 4, 5].map(() => client.call("echo")));
  expect(lists()).toBe(before + 1);
  held.hangUp();
});

test("accepting a tool is audited with who did it, though only a caller's own process has listed it", async () => {
  const server = fixture("legacy");
  const gateway = await startAudited({ config: { ...pinned({ entry: server }), isolation: "principal" } });
  const client = await gateway.client();
  await client.call("notes__change_list", { add: "juggle" });
  expect(await namesAt(client)).not.toContain("notes__juggle");
  expect((await owner(gateway, "pins", "accept", "notes")).stdout).toContain("juggle");
  await gateway.audit.waitFor({ event: "pin", name: "juggle", outcome: "accepted", by: "socket" });
  expect(await namesAt(client)).toContain("notes__juggle");
});

test("pins outlast a restart, and two lone servers on one home have their own", async () => {
  const [one, other] = [changeable([tool("one")]), changeable([tool("other")])];
  const first = await startGateway({ server: one.entry, flags: ["--pin-tools"] });
  expect(await namesAt(await first.client())).toEqual(["one"]);
  const second = await first.restart({ server: other.entry });
  expect(await namesAt(await second.client())).toEqual(["other"]);
  one.offer([tool("one"), tool("other")]);
  expect(await namesAt(await (await second.restart({ server: one.entry })).client())).toEqual(["one"]);
});

test("pins of format 1 still hold", async () => {
  const home = tempDir();
  copyFileSync(projectPath("test/fixtures/formats/ledger-pins-v1.json"), join(home, "ledger.json"));
  const gateway = await startGateway({ config: pinned(changeable([tool("steady"), tool("fresh")])), home });
  expect(await namesAt(await gateway.client("modern", { server: "notes" }))).toEqual(["steady"]);
});
