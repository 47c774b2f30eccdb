// Clients hold these seals across an upgrade, and old and new replicas read each other's during one.
// The stored ones came from a running gateway, and were sealed again to last a century.
// Add a fixture for a new version; never remake an old one.
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { untilAsked } from "../../core/eras/pairings.js";
import { answerTo } from "../../support/index.js";
import { ARGUMENTS, startSealing, takeSeals } from "./held-seals.js";

const file = JSON.parse(readFileSync(new URL("../../fixtures/formats/held-seals-v1.json", import.meta.url), "utf8"));
const stored = file.seals;
const ANSWER = answerTo({ params: {} });
let sealing;
let fresh;

beforeAll(async () => {
  sealing = await startSealing(file);
  fresh = await takeSeals(sealing, file.publicUrl);
});

/** The stored payload, changed only to point at what lives in this gateway. */
function revived(kind, living) {
  const { purpose, payload, binding } = stored[kind];
  return sealing.sealer(purpose).seal({ ...payload, ...living }, binding, 60_000);
}

const placeOf = ({ payload: { replica, worker } }) => ({ replica, worker });

async function storedSession() {
  const client = await sealing.client("legacy", "modern", { capabilities: {} });
  return Object.assign(client, { sessionId: stored.session.seal });
}

async function retry(server, requestState, key) {
  const params = { requestState, inputResponses: { [key]: ANSWER } };
  return (await sealing.client("modern", server)).call("ask", ARGUMENTS, { params });
}

test.each([
  ["session", ["id"]],
  ["question", ["replica", "key"]],
  ["requestState", ["replica", "worker"]],
  ["parkedState", ["replica", "worker", "state"]],
  ["task", ["replica", "worker"]],
])("a %s is still written as in version 1", (kind, random) => {
  const anyText = Object.fromEntries(random.map((key) => [key, expect.any(String)]));
  expect(fresh[kind].payload).toEqual({ ...stored[kind].payload, ...anyText });
});

test("a version 1 session id keeps its client's name, version and capabilities", async () => {
  const client = await storedSession();
  expect((await client.call("inspect")).value.line).toContain("raw-test-client");
  expect((await client.call("links")).result.content[0].type).toBe("text");
  expect((await client.callAnswering("ask")).value.answers).toEqual([[ANSWER]]);
});

test("a version 1 question id is known to be one, and leads to its question", async () => {
  const client = await storedSession();
  expect((await client.answer({ id: stored.question.seal }, ANSWER)).error.message).toMatch(/replica has gone/);

  const { exchange, question } = await untilAsked(client, "ask");
  const { replica, key } = sealing.sealer("question").open(question.id, stored.question.binding);
  await client.answer({ id: revived("question", { replica, key }) }, ANSWER);
  expect((await exchange.finished).value.answers).toEqual([[ANSWER]]);
});

test("a version 1 requestState of a modern server is finished by a worker of today", async () => {
  expect((await retry("modern", stored.requestState.seal, "form-0")).value.answers).toEqual([[ANSWER]]);
});

test("a version 1 requestState of a parked call runs nothing again, and leads to a call that still waits", async () => {
  expect((await retry("legacy", stored.parkedState.seal, "q1")).error.message).toMatch(/worker that asked .* has gone/);
  const living = revived("parkedState", { ...placeOf(fresh.parkedState), state: fresh.parkedState.payload.state });
  expect((await retry("legacy", living, "q1")).value.answers).toEqual([[ANSWER]]);
});

test("a version 1 task id is known to be one, and leads to its task", async () => {
  const client = await sealing.client("modern", "modern");
  const poll = (taskId) => client.request("tasks/get", { taskId });
  expect((await poll(stored.task.seal)).error.message).toMatch(/worker that held the task has gone/);
  expect((await poll(revived("task", placeOf(fresh.task)))).result.status).toBe("completed");
});
