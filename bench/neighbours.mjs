// Runs each heavy load beside a quiet caller, at its usual size and at ten times that, each on a new gateway.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Command } from "commander";
import { openClient, postForResult, requireEcho, rpc } from "./harness/client.mjs";
import { planGatehouse } from "./harness/gatehouse.mjs";
import { someOf } from "./harness/options.mjs";
import { peakResidentBytes, residentBytes } from "./harness/process-table.mjs";
import { median } from "./harness/rounds.mjs";
import { freePort, Service } from "./harness/service.mjs";
import { figure, isMet, machine, table } from "./harness/tables.mjs";
import { repeat } from "./neighbours/heavy-caller.mjs";
import { LOADS, server } from "./neighbours/loads.mjs";

const MIB = 2 ** 20;
const BUDGET_MIB = 256;
const CPU_GROWTH = 13;
/** One collection can cost this much, so a load that takes less counts as this much. */
const CPU_FLOOR_MS = 50;
const names = Object.keys(LOADS);

const options = new Command("npm run bench:neighbours --")
  .description("Measures what one caller can do to another. The exit code is 1 if a target is missed.")
  .option("--only <names>", `some of ${names.join(", ")}`, someOf(names))
  .parse()
  .opts();

async function startRedis() {
  const port = await freePort();
  const child = spawn("redis-server", ["--port", `${port}`, "--bind", "127.0.0.1", "--save", ""]);
  process.once("exit", () => child.kill());
  await once(child, "spawn");
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false }))
    if (chunk.includes("Ready to accept")) break;
  return { flags: ["--redis-url", `redis://127.0.0.1:${port}`], stop: () => child.kill() };
}

/** A gateway whose servers are up, and its two callers. With `replicated`, a second one shares its Redis. */
async function setUp({ mcpServers, limits, ...rest } = {}, { replicated = false, budgetMiB = BUDGET_MIB } = {}) {
  const config = {
    mcpServers: { a: server(), ...mcpServers },
    limits: { bufferedBytes: `${budgetMiB}MiB`, ...limits },
    ...rest,
  };
  const redis = replicated ? await startRedis() : undefined;
  const flags = ["--no-watch", "--isolation", "shared", ...(redis?.flags ?? [])];
  const plan = await planGatehouse({ config, flags, principals: 2, probed: true });
  const publicUrl = ["--public-url", `http://127.0.0.1:${plan.port}`];
  const service = await Service.start({ ...plan, args: [...plan.args, ...publicUrl] });
  const other = redis && (await Service.start(await planGatehouse({ config, flags: [...flags, ...publicUrl] })));
  const [heavy, quiet] = await Promise.all(
    plan.tokens.map((token) => openClient(service.url.href, { token, prefix: "a__" })),
  );
  for (const [name, { lazy }] of Object.entries(config.mcpServers))
    if (!lazy) await requireEcho({ ...heavy, prefix: `${name}__` });
  if (!Object.values(config.mcpServers).some(({ lazy }) => lazy))
    await postForResult(heavy, rpc(heavy, 1, "resources/list"));
  return {
    ...{ service, heavy, quiet, config, heavyToken: plan.tokens[0], otherUrl: other?.url.href },
    configFile: plan.args.at(-1),
    stop: () => Promise.all([service.kill(), other?.kill(), redis?.stop()]),
  };
}

async function timeLargeEcho() {
  const { heavy, stop } = await setUp();
  const text = "x".repeat(30e6);
  const times = await repeat(5, 1, async () => (await requireEcho(heavy, { text })).ms);
  await stop();
  return median(times);
}

async function measure(load, scale) {
  const scene = await setUp(load.config?.(scale), load);
  const { service } = scene;
  const workerData = { client: scene.quiet, lists: load.quietLists };
  const quiet = new Worker(new URL("neighbours/quiet-caller.mjs", import.meta.url), { workerData });
  await once(quiet, "message");
  const idleBytes = residentBytes(service.pid);
  const cpuBefore = await service.ask("cpuMicroseconds");

  const replies = await load.run(scene, scale);
  const cpuMs = ((await service.ask("cpuMicroseconds")) - cpuBefore) / 1000;
  quiet.postMessage("stop");
  const [{ worstMs, failures }] = await once(quiet, "message");
  await load.check?.(scene).catch((error) => failures.push(error.message));
  const peakMiB = peakResidentBytes(service.pid) / MIB;
  await scene.stop();

  if (!replies.some(({ head }) => load.expected.test(head)))
    failures.push(`No reply to the heavy caller matched ${load.expected}. The first: ${replies[0].head.slice(0, 300)}`);
  return { worstMs, failures, cpuMs, peakMiB, addedMiB: peakMiB - idleBytes / MIB };
}

const echoMs = await timeLargeEcho();
console.log(`${machine()}. One 30 MB echo takes ${figure(echoMs)} ms alone, and bufferedBytes is ${BUDGET_MIB} MiB.

Targets: the quiet caller never fails, and waits ${figure(2 * echoMs)} ms at most. Ten times the size costs at most \
${CPU_GROWTH} times the CPU. The peak is less than 1.5 times bufferedBytes over the idle memory.
`);

const rows = [];
const notes = [];
for (const name of options.only ?? names) {
  const load = LOADS[name];
  let usualCpuMs;
  for (const scale of [1, 10]) {
    if (process.stderr.isTTY) console.error(load.title(scale));
    const { worstMs, failures, cpuMs, peakMiB, addedMiB } = await measure(load, scale);
    const growth = cpuMs / Math.max(usualCpuMs, CPU_FLOOR_MS);
    usualCpuMs = cpuMs;
    const targets = {
      failures: { value: failures.length, atMost: 0 },
      wait: { value: worstMs, atMost: 2 * echoMs },
      memory: { value: addedMiB, under: 1.5 * (load.budgetMiB ?? BUDGET_MIB) },
      ...(scale > 1 && { CPU: { value: growth, atMost: CPU_GROWTH } }),
    };
    const missed = Object.keys(targets).filter((key) => !isMet(targets[key]));
    const figures = [failures.length, worstMs, cpuMs, growth, peakMiB, addedMiB].map(figure);
    rows.push([name, load.title(scale), ...figures, missed.length > 0 ? `MISSED ${missed.join(", ")}` : "met"]);
    if (failures.length > 0) notes.push(`${load.title(scale)}: ${failures[0]}`);
    if (missed.length > 0) process.exitCode = 1;
  }
}
const head = ["name", "load", "failures", "worst wait ms", "CPU ms", "CPU growth", "peak MiB", "over idle", "verdict"];
console.log([table(head, rows), ...notes].join("\n\n"));
