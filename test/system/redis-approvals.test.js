import { expect, test } from "vitest";
import { ADMIN_FLAGS, scrape } from "../support/admin.js";
import { ask, DENIED, decide, fateOf, NO_WAIT, openRequests, PENDING } from "../support/approvals.js";
import { ALL_QUESTIONS, answerTo, fixture, startReplicas } from "../support/index.js";
import { eventually, run, startRedis } from "./programs.js";

const PATIENT = { timeout: 30_000 };

test("any replica shows and decides a request, one call spends it, and nothing runs without Redis", async () => {
  const redis = await startRedis();
  const cli = (...args) => run("redis-cli", ["-h", "127.0.0.1", "-p", redis.port, ...args]);
  const server = fixture("modern");
  const flags = ["--redis-url", redis.url, "--ask", "all", "--workers", "1", ...ADMIN_FLAGS];
  const replicas = await startReplicas(2, { server, flags });
  const [a, b] = replicas;
  const options = { capabilities: ALL_QUESTIONS, token: await a.token() };
  const clients = await Promise.all(replicas.map((each) => each.client("modern", options)));
  const metric = async (replica, name) => (await scrape(replica)).value(name);

  const args = { path: "private-argument" };
  const { id, reply } = await ask(a, () => clients[0].call("echo", args));
  expect(await openRequests(b)).toMatchObject([{ id, name: "echo", arguments: args }]);
  await cli("config", "set", "rdbcompression", "no");
  const { stdout: stored } = await cli("--rdb", "-");
  expect(stored).toContain(`approval-arguments/${id}`);
  expect(stored).not.toContain(args.path);

  const joined = await ask(b, () => clients[1].call("echo", args));
  expect(joined.id).toBe(id);
  await decide(b, id, true);
  await expect.poll(() => openRequests(a), PATIENT).toHaveLength(1);
  await decide(a, (await openRequests(a))[0].id, false);
  expect((await Promise.all([reply, joined.reply])).map(fateOf).sort()).toEqual([DENIED, "ran"]);
  expect(server.calls("echo")).toHaveLength(1);

  const rounds = { rounds: [["form"]] };
  const asking = await ask(a, () => clients[0].call("ask", rounds));
  await decide(b, asking.id, true);
  const { requestState, inputRequests } = (await asking.reply).result;
  const inputResponses = Object.fromEntries(Object.entries(inputRequests).map(([key, each]) => [key, answerTo(each)]));
  const answers = clients.map((client) => client.call("ask", rounds, { params: { requestState, inputResponses } }));
  expect((await Promise.all(answers)).map(fateOf).sort()).toEqual(["ran", "state_invalid"]);

  expect([await metric(a, "redis_up"), await metric(a, "redis_outages_total")]).toEqual([1, 0]);
  await cli("shutdown", "nosave");
  await expect.poll(() => metric(a, "redis_up"), PATIENT).toBe(0);
  expect(await metric(a, "redis_outages_total")).toBe(1);
  expect(fateOf(await clients[0].call("echo", args))).toBe("approval_unavailable");
});

test("an approval is void once Redis has lost writes, and one that failed in a stall can be given again", async () => {
  const redis = await startRedis();
  const cli = (...args) => run("redis-cli", ["-h", "127.0.0.1", "-p", redis.port, ...args]);
  const server = fixture("modern");
  const [gateway] = await startReplicas(1, { server, flags: ["--redis-url", redis.url, "--ask", "all", ...NO_WAIT] });
  const client = await gateway.client();
  const fate = async () => fateOf(await client.call("echo"));
  const { id } = await ask(gateway, fate);

  await cli("client", "pause", "60000", "write");
  await expect(decide(gateway, id, true)).rejects.toThrow();
  await cli("client", "unpause");
  await eventually(() => decide(gateway, id, true));
  await cli("save");
  expect(await fate()).toBe("ran");

  await redis.stop();
  await redis.start();
  await expect.poll(fate, PATIENT).toBe(PENDING);
  expect(server.calls("echo")).toHaveLength(1);
});
