// Three replicas behind real nginx, on deploy/nginx.conf, under load while they stop and start.
import { expect, test } from "vitest";
import { readyzTurns } from "../core/replicas/readiness.js";
import { Feed, fixture, freePort, isAlive, startReplicas } from "../support/index.js";
import { startNginx } from "./programs.js";
import { connectClients, startTraffic } from "./traffic.js";

const PATIENCE = { timeout: 240_000 };

async function deploy({ dialect, clients, isolation }) {
  const server = fixture(dialect);
  const port = await freePort();
  const flags = ["--workers", "1", "--isolation", isolation];
  const replicas = await startReplicas(3, { server, publicUrl: `http://127.0.0.1:${port}`, flags });
  const nginx = await startNginx({ port, replicaPorts: replicas.map((replica) => replica.port) });
  await Promise.all(replicas.map((replica) => readyzTurns(replica, 200)));
  return { server, replicas, clients: await connectClients(replicas[0], nginx.url, clients) };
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
  return server.calls().flatMap(({ params }) => {
    const run = `${params.arguments.tag} ${params.inputResponses ? "answered" : "first"}`;
    return seen.size === seen.add(run).size ? [run] : [];
  });
}

test("through a rolling restart, none of 10,000 calls and 500 questions fails", PATIENCE, async () => {
  const { server, replicas, clients } = await deploy(MODERN);
  const traffic = startTraffic(clients);
  for (const replica of replicas) {
    await underLoad(traffic, replica);
    expect(await replica.stop()).toMatchObject({ code: 0 });
    await underLoad(traffic, await replica.restart());
  }
  const jobs = await traffic.stop(MODERN.calls);

  expect(jobs.filter(({ verdict }) => verdict !== "ok")).toEqual([]);
  expect(ranTwice(server)).toEqual([]);
  const questions = jobs.filter(({ kind }) => kind === "ask");
  expect(jobs.length - questions.length).toBeGreaterThanOrEqual(10_000);
  expect(questions.length).toBeGreaterThanOrEqual(500);
  expect(server.journal.all({ event: "answered" })).toHaveLength(questions.length);
  expect(new Set(questions.map(({ era }) => era)).size).toBe(2);
  expect(new Set(jobs.map(({ replica }) => replica)).size).toBe(6);
});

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
