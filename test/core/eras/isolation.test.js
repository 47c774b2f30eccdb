import { describe, expect, test } from "vitest";
import { ALL_QUESTIONS, ERAS } from "../../support/index.js";
import { follow, logsOf, NOTE, sharedGateway, untilAsked, withLogs, writing } from "./pairings.js";

const perEra = (name, entry) => Object.fromEntries(ERAS.map((era) => [`${name}-${era}`, entry]));
const sharedLegacy = ["legacy", { isolation: "shared" }];

// What a worker has served cannot be undone, so each test has a server of its own.
const shared = sharedGateway({
  ...perEra("late", sharedLegacy),
  ...perEra("logs", ["modern", { workers: 1 }]),
  ...perEra("own", ["legacy", { isolation: "principal" }]),
  listed: sharedLegacy,
  listing: ["legacy", { isolation: "shared" }, { gateOn: "prompts/list" }],
  subscribed: sharedLegacy,
});

async function people(era, name) {
  const client = (subject) => shared.client(era, name, { subject, capabilities: ALL_QUESTIONS });
  return { server: shared.servers[name], alice: await client("alice"), bob: await client("bob") };
}

const REFUSED = [
  [{ error: { data: { reason: "question_unattributed" }, message: expect.stringMatching(/isolation/) } }],
];

describe.each(ERAS)("for %s clients", (era) => {
  test("a question that comes after its call has ended is refused, not put to the caller who came next", async () => {
    const { server, alice, bob } = await people(era, `late-${era}`);
    await alice.call("ask", { message: "for Alice", later: "late" });
    const bobs = bob.openCall("hold", { gate: "bob" });
    await server.reached("bob");
    server.open("late");
    expect((await server.journal.waitFor({ event: "answered" })).answers).toMatchObject(REFUSED);
    server.open("bob");
    expect((await bobs.finished).text).not.toContain("Alice");
    expect(server.starts()).toHaveLength(1);
  });

  test("a modern worker's log messages reach nobody once it has served two principals", async () => {
    const { alice, bob } = await people(era, `logs-${era}`);
    expect(logsOf(await alice.call("log", { data: "first" }, withLogs(alice)))).toEqual(["first"]);
    await bob.call("echo");
    expect(logsOf(await alice.call("log", { data: `second-${era}` }, withLogs(alice)))).toEqual([]);
    await shared.gateway.log.waitFor({ server: `logs-${era}`, msg: "a log message that no call can carry" });
  });

  test("principal isolation keeps memory apart, and lets two people be asked at once", async () => {
    const { alice, bob } = await people(era, `own-${era}`);
    const counts = [];
    for (const client of [alice, alice, bob]) counts.push((await client.call("counter")).value.count);
    expect(counts).toEqual([1, 2, 1]);
    const asked = [await untilAsked(alice, "ask", { message: "A" }), await untilAsked(bob, "ask", { message: "B" })];
    expect(asked.map(({ question }) => question.params.message)).toEqual(["A", "B"]);
    for (const { answer } of asked) expect((await answer()).value.answers[0][0].action).toBe("accept");
  });
});

test("another principal's past lists and discovery do not cost a worker its questions", async () => {
  const { alice, bob } = await people("modern", "listed");
  await bob.request("server/discover");
  await bob.list("tools");
  expect((await alice.callAnswering("ask")).value.answers[0][0].action).toBe("accept");
});

test("another principal's list costs nothing even in flight, if it tells the server nothing of them", async () => {
  const { server, alice, bob } = await people("legacy", "listing");
  const list = bob.open("prompts/list");
  await server.reached("prompts/list");
  expect(logsOf(await alice.call("log"))).toEqual(["a log message"]);
  expect((await alice.callAnswering("ask")).value.answers[0][0].action).toBe("accept");
  server.open("prompts/list");
  expect((await list.finished).messages.all()).toHaveLength(1);
  server.close("prompts/list");
});

test("nothing is delivered while another principal's list with content is in flight, since it may be about that", async () => {
  const { server, alice, bob } = await people("legacy", "listing");
  const earlier = server.received({ method: "prompts/list" }).length;
  const list = bob.open("prompts/list", {}, { meta: { "example.com/user": "Bob" } });
  await server.reached("prompts/list", earlier + 1);
  const message = { method: "notifications/message", params: { level: "info", data: "listing for Bob" } };
  expect(logsOf(await alice.call("write", writing(message)))).toEqual([]);
  expect((await alice.callAnswering("ask")).value.answers).toMatchObject(REFUSED);
  server.open("prompts/list");
  expect(logsOf(await list.finished)).toEqual([]);
  expect(logsOf(await alice.call("log"))).toEqual(["a log message"]);
});

test("a subscription counts as serving its principal", async () => {
  const { alice, bob } = await people("modern", "subscribed");
  await follow(bob, [NOTE]);
  expect((await alice.call("ask")).value.answers).toMatchObject(REFUSED);
});
