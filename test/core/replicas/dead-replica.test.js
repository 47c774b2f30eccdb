import { beforeAll, describe, expect, test } from "vitest";
import { fixture, startReplicas, WITH_TASKS } from "../../support/index.js";
import { ASKING, askAndHold, askOn, replicaOf } from "./questions.js";

const flags = ["--workers", "1"];

describe("when a replica of a modern server is killed", () => {
  const before = {};
  let server;
  let survivor;
  beforeAll(async () => {
    server = fixture("modern");
    let doomed;
    [doomed, survivor] = await startReplicas(2, { server, flags });
    before.question = await askOn(doomed);
    before.tasks = await doomed.client("modern", { capabilities: WITH_TASKS });
    before.taskId = (await before.tasks.call("task")).result.taskId;
    before.legacy = await doomed.client("legacy", ASKING);
    before.pending = await before.legacy.openCall("ask").messages.waitFor({ method: "elicitation/create" });
    const { retry, held } = await askAndHold(server, doomed, "running");
    before.running = retry(survivor);
    await held();
    await doomed.stop("SIGKILL");
  });

  test("its question is finished by another", async () => {
    const reply = await before.question.retry(survivor).finished;
    expect(reply.value.answers).toHaveLength(1);
    expect(replicaOf(reply)).not.toBe(replicaOf(before.question.asked));
  });

  test("a call that ran there through the hop fails, and does not run again", async () => {
    expect((await before.running.finished).error.data.reason).toBe("replica_failed");
    expect(server.journal.all({ event: "answered", message: "running" })).toHaveLength(1);
  });

  test("its task is lost, and is not mistaken for another worker's task of the same id", async () => {
    const { url } = survivor;
    await before.tasks.call("task", {}, { url });
    const { error } = await before.tasks.request("tasks/get", { taskId: before.taskId }, { url });
    expect(error.data.reason).toBe("task_lost");
    expect(server.received({ method: "tasks/get" })).toEqual([]);
  });

  test("a legacy client's answer is refused, and its session goes on", async () => {
    const { url } = survivor;
    expect((await before.legacy.answer(before.pending, undefined, { url })).error.data.reason).toBe(
      "answer_unexpected",
    );
    expect((await before.legacy.call("echo", { n: 1 }, { url })).value).toEqual({ n: 1 });
  });
});

test("a parked question is lost with its replica, also when a new one has the same address", async () => {
  const server = fixture("legacy");
  const [doomed, survivor] = await startReplicas(2, { server, flags });
  const { retry } = await askOn(doomed);
  await doomed.stop("SIGKILL");
  expect((await retry(survivor).finished).error.data.reason).toBe("question_lost");

  const successor = await doomed.restart();
  await askOn(successor, { message: "the successor's own" });
  for (const gateway of [survivor, successor])
    expect((await retry(gateway).finished).error.data.reason).toBe("question_lost");
  expect(server.calls("ask")).toHaveLength(2);
  expect(server.journal.all({ event: "answered" })).toEqual([]);
  // It would wait for its own question's answer.
  await successor.stop("SIGKILL");
});
