import { describe, expect, test } from "vitest";
import { ALL_QUESTIONS, answerTo, DIALECTS, ERAS, retryParams, schemaProblems } from "../../support/index.js";
import { isQuestion, pairings, sharedGateway, untilAsked, writing } from "./pairings.js";

const settingsOf = (dialect) => (dialect === "legacy" ? { isolation: "principal" } : { workers: 2 });
const shared = sharedGateway(Object.fromEntries(DIALECTS.map((dialect) => [dialect, [dialect, settingsOf(dialect)]])), {
  flags: ["--allow-roots"],
});
const asker = (era, dialect, options) => shared.client(era, dialect, { capabilities: ALL_QUESTIONS, ...options });

const ANSWERS = {
  form: answerTo({ params: {} }),
  url: answerTo({ params: { mode: "url" } }),
  sampling: answerTo({ method: "sampling/createMessage" }),
  roots: answerTo({ method: "roots/list" }),
};
const form = (id) => ({
  id,
  method: "elicitation/create",
  params: { message: id, requestedSchema: { type: "object", properties: {} } },
});

describe.each(pairings(DIALECTS))("a %s client of a %s server", (era, dialect) => {
  // NEXUS's page says nothing of questions, but its model can ask, and must be treated as a modern server is.
  test("answers every kind of question, several at once and over several rounds", async () => {
    const rounds = [["form", "sampling", "url"], ["roots"], ["form"]];
    const reply = await (await asker(era, dialect)).callAnswering("ask", { rounds, message: era });
    expect(reply.value.answers).toEqual(rounds.map((kinds) => kinds.map((kind) => ANSWERS[kind])));
    const runs = shared.servers[dialect].calls("ask").filter(({ params }) => params.arguments.message === era);
    expect(runs).toHaveLength(dialect === "legacy" ? 1 : 4);
  });
});

describe.each(pairings())("a %s client of a %s server", (era, dialect) => {
  test("is asked to visit a page in its own era's form", async () => {
    const { exchange, question, answer } = await untilAsked(await asker(era, dialect), "ask", { rounds: [["url"]] });
    expect(question.params).toMatchObject({ mode: "url", url: "https://consent.example/start" });
    expect("elicitationId" in question.params).toBe(era === "legacy");
    if (era === "modern") expect(await schemaProblems(era, "tools/call", exchange.result)).toEqual([]);
    expect((await answer({ action: "decline" })).value.answers).toEqual([[{ action: "decline" }]]);
  });

  test.each([
    ["prompts/get", { name: "ask" }],
    ["resources/read", { uri: "fixture://ask" }],
  ])("can be asked during %s", async (method, params) => {
    const client = await asker(era, dialect);
    let reply = client.open(method, params);
    if (era === "legacy") await client.answer(await reply.messages.waitFor(isQuestion));
    else reply = client.open(method, { ...params, ...retryParams((await reply.finished).result) });
    const { result } = await reply.finished;
    expect(JSON.parse((result.contents?.[0] ?? result.messages[0].content).text)).toEqual([[ANSWERS.form]]);
  });

  test.each([
    ["form", { sampling: {} }, { elicitation: { form: {} } }],
    ["form", { elicitation: { url: {} } }, { elicitation: { form: {} } }],
    ["url", { elicitation: {} }, { elicitation: { url: {} } }],
    ["sampling", { elicitation: {} }, { sampling: {} }],
  ])("is not asked a %s question when it declares %j", async (kind, capabilities, requiredCapabilities) => {
    const reply = await (await asker(era, dialect, { capabilities })).call("ask", { rounds: [[kind]] });
    expect(reply.status).toBe(era === "modern" ? 400 : 200);
    expect(reply.messages.all()).toMatchObject([{ error: { code: -32021, data: { requiredCapabilities } } }]);
  });

  test("cannot have its question answered by another principal", async () => {
    const { exchange, question, answer } = await untilAsked(await asker(era, dialect), "ask");
    const bob = await asker(era, dialect, { subject: "bob" });
    const stolen = await (era === "legacy"
      ? bob.answer(question, { action: "decline" })
      : bob.call("ask", {}, { params: retryParams(exchange.result, () => ({ action: "decline" })) }));
    expect(stolen.status).toBe(400);
    expect((await answer()).value.answers).toEqual([[ANSWERS.form]]);
  });
});

describe("a legacy server's parked call", () => {
  test("puts questions that come together into one round, and asks again for those left unanswered", async () => {
    const client = await asker("modern", "legacy", { subject: "together" });
    const args = { ...writing(form("one"), form("two")), holdUntil: "together" };
    const first = (await client.call("write", args)).result;
    const [[key, one], [, two]] = Object.entries(first.inputRequests);
    expect([one.params.message, two.params.message]).toEqual(["one", "two"]);

    const params = { requestState: first.requestState, inputResponses: { [key]: ANSWERS.form, unasked: {} } };
    const second = (await client.call("write", args, { params })).result;
    expect(Object.values(second.inputRequests)).toEqual([two]);
    expect(await shared.servers.legacy.journal.waitFor({ id: "one" })).toMatchObject({ result: ANSWERS.form });
  });

  test("takes a retry once, and only with the same arguments", async () => {
    const client = await asker("modern", "legacy");
    const { exchange, answer } = await untilAsked(client, "ask", { message: "once" });
    const changed = await client.call("ask", { message: "other" }, { params: retryParams(exchange.result) });
    expect(changed.error.data.reason).toBe("state_invalid");
    expect((await answer()).value.answers).toEqual([[ANSWERS.form]]);
    expect((await answer()).error.data.reason).toBe("question_lost");
    expect(shared.servers.legacy.journal.all({ event: "answered", message: "once" })).toHaveLength(1);
  });

  test("fails clearly after its worker has died, and does not run again", async () => {
    const client = await asker("modern", "legacy", { subject: "unlucky" });
    const { answer } = await untilAsked(client, "ask", { message: "doomed" });
    await client.call("crash");
    expect((await answer()).error.data.reason).toBe("question_lost");
    expect(shared.servers.legacy.received({ params: { arguments: { message: "doomed" } } })).toHaveLength(1);
  });

  test("is not handed the question of a later call, whose client may lack the capability", async () => {
    await untilAsked(await asker("modern", "legacy", { subject: "forgetful" }), "ask");
    const plain = await asker("modern", "legacy", { subject: "forgetful", capabilities: {} });
    expect((await plain.call("ask")).error.code).toBe(-32021);
  });

  test("is not handed the questions of an earlier call", async () => {
    const client = await asker("modern", "legacy", { subject: "distracted" });
    const earlier = client.callAnswering("ask", { rounds: [["form", "sampling"]], waitFor: "earlier" });
    await shared.servers.legacy.reached("earlier");
    await untilAsked(client, "ask");
    shared.servers.legacy.open("earlier");
    expect((await earlier).value.answers).toEqual([[ANSWERS.form, ANSWERS.sampling]]);
  });
});

test.each(ERAS)(
  "a legacy server's own request for roots does not end the call of a %s client with none",
  async (era) => {
    const client = await asker(era, "legacy", { subject: "rootless", capabilities: {} });
    const id = `roots-${era}`;
    expect((await client.call("write", writing({ id, method: "roots/list" }))).value).toHaveProperty("pid");
    expect((await shared.servers.legacy.journal.waitFor({ id })).error.code).toBe(-32021);
  },
);

test("a call that fails for want of roots ends with the missing capability", async () => {
  const client = await asker("modern", "legacy", { subject: "rootless", capabilities: {} });
  const failing = client.openCall("fail", { waitFor: "no-roots" });
  await shared.servers.legacy.reached("no-roots");
  await client.call("write", writing({ id: "needed", method: "roots/list" }));
  shared.servers.legacy.open("no-roots");
  expect((await failing.finished).error).toMatchObject({ code: -32021, data: { requiredCapabilities: { roots: {} } } });
});

test("a legacy client is told when a legacy server withdraws a question or a visit is complete", async () => {
  const client = await asker("legacy", "legacy", { subject: "told" });
  const params = { mode: "url", message: "Go", url: "https://consent.example", elicitationId: "e1" };
  const visit = { id: "visit", method: "elicitation/create", params };
  const { exchange, question } = await untilAsked(client, "write", { ...writing(visit), holdUntil: "told" });
  const complete = { method: "notifications/elicitation/complete", params: { elicitationId: "e1" } };
  await client.call("write", writing(complete, { method: "notifications/cancelled", params: { requestId: "visit" } }));
  await exchange.messages.waitFor(complete);
  await exchange.messages.waitFor({ method: "notifications/cancelled", params: { requestId: question.id } });
  expect((await client.answer(question)).error.data.reason).toBe("answer_unexpected");
});

test("a legacy client's error goes to a legacy server, and ends the call of a modern one", async () => {
  const error = { code: -1, message: "The user said no" };
  const refusing = async (dialect) => {
    const client = await asker("legacy", dialect);
    const { exchange, question } = await untilAsked(client, "ask");
    await client.post({ id: question.id, error }).finished;
    return exchange.finished;
  };
  expect((await refusing("legacy")).value.answers).toEqual([[{ error }]]);
  expect((await refusing("modern")).error.data.reason).toBe("question_failed");
});

test.each(ERAS)("a %s client's answers go to the modern worker that signed the state", async (era) => {
  const rounds = [["form"], ["form"], ["form"]];
  const reply = await (await asker(era, "modern")).callAnswering("ask", { rounds, signed: true });
  expect(reply.value.answers).toHaveLength(3);
});

test("a legacy server's -32042 is an error to a legacy client, and a question to a modern one", async () => {
  const { error } = await (await asker("legacy", "legacy")).call("need_consent");
  expect(error).toMatchObject({ code: -32042, data: { elicitations: [{ elicitationId: "consent-1" }] } });
  const plain = await asker("modern", "legacy", { capabilities: {} });
  expect((await plain.call("need_consent")).error.code).toBe(-32021);

  const { question, answer } = await untilAsked(await asker("modern", "legacy"), "need_consent");
  expect(question.params).toEqual({ mode: "url", url: "https://consent.example/start", message: "Please consent" });
  expect((await answer({ action: "decline" })).error.data.reason).toBe("question_failed");
  shared.servers.legacy.open("consent");
  expect((await answer()).value).toHaveProperty("pid");
});
