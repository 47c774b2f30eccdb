import { beforeAll, describe, expect, test } from "vitest";
import { answerTo, ERAS, fixture, retryParams, startReplicas, WITH_TASKS } from "../../support/index.js";
import { ASKING, askOn, replicaOf } from "./questions.js";

describe.each(ERAS)("two replicas of a %s server", (dialect) => {
  let server;
  let a;
  let b;
  beforeAll(async () => {
    server = fixture(dialect);
    [a, b] = await startReplicas(2, { server, flags: ["--workers", "1"] });
  });

  test.each(ERAS)("a %s client is served by either, and a header says by which", async (era) => {
    const client = await a.client(era);
    const replies = [await client.call("echo", { n: 1 }), await client.call("echo", { n: 2 }, { url: b.url })];
    expect(replies.map(({ value }) => value)).toEqual([{ n: 1 }, { n: 2 }]);
    for (const { headers } of replies) expect(headers["gatehouse-served-by"]).toMatch(/^[\w-]+\/[\w-]+$/);
    expect(replicaOf(replies[0])).not.toBe(replicaOf(replies[1]));
  });

  test("each round of a question finds the worker that asked, wherever it lands", async () => {
    const client = await a.client("modern", ASKING);
    const args = { rounds: [["form", "sampling"], ["url"], ["form"]], signed: true, message: "rounds" };
    let reply = await client.call("ask", args);
    const servedBy = reply.headers["gatehouse-served-by"];
    for (const { url } of [b, a, b]) {
      reply = await client.call("ask", args, { url, params: retryParams(reply.result) });
      expect(reply.headers["gatehouse-served-by"]).toBe(servedBy);
    }
    expect(reply.value.answers.map((round) => round.length)).toEqual([2, 1, 1]);
    expect(server.journal.all({ event: "answered", message: "rounds" })).toHaveLength(1);
  });

  test("an answer crosses the hop as the bytes that came", async () => {
    const content = String.raw`{"z":12345678901234567890123,"a":1.50,"é":"\u00e9 😀 \" \\"}`;
    const { retry } = await askOn(a);
    await retry(b, { body: (json) => json.replace('{"answer":"yes"}', () => content) }).finished;
    expect(server.received({ line: (line) => line.includes(content) })).toHaveLength(1);
  });

  test("a large answer and a large result cross the hop", async () => {
    const text = 'é"'.repeat(700_000);
    const { retry } = await askOn(a, {}, { text });
    expect((await retry(b).finished).text.includes(JSON.stringify(text))).toBe(true);
  });

  test("a legacy client's answer reaches its call through the other replica, once", async () => {
    const client = await a.client("legacy", ASKING);
    const call = client.openCall("ask");
    const question = await call.messages.waitFor({ method: "elicitation/create" });
    expect((await client.answer(question, answerTo(question, "first"), { url: b.url })).status).toBe(202);
    expect((await call.finished).text).toContain("first");
    const again = await client.answer(question, answerTo(question, "second"), { url: b.url });
    expect([again.status, again.error.data.reason]).toEqual([400, "answer_unexpected"]);
  });

  test("another principal can finish no question through the other replica", async () => {
    const { retry } = await askOn(a);
    const stolen = await retry(b, { token: await b.token({ subject: "mallory" }) }).finished;
    expect(stolen.error.data.reason).toBe("state_invalid");
    expect((await retry(b).finished).value.answers).toHaveLength(1);
  });

  test.each(ERAS)("the official %s client asks and answers with each request on another replica", async (era) => {
    let turn = 0;
    const alternating = (_url, init) => fetch([a, b][turn++ % 2].url, init);
    const elicit = (question) => answerTo(question, "by turns");
    const client = await a.official(era, { elicit, transportOptions: { fetch: alternating } });
    const result = await client.callTool({ name: "ask", arguments: { rounds: [["form"], ["form"]], signed: true } });
    expect(JSON.stringify(result.structuredContent).match(/by turns/g)).toHaveLength(2);
  });

  if (dialect === "legacy") {
    test("a parked question takes one answer, even when both replicas get it at once", async () => {
      const { retry } = await askOn(a, { message: "race" });
      const replies = await Promise.all([retry(a).finished, retry(b).finished, retry(b).finished]);
      const outcomes = replies.map(({ error }) => error?.data.reason ?? "answered");
      expect(outcomes.sort()).toEqual(["answered", "question_lost", "question_lost"]);
      expect(server.received({ params: { arguments: { message: "race" } } })).toHaveLength(1);
    });
  } else {
    test("tasks with the same id in two workers are polled, answered and cancelled through the hop", async () => {
      const client = await a.client("modern", { capabilities: { ...ASKING.capabilities, ...WITH_TASKS } });
      const onA = (await client.call("task", { asks: "form" })).result.taskId;
      const onB = (await client.call("task", { gate: "never" }, { url: b.url })).result.taskId;
      const poll = async (taskId, { url }) => (await client.request("tasks/get", { taskId }, { url })).result;

      const { status, inputRequests } = await poll(onA, b);
      expect(status).toBe("input_required");
      const inputResponses = { question: answerTo(inputRequests.question, "for the task") };
      await client.request("tasks/update", { taskId: onA, inputResponses }, { url: b.url });
      await client.request("tasks/cancel", { taskId: onB });

      expect(await poll(onA, b)).toMatchObject({ taskId: onA, status: "completed" });
      expect(JSON.stringify(await poll(onA, a))).toContain("for the task");
      expect(await poll(onB, a)).toMatchObject({ taskId: onB, status: "cancelled" });
    });
  }
});
