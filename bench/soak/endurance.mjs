// Many calls while workers die and clients hang up, and then a count of what the gateway still holds.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { openClient, requireEcho } from "../harness/client.mjs";
import { planGatehouse, serverEntry } from "../harness/gatehouse.mjs";
import { serverCommand } from "../harness/places.mjs";
import { childrenOf, descendantsOf, descriptorCount, pidsWithArgument } from "../harness/process-table.mjs";
import { Service } from "../harness/service.mjs";
import { figure, table } from "../harness/tables.mjs";
import { sendTraffic } from "./traffic.mjs";

const WORKERS = { modern: 2, legacy: 1 };
const ALL_WORKERS = WORKERS.modern + WORKERS.legacy;
const PRINCIPALS = 8;
const KILL_EVERY_MS = 3000;
const HEAL_LIMIT_MS = 40_000;
/** Longer than the gateway takes to end a worker, so that what remains after it is a leftover. */
const SETTLE_MS = 6000;

/** Every pairing of client era and server era, twice for each principal. */
function openClients(url, tokens) {
  const eras = Object.keys(WORKERS);
  const pairings = eras.flatMap((era) => eras.map((server) => ({ era, prefix: `${server}__` })));
  const settings = [...tokens, ...tokens].flatMap((token) => pairings.map((pairing) => ({ ...pairing, token })));
  return Promise.all(settings.map((setting) => openClient(url, setting)));
}

/** Kills the gateway's oldest worker, which takes each in turn. */
function killWorker(service) {
  const [oldest] = childrenOf(service.pid).sort((a, b) => a - b);
  return oldest !== undefined && process.kill(oldest, "SIGKILL");
}

async function sendWhileKilling(service, clients, count) {
  let kills = 0;
  const kill = () => {
    if (killWorker(service)) kills++;
  };
  // One kill comes early, so that even a short warm-up has run the code for a crash.
  const first = setTimeout(kill, 200);
  const later = setInterval(kill, KILL_EVERY_MS);
  const startedAt = performance.now();
  const traffic = await sendTraffic(clients, count);
  clearTimeout(first);
  clearInterval(later);
  return { ...traffic, kills, seconds: (performance.now() - startedAt) / 1000 };
}

/** What the gateway holds once its pool is whole again and nothing is running. */
async function holdingsAtRest(service, clients, tag) {
  const deadline = performance.now() + HEAL_LIMIT_MS;
  while (childrenOf(service.pid).length < ALL_WORKERS) {
    if (performance.now() > deadline) throw new Error(`The pool did not heal in ${HEAL_LIMIT_MS / 1000} s.`);
    await sleep(100);
  }
  for (const client of clients) await requireEcho(client);
  await sleep(SETTLE_MS);
  const { heapUsed, external } = await service.ask("memory");
  const descendants = descendantsOf(service.pid);
  const orphans = pidsWithArgument(tag).filter((pid) => !descendants.includes(pid));
  return {
    heap: heapUsed + external,
    // A worker and its sandbox count as one. Children take in zombies, which have no arguments.
    processes: childrenOf(service.pid).length + orphans.length,
    descriptors: descriptorCount(service.pid),
    handles: await service.ask("handles"),
    timers: await service.ask("timers"),
  };
}

function describeTimers(timers) {
  const counts = new Map();
  for (const timer of timers) counts.set(timer, (counts.get(timer) ?? 0) + 1);
  return [...counts].map(([timer, count]) => `${count} × ${timer}`).join(", ") || "none";
}

function describe({ outcomes, examples, kills, seconds }, calls, before, after) {
  const row = (name, pick) => [name, figure(pick(before)), figure(pick(after))];
  const holdings = [
    row("heap and buffers after GC, MB", ({ heap }) => heap / 1e6),
    row("server processes", ({ processes }) => processes),
    row("file descriptors", ({ descriptors }) => descriptors),
    row("sockets and pipes", ({ handles }) => handles.length),
    row("timers, with unref'd ones", ({ timers }) => timers.length),
  ];
  const outcomeRows = Object.entries(outcomes).map(([outcome, count]) => [outcome, figure(count)]);
  return [
    `${figure(calls)} calls in ${figure(seconds)} s, with ${kills} workers killed.`,
    table(["outcome", "calls"], outcomeRows),
    ...examples,
    table(["at rest", "after warm-up", "at the end"], holdings),
    `Timers after warm-up: ${describeTimers(before.timers)}.\nTimers at the end: ${describeTimers(after.timers)}.`,
  ];
}

export async function endurance({ calls, warmupCalls }) {
  const tag = randomUUID();
  const entry = ([era, workers]) => [era, serverEntry(serverCommand(era, "--tag", tag), workers)];
  const config = { mcpServers: Object.fromEntries(Object.entries(WORKERS).map(entry)) };
  const plan = await planGatehouse({ config, principals: PRINCIPALS, probed: true });
  const service = await Service.start(plan);
  const clients = await openClients(service.url, plan.tokens);

  const warmup = await sendWhileKilling(service, clients, warmupCalls);
  // The probe's first answers put its own code on the heap.
  await service.ask("timers");
  const before = await holdingsAtRest(service, clients, tag);
  const soak = await sendWhileKilling(service, clients, calls);
  const after = await holdingsAtRest(service, clients, tag);
  const exitCode = await service.stop();

  const wrong = (warmup.outcomes.wrong ?? 0) + (soak.outcomes.wrong ?? 0);
  const served = (soak.outcomes.correct ?? 0) / (calls - (soak.outcomes["hung up"] ?? 0));
  return {
    sections: describe({ ...soak, examples: [...warmup.examples, ...soak.examples] }, calls, before, after),
    targets: [
      { name: "Wrong or missing replies", value: wrong, atMost: 0 },
      // Otherwise a gateway that refused everything would pass.
      { name: "Calls served, of those that waited", value: served * 100, unit: "%", atLeast: 95 },
      { name: "Leftover processes", value: after.processes - ALL_WORKERS, atMost: 0 },
      { name: "Leftover file descriptors", value: after.descriptors - before.descriptors, atMost: 0 },
      { name: "Leftover sockets and pipes", value: after.handles.length - before.handles.length, atMost: 0 },
      { name: "Leftover timers", value: after.timers.length - before.timers.length, atMost: 0 },
      { name: "Heap, against its level after warm-up", value: after.heap / before.heap, unit: "×", atMost: 1.1 },
      { name: "Processes left after SIGTERM", value: pidsWithArgument(tag).length, atMost: 0 },
      { name: "Exit code after SIGTERM", value: exitCode ?? Number.NaN, atMost: 0 },
    ],
  };
}
