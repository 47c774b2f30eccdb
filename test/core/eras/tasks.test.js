import { expect, test } from "vitest";
import { ALL_QUESTIONS, answerTo, schemaProblems, WITH_TASKS } from "../../support/index.js";
import { sharedGateway } from "./pairings.js";

const shared = sharedGateway({
  jobs: ["modern", { workers: 2 }],
  fragile: ["modern", { workers: 1 }],
  old: ["legacy"],
});
const capabilities = { ...ALL_QUESTIONS, ...WITH_TASKS };
const tasker = (server = "jobs", options = {}) => shared.client("modern", server, { capabilities, ...options });
const start = async (client, args) => (await client.call("task", args)).result.taskId;
const poll = (client, taskId, options) => client.request("tasks/get", { taskId }, options);

test("each poll finds the worker that holds the task, and shows the sealed id", async () => {
  const client = await tasker();
  const pids = new Set();
  while (pids.size < 2) {
    const created = await client.call("task");
    const { taskId } = created.result;
    expect(await schemaProblems("modern", "tools/call", created.result)).toEqual([]);
    expect(taskId).not.toMatch(/task-\d/);
    const { pid } = shared.servers.jobs.calls("task").at(-1);
    for (const { result } of [await poll(client, taskId), await poll(client, taskId)]) {
      expect(result).toMatchObject({ taskId, status: "completed", result: { structuredContent: { pid } } });
      expect(await schemaProblems("modern", "tasks/get", result)).toEqual([]);
    }
    pids.add(pid);
  }
});

test("a task's question is answered with tasks/update", async () => {
  const client = await tasker();
  const taskId = await start(client, { asks: "form" });
  const answer = answerTo((await poll(client, taskId)).result.inputRequests.question);
  await client.request("tasks/update", { taskId, inputResponses: { question: answer } });
  expect((await poll(client, taskId)).result.result.structuredContent.answer).toEqual(answer);
});

test("only its principal can see or cancel a task, on its own route and by its sealed id", async () => {
  const alice = await tasker();
  const taskId = await start(alice, { gate: "never" });
  for (const [client, id] of [
    [await tasker("jobs", { subject: "bob" }), taskId],
    [await tasker("fragile"), taskId],
    [alice, "task-1"],
  ]) {
    for (const method of ["tasks/get", "tasks/update", "tasks/cancel"]) {
      const { error } = await client.request(method, { taskId: id, inputResponses: {} });
      expect(error).toMatchObject({ code: -32602, data: { reason: "task_lost" } });
    }
  }
  expect((await poll(alice, taskId)).result.status).toBe("working");
  await alice.request("tasks/cancel", { taskId });
  expect((await poll(alice, taskId)).result.status).toBe("cancelled");
});

test("a task that died with its worker is lost, though the next worker gives its id to somebody else", async () => {
  const alice = await tasker("fragile");
  const taskId = await start(alice);
  await alice.call("crash");
  await start(await tasker("fragile", { subject: "bob" }));
  expect((await poll(alice, taskId)).error.data.reason).toBe("task_lost");
  expect(shared.servers.fragile.received({ method: "tasks/get" })).toEqual([]);
});

test("a poll needs the extension, and its id in Mcp-Name", async () => {
  const client = await tasker();
  const taskId = await start(client);
  expect((await poll(await tasker("jobs", { capabilities: {} }), taskId)).error.code).toBe(-32021);
  expect((await poll(client, taskId, { headers: { "Mcp-Name": null } })).error.code).toBe(-32020);
});

test("a legacy client gets no task, whatever it declares", async () => {
  const client = await shared.client("legacy", "jobs", { capabilities: { ...WITH_TASKS, tasks: {} } });
  expect((await client.call("task")).error.code).toBe(-32021);
  expect((await client.request("tasks/get", { taskId: "task-1" })).error.code).toBe(-32601);
});

test("a legacy server is never asked for a task of its own era", async () => {
  const client = await shared.client("legacy", "old");
  const { line } = (await client.call("inspect", {}, { params: { task: { ttl: 1000 } } })).value;
  expect(JSON.parse(line).params).toEqual({ name: "inspect", arguments: {} });
});
