// Three replicas behind real nginx, on deploy/nginx.conf, under load while they stop and start.
import { expect, test } from "vitest";
import { readyzTurns } from "../core/replicas/readiness.js";
import { Feed, fixture, freePort, isAlive, modernClient, runGatehouse, startReplicas } from "../support/index.js";
import { eventually, startNginx, startSentinel } from "./programs.js";
import { connectClients, startTraffic } from "./traffic.js";

const PATIENCE = { timeout: 240_000 };

async function deploy({ dialect, clients, principals, isolation, workers = 1, env }) {
  const server = fixture(dialect);
  const port = await freePort();
  const flags = ["--workers", String(workers), "--isolation", isolation];
  const replicas = await startReplicas(3, { server, publicUrl: `http://127.0.0.1:${port}`, flags, env });
  const nginx = await startNginx({ port, replicaPorts: replicas.map((replica) => replica.port) });
  await Promise.all(replicas.map((replica) => readyzTurns(replica, 200)));
  return {
    server,
    replicas,
    url: nginx.url,
    clients: await connectClients(replicas[0], nginx.url, clients, principals),
  };
}

const MODERN = { dialect: "modern", clients: 16, isolation: "shared", calls: 10_000 };
// stdio does not say which call a legacy server's question belongs to, so each principal makes one at a time.
const LEGACY = { dialect: "legacy", clients: 4, isolation: "principal", calls: 2000 };

/** Resolves when nginx has given the replica its share for a while. */
async function underLoad(traffic, { log }) {
  const { replica } = await log.waitFor({ msg: "listening" });
  await traffic.finished.waitForCount(150, { replica });
}

/** The tags of calls that a worker got twice. A modern server gets a question's call once more, with the answer. */
function ranTwice(server) {
  const seen = new Set();
  return server
    .calls()
    .filter(({ params }) => params.arguments.tag)
    .flatMap(({ params }) => {
      const run = `${params.arguments.tag} ${params.inputResponses ? "answered" : "first"}`;
      return seen.size === seen.add(run).size ? [run] : [];
    });
}

/** Revokes a subject on one replica, and from when all know it keeps trying its token. `stop` gives what got in. */
async function revokeAndRetry(subject, replicas, url) {
  const token = await replicas[0].token({ subject });
  const clients = replicas.map((replica) => modernClient(replica.url, { token }));
  for (const client of clients) expect((await client.call("pid")).status).toBe(200);
  expect(await runGatehouse(["revoke", "--subject", subject], { home: replicas[0].home })).toMatchObject({ code: 0 });
  for (const client of clients) await eventually(async () => expect((await client.call("pid")).status).toBe(401));
  const balanced = modernClient(url, { token });
  const statuses = [];
  let stopped = false;
  const trying = (async () => {
    while (!stopped && statuses.length < 100_000) statuses.push((await balanced.call("pid")).status);
  })();
  return async () => {
    stopped = true;
    await trying;
    expect(statuses.length).toBeGreaterThan(30);
    return statuses.filter((status) => status !== 401);
  };
}

test(
  "through a Sentinel failover and a rolling restart, none of 10,000 calls of 50 callers fails",
  PATIENCE,
  async () => {
    const redis = await startSentinel();
    const env = { GATEHOUSE_REDIS_URL: redis.redisUrl, GATEHOUSE_SENTINEL_PASSWORD: redis.sentinelPassword };
    const { server, replicas, clients, url } = await deploy({
      ...MODERN,
      clients: 50,
      principals: 50,
      workers: 2,
      env,
    });
    const check = async () => {
      const words = ["check", "--json", "--url", url, "--call", 'add={"a":1,"b":2}'];
      const { stdout } = await runGatehouse(words, { env: { GATEHOUSE_TOKEN: await replicas[0].token() } });
      const { verdict, targets } = JSON.parse(stdout);
      return [verdict, targets[0].replicas.length];
    };
    expect(await check()).toEqual(["stateless", 3]);

    const retries = [await revokeAndRetry("early", replicas, url)];
    const traffic = startTraffic(clients);
    await underLoad(traffic, replicas[0]);
    await redis.failOver(async () => retries.push(await revokeAndRetry("lost-by-redis", replicas, url)));
    for (const replica of replicas) {
      await underLoad(traffic, replica);
      expect(await replica.stop()).toMatchObject({ code: 0 });
      await underLoad(traffic, await replica.restart());
    }
    const jobs = await traffic.stop(MODERN.calls);

    for (const stop of retries) expect(await stop()).toEqual([]);
    expect(await check()).toEqual(["stateless", 3]);
    expect(jobs.filter(({ verdict }) => verdict !== "ok")).toEqual([]);
    expect(ranTwice(server)).toEqual([]);
    const questions = jobs.filter(({ kind }) => kind === "ask");
    expect(jobs.length - questions.length).toBeGreaterThanOrEqual(10_000);
    expect(questions.length).toBeGreaterThanOrEqual(500);
    expect(server.journal.all({ event: "answered" })).toHaveLength(questions.length);
    expect(new Set(questions.map(({ era }) => era)).size).toBe(2);
    expect(new Set(jobs.map(({ replica }) => replica)).size).toBe(6);
  },
);

test("replicas that have nothing left to finish stop without failing a call", PATIENCE, async () => {
  const { replicas, clients } = await deploy(MODERN);
  // With no question to wait for, a replica would close just as nginx sends it the next call.
  const statuses = new Feed("The statuses");
  let stopped = false;
  const calling = clients.map(async (client) => {
    for (let call = 0; call < 10_000 && !stopped; call++) statuses.push((await client.call("pid")).status);
  });
  await statuses.waitForCount(200);
  await Promise.all(replicas.slice(1).map((replica) => replica.stop()));
  stopped = true;
  await Promise.all(calling);
  expect(statuses.all((status) => status !== 200)).toEqual([]);
});

test.for([{ ...MODERN, calls: 3000 }, LEGACY])(
  "with a replica of a $dialect server killed, only the calls and questions that it held fail",
  PATIENCE,
  async (plan) => {
    const { server, replicas, clients } = await deploy(plan);
    const [victim] = replicas;
    // Three calls in a row reach a replica each, so that one is sure to be running on the victim.
    const holder = await victim.client("modern", { url: clients[0].url, subject: "holder" });
    const held = replicas.map((_, index) => holder.call("hold", { tag: `held-${index}` }));
    await server.reached("hold", held.length);
    const traffic = startTraffic(clients);
    await underLoad(traffic, victim);
    await victim.stop("SIGKILL");
    const deadAt = performance.now();
    server.open("hold");
    const jobs = await traffic.stop(plan.calls);

    expect(jobs.filter(({ verdict }) => verdict === "wrong")).toEqual([]);
    expect(ranTwice(server)).toEqual([]);
    expect((await Promise.all(held)).filter(({ result }) => !result)).toHaveLength(1);
    const later = jobs.filter(({ beganAt }) => beganAt > deadAt);
    expect(later.length).toBeGreaterThan(plan.calls / 4);
    expect(later.filter(({ verdict }) => verdict !== "ok")).toEqual([]);
    // A question takes several requests, and any of them may have been on the victim.
    for (const { tag } of jobs.filter(({ verdict, kind }) => verdict === "failed" && kind !== "ask")) {
      expect(server.received({ line: (line) => line.includes(tag), pid: isAlive })).toEqual([]);
    }
  },
);
