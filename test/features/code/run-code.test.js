import { beforeAll, expect, test } from "vitest";
import { reload, startAudited, verdict } from "../../core/security/setup.js";
import {
  ALL_QUESTIONS,
  ERAS,
  fixture,
  onCleanUp,
  runGatehouse,
  schemaProblems,
  startGateway,
} from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";

const run = (client, code) => client.call("run_code", { code });
const textOf = ({ result }) => result.content[0].text;
const caught = (call) => `try { await ${call}; } catch (error) { return error.message; }`;

let [gateway, server, client] = [];
beforeAll(async () => {
  server = fixture("legacy");
  const policy = [{ tools: ["*"] }, { effect: "deny", tools: ["pid"] }, { effect: "ask", tools: ["counter"] }];
  const mcpServers = { old: server, new: { ...fixture("modern"), maxResult: "1kB", detachAfter: "1ms" } };
  const limits = { approvalWait: "0", scriptsPerPrincipal: 2, scripts: 3 };
  gateway = await startAudited({ config: { mcpServers, policy, limits, codeTool: true, isolation: "principal" } });
  client = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
});

test("only /mcp lists run_code, which is destructive and briefly described", async () => {
  const find = async (options) =>
    (await (await gateway.client("modern", options)).list("tools")).find(({ name }) => name === "run_code");
  const { description, annotations } = await find({});
  expect([description.split(/\s+/).length < 300, annotations.destructiveHint]).toEqual([true, true]);
  expect(await find({ server: "old" })).toBeUndefined();
});

test.each(ERAS)("a %s client gets the value and the log, and the script gets whole results", async (era) => {
  const reply = await run(
    await gateway.client(era),
    `const [big, failed] = await Promise.all([call("new__big", { bytes: 2e6 }), call("old__raw", { json: '{"content":[],"isError":true}' })]);
     console.log("got", { two: 2 });
     return [big.content[0].text.length, failed.isError, "gül 🙂"];`,
  );
  expect(reply.result.content.map(({ text }) => text)).toEqual(['[2000000,true,"gül 🙂"]', 'got {"two":2}']);
  expect(await schemaProblems(era, "tools/call", reply.result)).toEqual([]);
});

test.each([
  ['call("old__pid")', /policy/],
  ['call("old__counter")', /approval/],
  ['call("old__ask")', /asks/],
  ['call("new__ask")', /asks/],
  ['call("old__fail", { code: -1, message: "out of flour" })', /out of flour/],
  ['call("run_code", { code: "" })', /No server here/],
  ['call("old__echo", [])', /an object/],
  ['call("old__echo", { toJSON: () => 1 })', /an object/],
  ['import("node:fs")', /module/],
])("%s throws", async (call, words) => {
  expect(JSON.parse(textOf(await run(client, caught(call))))).toMatch(words);
});

test("a failure gives its line and the calls that were made, and each call is audited as its principal's", async () => {
  const reply = await run(client, 'await call("old__echo", { text: "a" });\n\nawait call("old__pid");');
  expect(reply.result.isError).toBe(true);
  expect(textOf(reply)).toMatch(/line 3: .*policy.*1\. old__echo: ok\n2\. old__pid: refused/s);
  const requestId = `${reply.headers["x-request-id"]}.2`;
  expect(await gateway.audit.waitFor({ requestId })).toMatchObject({ subject: "alice", name: "pid", decision: "deny" });
});

test.each([
  ["\nreturn 1 +* 2;", /line 2: SyntaxError/],
  ["const again = () => again() + 1; again();", /stack/],
  ["await new Promise(() => {});", /nothing will settle/],
  ["const a = {}; a.a = a; return a;", /circular/],
  ["const all = []; for (;;) all.push(new Uint8Array(1e6));", /64 MB/],
  ["const all = []; for (;;) try { all.push({ at: all.length }); } catch {}", /64 MB/],
  ['for (;;) try { call("nobody__x").catch(() => {}); } catch {}', /200 calls/],
])("the script %j is stopped with a clear error, and the next one runs", async (code, words) => {
  const reply = await run(client, code);
  expect([reply.result.isError, textOf(reply)]).toEqual([true, expect.stringMatching(words)]);
  expect(textOf(await run(client, "return 1;"))).toBe("1");
});

test("a script keeps nothing for the next, its log is bounded, and calls that it never awaited are finished", async () => {
  const code =
    'globalThis.left = 1; call("old__echo", { text: "unawaited" }); for (let n = 0; n < 1e4; n++) console.log("x".repeat(99));';
  const reply = await run(client, code);
  expect(reply.result.content[1].text.length).toBeLessThan(70_000);
  expect(await gateway.audit.waitFor({ requestId: `${reply.headers["x-request-id"]}.1` })).toMatchObject({
    outcome: "ok",
  });
  expect(textOf(await run(client, "return [typeof left, typeof process, typeof fetch];"))).not.toMatch(
    /number|object|function/,
  );
});

test("a loop over slow built-ins is stopped after 5 s, while others are served", async () => {
  const looping = run(client, 'const text = "a".repeat(2e7); for (;;) text.indexOf("ab".repeat(9));');
  expect(textOf(await run(await gateway.client("modern", { subject: "bob" }), "return 2;"))).toBe("2");
  expect(textOf(await looping)).toMatch(/5 s of CPU/);
});

test("scripts at once are bounded for each principal and in all, and hanging up cancels their calls", async () => {
  const [carl, dora] = await Promise.all(["carl", "dora"].map((subject) => gateway.client("modern", { subject })));
  const code = 'await call("old__hold", { gate: "bound" }).catch(() => {}); await call("old__add", { a: 1, b: 2 });';
  const open = [carl, carl, dora].map((each) => each.openCall("run_code", { code }));
  await server.reached("bound", 3);
  expect([verdict(await run(carl, "")), verdict(await run(dora, ""))]).toEqual([
    "429 quota_exceeded",
    "503 overloaded",
  ]);
  for (const each of open) each.hangUp();
  await server.journal.waitForCount(3, { event: "cancelled", params: { name: "hold" } });
  await expect.poll(async () => verdict(await run(carl, ""))).toBe("200");
  expect(server.calls("add")).toEqual([]);
});

test("a call that the owner ends throws in its script, which goes on", async () => {
  const owner = (...args) => runGatehouse(args, { home: gateway.home, secret: gateway.secret });
  const running = run(client, caught('call("old__hold", { gate: "unwanted" })'));
  await server.reached("unwanted");
  const { id } = JSON.parse((await owner("calls", "--json")).stdout).find(({ name }) => name === "hold");
  await owner("calls", "cancel", id);
  expect(textOf(await running)).toContain("owner ended");
});

test("a script makes no more calls once its token has expired", async () => {
  // Clocks may differ by 30 s, so this token has a few seconds left.
  const fleeting = await gateway.client("modern", { ttlMs: -24_000 });
  const running = run(fleeting, `await call("old__hold", { gate: "expiry" }); ${caught('call("old__echo")')}`);
  await expect.poll(async () => (await fleeting.request("server/discover")).status, { timeout: 20_000 }).toBe(401);
  server.open("expiry");
  expect(textOf(await running)).toContain("expired");
});

test("nor does it once an outside issuer's token has expired", async () => {
  const issuer = await startIssuer();
  onCleanUp(() => issuer.stop());
  const own = await startGateway({ config: { mcpServers: { old: server }, codeTool: true, issuer: issuer.url } });
  await (await own.client("modern", { token: await issuer.token({ aud: own.url }) })).call("old__echo");
  const token = await issuer.token({ aud: own.url, exp: Date.now() / 1000 - 26 });
  const fleeting = await own.client("modern", { token });
  const running = run(fleeting, `await call("old__hold", { gate: "outside" }); ${caught('call("old__echo")')}`);
  await expect.poll(async () => (await fleeting.request("server/discover")).status, { timeout: 20_000 }).toBe(401);
  server.open("outside");
  expect(textOf(await running)).toContain("expired");
});

test("an error that a script never caught is told in its log", async () => {
  const code = `["old__pid"].forEach(async (name) => await call(name));
    const late = call("nobody__x");
    await call("old__echo", { text: "a" });
    await late.catch(() => {});
    return "done";`;
  const { content } = (await run(client, code)).result;
  expect(content.map(({ text }) => text)).toEqual(['"done"', expect.stringMatching(/^Not caught: .*policy[^\n]*$/)]);
});

test("the model hears that a server was restarted, from a script and beside a result that is cut", async () => {
  const a = { ...fixture("legacy"), maxResult: "1kB" };
  const own = await (
    await startGateway({ config: { mcpServers: { a }, codeTool: true, isolation: "principal" } })
  ).client();
  for (const ask of [() => run(own, 'await call("a__echo");'), () => own.call("a__big", { bytes: 5000 })]) {
    await own.call("a__echo");
    await own.call("a__crash");
    const { content, _meta } = (await ask()).result;
    expect([content.at(-1).text, _meta["gatehouse/restarted"]]).toEqual([expect.stringContaining("has lost"), true]);
  }
});

test("a slow script is detached, and its handle is held to the present policy for its calls", async () => {
  const a = fixture("legacy");
  const config = { mcpServers: { a }, detachAfter: "300ms", codeTool: true, policy: [{ tools: ["*"] }] };
  const slow = await startGateway({ config: { ...config, limits: { callsPerPrincipal: 1 } } });
  const own = await slow.client();
  const { result } = await run(own, 'return (await call("a__echo", { text: "late", holdUntil: "end" })).content;');
  const handle = result._meta["gatehouse/handle"];
  a.open("end");
  await expect.poll(async () => textOf(await own.call("get_result", { handle })), { timeout: 20_000 }).toMatch(/"late/);
  await reload(slow, { ...config, policy: [{ tools: ["add"] }] });
  expect(verdict(await own.call("get_result", { handle }))).toBe("403 policy_denied");
});
