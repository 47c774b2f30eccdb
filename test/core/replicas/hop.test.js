import { randomUUID } from "node:crypto";
import { text as readText } from "node:stream/consumers";
import { afterEach, beforeAll, describe, expect, test } from "vitest";
import { sealerOf } from "../../support/forgery.js";
import { fixture, newSecret, sendHttp, startGateway, WITH_TASKS } from "../../support/index.js";
import { askAndHold, askOn, replicaOf } from "./questions.js";
import { forward, onCall, startRelay } from "./relay.js";

let server;
let relay;
let holder;
let sender;

beforeAll(async () => {
  server = fixture("modern");
  relay = await startRelay();
  const shared = { server, secret: newSecret(), publicUrl: "https://gw.test" };
  [holder, sender] = await Promise.all([
    startGateway({ ...shared, flags: ["--workers", "1", "--advertise-url", relay.origin] }),
    startGateway({ ...shared, flags: ["--workers", "1"] }),
  ]);
  relay.target = holder.origin;
});

afterEach(() => {
  relay.intercept = undefined;
});

const finishes = (message) => server.journal.all({ event: "answered", message });
const postHop = (hop, { origin } = holder) => sendHttp(`${origin}/hop`, hop);

describe("a call through the hop", () => {
  test("streams its progress before its result, under the client's own token", async () => {
    const { retry, held } = await askAndHold(server, holder, "streaming");
    const call = retry(sender, { meta: { progressToken: "mine" } });
    await held();
    const { progressToken } = server.calls("ask").at(-1).params._meta;
    const progress = { jsonrpc: "2.0", method: "notifications/progress", params: { progressToken, progress: 1 } };
    await (await holder.client()).call("write", { text: `${JSON.stringify(progress)}\n` });

    await call.messages.waitFor({ params: { progressToken: "mine", progress: 1 } });
    server.open("streaming");
    expect((await call.finished).value.answers).toHaveLength(1);
  });

  test("is cancelled in the worker when its client hangs up", async () => {
    const { retry, held } = await askAndHold(server, holder, "hang-up");
    const call = retry(sender);
    const { pid } = await held();
    call.hangUp();
    const cancelled = await server.journal.waitFor({ event: "cancelled" });
    expect(cancelled).toMatchObject({ pid, params: { arguments: { message: "hang-up" } } });
  });

  test("shows neither the token nor the message on the way", async () => {
    const token = await holder.token();
    const { retry } = await askOn(holder, {}, { text: "confidential" });
    await retry(sender, { token }).finished;
    const { headers, body } = relay.hops.all().at(-1);
    const seen = JSON.stringify(headers) + body + Buffer.from(String(body), "base64url").toString("latin1");
    expect(body.length).toBeGreaterThan(0);
    for (const secret of [token, "confidential", "alice"]) expect(seen).not.toContain(secret);
  });

  const breakages = {
    "its connection breaks": (response) => response.destroy(),
    "something on the way says that the worker has gone": (response) => response.writeHead(410).end(),
    "its result is changed on the way": (response, { headers }, text) =>
      response.writeHead(200, headers).end(text.replace(/.{8}\n$/, "AAAAAAAA\n")),
    "its response ends without a result": (response, { headers }) => response.writeHead(200, headers).end("\n"),
  };
  test.each(Object.keys(breakages))("fails, and is not run again, when %s", async (message) => {
    relay.intercept = onCall(async (response, pass) => {
      const answer = await pass();
      breakages[message](response, answer, await readText(answer));
    });
    const { retry } = await askOn(holder, { message });
    const { status, error } = await retry(sender).finished;
    expect([status, error.data.reason]).toEqual([200, "replica_failed"]);
    expect(error.message).toContain("may have run");
    expect(finishes(message)).toHaveLength(1);
  });

  test("is not sent to a stranger who now has the replica's address", async () => {
    const { asked, retry } = await askOn(holder, { message: "stranger" });
    const before = relay.hops.all().length;
    relay.intercept = (_hop, response) => response.writeHead(204).end();
    const reply = await retry(sender).finished;
    expect(reply.value.answers).toHaveLength(1);
    expect(replicaOf(reply)).not.toBe(replicaOf(asked));
    expect(relay.hops.all().slice(before)).toMatchObject([{ body: { length: 0 } }]);
  });

  test("to a silent replica says to ask again, and then finds its task", async () => {
    const client = await holder.client("modern", { capabilities: WITH_TASKS });
    const { taskId } = (await client.call("task")).result;
    const poll = () => client.request("tasks/get", { taskId }, { url: sender.url });
    relay.intercept = () => {};
    expect((await poll()).error.message).toContain("Nothing ran. Send this request again");
    relay.intercept = undefined;
    expect((await poll()).result.status).toBe("completed");
  });
});

describe("the hop's route", () => {
  const knock = (replica) => ({ step: "knock", replica, nonce: randomUUID() });
  const seal = (ticket, { secret = holder.secret, purpose = "hop", binding = ["ticket"], ttlMs = 30_000 } = {}) =>
    sealerOf({ secret }, purpose).seal(ticket, binding, ttlMs);
  const statusOf = async (ticket) => (await postHop({ headers: { "gatehouse-hop": ticket } })).status;

  test("takes only a fresh ticket that was sealed as one, with this deployment's secret", async () => {
    expect(await statusOf(seal(knock("another")))).toBe(410);
    for (const wrong of [{ secret: newSecret() }, { purpose: "session" }, { binding: ["body"] }, { ttlMs: -1 }])
      expect(await statusOf(seal(knock("another"), wrong)), JSON.stringify(wrong)).toBe(403);
  });

  test("takes nothing that a client holds as a ticket, and logs the refusal", async () => {
    const { asked } = await askOn(holder);
    const { sessionId, token } = await holder.client("legacy");
    const logged = holder.log.next(/hop_refused/);
    for (const held of [asked.result.requestState, sessionId, token, "", null]) expect(await statusOf(held)).toBe(403);
    await logged;
  });

  test("does not run a recorded call again", async () => {
    const { retry } = await askOn(holder, { message: "replayed" });
    await retry(sender).finished;
    const replay = await postHop(relay.hops.all().at(-1));
    expect([replay.status, replay.error.data.reason]).toEqual([403, "hop_refused"]);
    expect(finishes("replayed")).toHaveLength(1);
  });

  test("refuses a fresh ticket with another hop's body, and the sender knows that nothing ran", async () => {
    await (await askOn(holder, { message: "old body" })).retry(sender).finished;
    const { body } = relay.hops.all().at(-1);
    relay.intercept = async (hop, response, pass) => {
      if (hop.body.length > 0) Object.assign(hop, { body, headers: { "gatehouse-hop": hop.headers["gatehouse-hop"] } });
      forward(await pass(), response);
    };
    const { error } = await (await askOn(holder, { message: "new body" })).retry(sender).finished;
    expect(error.data.reason).toBe("hop_refused");
    expect([finishes("old body").length, finishes("new body").length]).toEqual([1, 0]);
  });

  test("does not exist on a gateway that advertises no address", async () => {
    expect((await postHop({ headers: { "gatehouse-hop": seal(knock("any")) } }, sender)).status).toBe(404);
  });
});
