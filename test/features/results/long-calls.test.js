import { beforeAll, describe, expect, test } from "vitest";
import { reload, startAudited, verdict } from "../../core/security/setup.js";
import {
  ALL_QUESTIONS,
  answerTo,
  ERAS,
  fixture,
  runGatehouse,
  schemaProblems,
  startGateway,
  startReplicas,
  TASKS,
  WITH_TASKS,
} from "../../support/index.js";

const SOON = { detachAfter: "300ms" };
const handleOf = ({ result }) => result?._meta?.["gatehouse/handle"];
const textOf = ({ result }) => result.content.map(({ text }) => text).join("\n");
const owner = ({ home, secret }, ...args) => runGatehouse(args, { home, secret });

/** Asks until `done` holds for the reply. Each request waits in the gateway. */
async function until(ask, done) {
  for (;;) {
    const reply = await ask();
    if (done(reply)) return reply;
  }
}
const collect = (client, handle) =>
  until(
    () => client.callAnswering("get_result", { handle }),
    (reply) => !handleOf(reply),
  );

describe("with detachAfter", () => {
  let [gateway, servers] = [];
  beforeAll(async () => {
    servers = { modern: fixture("modern"), legacy: fixture("legacy") };
    const mcpServers = { modern: { ...servers.modern, timeout: "1s" }, legacy: servers.legacy };
    gateway = await startAudited({ config: { mcpServers, ...SOON, isolation: "principal" } });
  });

  test.each(ERAS)("a %s client collects a call after a dropped wait, as often as it likes", async (era) => {
    const client = await gateway.client(era);
    const first = await client.call("legacy__echo", { text: "built", holdUntil: era });
    const handle = handleOf(first);
    expect(textOf(first)).toContain(handle);
    expect(await schemaProblems(era, "tools/call", first.result)).toEqual([]);
    const dropped = client.openCall("get_result", { handle });
    await servers.legacy.reached(era);
    dropped.hangUp();
    expect(handleOf(await client.call("get_result", { handle }))).toBe(handle);
    expect(gateway.audit.all({ requestId: first.headers["x-request-id"] })).toEqual([]);

    servers.legacy.open(era);
    for (const time of [1, 2]) expect(textOf(await collect(client, handle)), `time ${time}`).toContain("built");
    expect(await gateway.entryOf(first)).toMatchObject({ server: "legacy", name: "echo", outcome: "ok" });
    expect(servers.legacy.journal.all({ event: "cancelled" })).toEqual([]);
  });

  test("a detached call outlasts the server's timeout, and shows progress that its client never asked for", async () => {
    const client = await gateway.client();
    const handle = handleOf(
      await client.call("modern__progress", { steps: 1, message: "linking", holdUntil: "quiet" }),
    );
    const began = performance.now();
    const waiting = await until(
      () => client.call("get_result", { handle }),
      (reply) => !handleOf(reply) || (performance.now() - began > 1500 && textOf(reply).includes("linking")),
    );
    expect(handleOf(waiting)).toBe(handle);
    servers.modern.open("quiet");
    expect((await collect(client, handle)).result.isError).toBeUndefined();
  });

  test("hanging up before there is a handle cancels the call", async () => {
    const server = fixture("legacy");
    const patient = await startGateway({ server, flags: ["--detach-after", "1m"] });
    const call = (await patient.client()).openCall("hold");
    await server.reached("hold");
    call.hangUp();
    await server.journal.waitFor({ event: "cancelled" });
  });

  test.each(ERAS.flatMap((era) => ERAS.map((server) => [era, server])))(
    "a %s client gets a %s server's questions on the call that collects",
    async (era, server) => {
      const client = await gateway.client(era, { capabilities: ALL_QUESTIONS });
      const gate = `ask ${era}`;
      const handle = handleOf(await client.call(`${server}__ask`, { rounds: [["form"], ["sampling"]], waitFor: gate }));
      servers[server].open(gate);
      expect(textOf(await collect(client, handle))).toMatch(/yes.*yes/s);
    },
  );

  test("a question that is open when the call is detached is put again", async () => {
    const client = await gateway.client("legacy", { capabilities: ALL_QUESTIONS });
    const first = await until(
      () => client.call("legacy__ask", { rounds: [["form"]] }),
      ({ messages }) => messages.all({ method: "elicitation/create" }).length > 0,
    );
    expect(textOf(await collect(client, handleOf(first)))).toContain("yes");
  });

  test("a client that declares tasks gets one, and answers its question with tasks/update", async () => {
    const client = await gateway.client("modern", { capabilities: { ...ALL_QUESTIONS, ...WITH_TASKS } });
    const discovery = await client.request("server/discover");
    expect(discovery.result.capabilities.extensions).toHaveProperty([TASKS]);
    const { result: task } = await client.call("legacy__ask", { rounds: [["form"]], waitFor: "task" });
    expect(task).toMatchObject({ resultType: "task", status: "working" });
    const { taskId } = task;
    const next = (status) =>
      until(
        () => client.request("tasks/get", { taskId }),
        ({ result }) => result.status !== status,
      );
    servers.legacy.open("task");
    const [[key, question]] = Object.entries((await next("working")).result.inputRequests);
    await client.request("tasks/update", { taskId, inputResponses: { [key]: answerTo(question) } });
    expect(textOf((await next("working")).result)).toContain("yes");

    const stranger = await gateway.client("modern", { subject: "eve", capabilities: WITH_TASKS });
    expect(verdict(await stranger.request("tasks/get", { taskId }))).toBe("200 task_lost");
  });

  test("the owner sees what runs, and ends it", async () => {
    const client = await gateway.client("modern", { subject: "carl" });
    const first = await client.call("legacy__hold", { gate: "unwanted" });
    await servers.legacy.reached("unwanted");
    const rows = JSON.parse((await owner(gateway, "calls", "--json")).stdout).filter((row) => row.subject === "carl");
    expect(rows).toMatchObject([{ server: "legacy", name: "hold", detached: true }]);
    expect((await owner(gateway, "calls", "cancel", rows[0].id)).code).toBe(0);
    await servers.legacy.journal.waitFor({ event: "cancelled", params: { arguments: { gate: "unwanted" } } });
    expect(textOf(await collect(client, handleOf(first)))).toContain("owner ended");
    await gateway.audit.waitFor({ event: "cancel", requestId: rows[0].id, by: "socket" });
    expect((await owner(gateway, "calls", "cancel", rows[0].id)).stderr).toContain("no call");
  });

  test("revocation ends the call and its handle, for a later token too", async () => {
    const client = await gateway.client("modern", { subject: "dora" });
    const first = await client.call("modern__hold", { gate: "revoked" });
    await servers.modern.reached("revoked");
    await owner(gateway, "revoke", "--subject", "dora");
    expect(await gateway.entryOf(first)).toMatchObject({ reason: "token_revoked" });
    const token = (await owner(gateway, "token", "--subject", "dora", "--port", String(gateway.port))).stdout.trim();
    const again = await gateway.client("modern", { token });
    expect(textOf(await again.call("get_result", { handle: handleOf(first) }))).toContain("expired");
  });
});

test("a handle works for its principal and endpoint, under the present policy, and for resultTtl", async () => {
  const server = fixture("legacy");
  const config = { mcpServers: { a: server }, ...SOON, policy: [{ tools: ["*"] }], limits: { callsPerPrincipal: 1 } };
  const gateway = await startGateway({ config });
  const client = await gateway.client();
  const handle = handleOf(await client.call("a__echo", { text: "secret", holdUntil: "end" }));
  expect(verdict(await client.call("a__echo"))).toBe("429 quota_exceeded");
  server.open("end");
  expect(textOf(await collect(client, handle))).toContain("secret");
  for (const other of [{ subject: "bob" }, { server: "a" }])
    expect(textOf(await (await gateway.client("modern", other)).call("get_result", { handle }))).toContain("not one");

  const deny = { effect: "deny", tools: ["echo"], arguments: { text: ["secret"] } };
  await reload(gateway, { ...config, policy: [...config.policy, deny], limits: { resultTtl: "200ms" } });
  expect(verdict(await client.call("get_result", { handle }))).toBe("403 policy_denied");
  const brief = handleOf(await client.call("a__hold"));
  await client.call("get_result", { handle: brief, cancel: true });
  await expect.poll(async () => textOf(await client.call("get_result", { handle: brief }))).toContain("expired");
});

test("a call that waits for approval is pending, and has no handle", async () => {
  const server = fixture("legacy");
  const gateway = await startGateway({ server, flags: ["--detach-after", "500ms", "--ask", "all"] });
  const client = await gateway.client();
  await client.list("tools");
  const { result } = await client.call("echo", { text: "later" });
  expect(result._meta).toMatchObject({ "gatehouse/reason": "approval_pending" });
  expect([handleOf({ result }), server.calls()]).toEqual([undefined, []]);
});

test("a lone server keeps its own get_result, on whichever page it lists it", async () => {
  const server = fixture("legacy", { tool: ["get_result", "hold"], pageSize: 1 });
  const client = await (await startGateway({ server, flags: ["--detach-after", "300ms"] })).client();
  await client.call("get_result", { handle: "its own" });
  await server.journal.waitFor({ method: "tools/call", params: { name: "get_result" } });
  const names = (await client.list("tools")).map(({ name }) => name);
  expect(names.sort()).toEqual(["gatehouse_get_result", "get_result", "hold"]);
  const first = await client.call("hold");
  expect(textOf(first)).toContain("gatehouse_get_result");
  expect(handleOf(await client.call("gatehouse_get_result", { handle: handleOf(first) }))).toBe(handleOf(first));
});

test("another replica collects a call and carries its question, while the holder lives", async () => {
  const server = fixture("legacy");
  const [holder, other] = await startReplicas(2, { server, flags: ["--detach-after", "300ms"] });
  const options = { capabilities: ALL_QUESTIONS };
  const handle = handleOf(await (await holder.client("modern", options)).call("ask", { waitFor: "go" }));
  const client = await other.client("legacy", options);
  expect(handleOf(await client.call("get_result", { handle }))).toBe(handle);
  server.open("go");
  expect(textOf(await collect(client, handle))).toContain("yes");
  await holder.stop();
  expect(textOf(await client.call("get_result", { handle }))).toContain("expired");
});

test.each(ERAS)(
  "a stopping gateway refuses a %s client's new calls, and lets it collect a detached one",
  async (era) => {
    const server = fixture("modern");
    const gateway = await startGateway({ config: { mcpServers: { a: server }, detachAfter: "300ms" } });
    const client = await gateway.client(era);
    const handle = handleOf(await client.call("a__echo", { text: "built", holdUntil: "built" }));
    // It keeps the gateway from ending between two waits.
    await client.call("a__hold");
    gateway.signal("SIGTERM");
    await until(
      () => client.call("a__echo"),
      (reply) => verdict(reply) === "503 draining",
    );
    expect(verdict(await client.call("get_result", { handle: "result_miscopied" }))).toBe("503 draining");
    expect(handleOf(await client.call("get_result", { handle }))).toBe(handle);
    server.open("built");
    expect(textOf(await collect(client, handle))).toContain("built");
    server.open("hold");
    expect((await gateway.exited).code).toBe(0);
  },
);
