import { describe, expect, test } from "vitest";
import { ALL_QUESTIONS, ERAS, META } from "../../support/index.js";
import { isQuestion, pairings, sharedGateway, untilAsked, writing } from "./pairings.js";

describe("with one second to answer", () => {
  const alone = { isolation: "principal", workers: 1 };
  const shared = sharedGateway(
    { modern: ["modern", alone], legacy: ["legacy", alone] },
    { limits: { questionTimeout: "1s" } },
  );
  const asker = (era, dialect, subject) => shared.client(era, dialect, { capabilities: ALL_QUESTIONS, subject });

  test.each(ERAS)("a question that a %s client abandons expires, and its call is cancelled", async (era) => {
    const { exchange, answer } = await untilAsked(await asker(era, "legacy", "leaver"), "ask", { message: era });
    const cancelled = { event: "cancelled", params: { arguments: { message: era } } };
    await shared.servers.legacy.journal.waitFor(cancelled);
    const { error } = await (era === "legacy" ? exchange.finished : answer());
    expect(error.data.reason).toBe(era === "legacy" ? "question_expired" : "state_invalid");
  });

  test("a modern server's question is withdrawn from a legacy client that does not answer", async () => {
    const client = await asker("legacy", "modern");
    const { exchange, question } = await untilAsked(client, "ask");
    expect((await exchange.finished).error.data.reason).toBe("question_expired");
    expect(exchange.notifications("notifications/cancelled")).toMatchObject([{ requestId: question.id }]);
    expect((await client.answer(question)).status).toBe(400);
  });
});

describe("without --allow-roots", () => {
  const shared = sharedGateway({
    modern: ["modern", { workers: 1 }],
    legacy: ["legacy"],
    hasty: ["legacy", { isolation: "shared", timeout: "1s" }],
  });

  test.each(pairings())("a %s client's roots are hidden from a %s server", async (era, dialect) => {
    const client = await shared.client(era, dialect, { capabilities: ALL_QUESTIONS });
    const { meta, client: greeting } = (await client.call("inspect")).value;
    expect(Object.keys(greeting?.capabilities ?? meta[META.capabilities])).toEqual(["elicitation", "sampling"]);

    const reply = await client.call("ask", { rounds: [["roots"]] });
    expect(reply.messages.all(isQuestion)).toEqual([]);
    if (dialect === "modern") expect(reply.error.code).toBe(-32021);
    else expect(reply.value.answers).toMatchObject([[{ error: { code: -32601 } }]]);
  });

  test("the server's timeout spares a call that waits for a person, but no call that comes after the question", async () => {
    const alice = await shared.client("modern", "hasty", { capabilities: ALL_QUESTIONS });
    const { answer } = await untilAsked(alice, "ask");
    const bob = await shared.client("modern", "hasty", { subject: "bob" });
    const later = await Promise.all([alice.call("hold"), bob.call("hold")]);
    expect(later.map(({ error }) => error.data.reason)).toEqual(["timeout", "timeout"]);
    expect((await answer({ action: "decline" })).value.answers).toEqual([[{ action: "decline" }]]);
  });

  test("a server may use the id of a question again as soon as it has withdrawn it", async () => {
    const client = await shared.client("modern", "legacy", { capabilities: ALL_QUESTIONS });
    const asking = (message) => ({ id: "q", method: "elicitation/create", params: { message } });
    const withdrawal = { method: "notifications/cancelled", params: { requestId: "q" } };
    const args = { ...writing(asking("first"), withdrawal, asking("second")), silent: true };
    expect((await untilAsked(client, "write", args)).question.params.message).toBe("second");
  });
});
