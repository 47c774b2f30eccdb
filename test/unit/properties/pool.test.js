import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { JsonObject } from "../../../src/json/json-object.ts";
import { ownCall } from "../../../src/protocol/call.ts";
import { GatewayError } from "../../../src/protocol/errors.ts";
import { Pools } from "../../../src/upstream/pool/pools.ts";
import { MODERN } from "../../fixtures/server/protocol.mjs";
import { loadSettings } from "../../support/settings.js";
import { holds } from "./holds.js";
import { ScriptedProcess, scriptedConnector } from "./scripted-process.js";

const HOUR_MS = 60 * 60_000;
const TIMEOUT_MS = 20_000;
const { settings } = loadSettings({ flags: {}, env: {}, command: ["server"] });
const LIMITS = { ...settings.limits, callsPerServer: 6, workersPerServer: 3, startTimeoutMs: 30_000 };
const GREETING = { supportedVersions: [MODERN], protocolVersion: "2025-11-25", capabilities: { tools: {} } };
const NOTHING_RAN = ["overloaded", "server_unavailable"];
const quiet = { debug() {}, info() {}, warn() {}, error() {}, child: () => quiet };

const among = (items, choice) => items[choice % items.length];
const living = () => ScriptedProcess.all.filter(({ ending }) => !ending);

/** A pool, the calls made to it, and the outcome that each must have once the script has decided it. */
class World {
  calls = [];

  constructor(shape) {
    ScriptedProcess.all = [];
    this.spec = { ...settings.servers[0], timeoutMs: TIMEOUT_MS, ...shape };
    const pools = new Pools(() => {});
    pools.use([scriptedConnector]);
    pools.start();
    this.pool = pools.create(this.spec, () => LIMITS, quiet, { ready() {}, lost() {}, changed() {} });
    this.pool.warmUp();
  }

  /** Each time that a call was written to a process. */
  sendsOf({ mark }) {
    return ScriptedProcess.all.flatMap((process) =>
      process.received.filter(({ params }) => params?.mark === mark).map(({ id }) => ({ process, id })),
    );
  }

  call(choice, method = "tools/call") {
    const mark = this.calls.length;
    const caller = { principal: among(["ann", "ben", "cat", "dan"], choice), claims: {} };
    const own = ownCall(caller, method, JsonObject.of({ mark }));
    const entry = { mark, method, principal: caller.principal, cancellation: own.cancellation };
    const notify = (_method, params) => {
      if (entry.outcome || params.parsed("progress") !== mark) entry.misled = true;
    };
    this.calls.push(entry);
    this.pool.send({ ...own, progressToken: "1", notify }).then(
      ({ reply: { body } }) => Object.assign(entry, { outcome: `answer ${body.get("mark")}`, body }),
      (error) => Object.assign(entry, { outcome: error.reason ?? error.stack }),
    );
  }

  list(choice) {
    this.call(choice, "prompts/list");
  }

  /** Any call that was ever sent, so this is also how a server answers twice, or after a cancellation. */
  answer(choice) {
    const [entry, { process, id }] = this.#anySend(choice);
    if (!process) return;
    // The list of a process that has since gone to another principal is not delivered.
    const sure = entry.method === "tools/call" || this.spec.isolation === "shared";
    if (!entry.outcome && !process.ending && sure) entry.due = `answer ${entry.mark}`;
    process.say({ id, result: { content: [], prompts: [], mark: entry.mark } });
  }

  progress(choice) {
    const [entry, { process, id }] = this.#anySend(choice);
    process?.say({ method: "notifications/progress", params: { progressToken: id, progress: entry.mark } });
  }

  cancel(choice) {
    const entry = among(this.calls, choice);
    if (entry && !entry.outcome) entry.due = "cancelled";
    entry?.cancellation.cancel(new GatewayError("cancelled", "The client hung up."));
  }

  crash(choice) {
    const victim = among(living(), choice);
    for (const entry of this.calls) {
      const onVictim = this.sendsOf(entry).some(({ process }) => process === victim);
      if (onVictim && !entry.outcome && entry.method === "tools/call") entry.due = "worker_crashed";
    }
    victim?.close({ cause: "exit", description: "exited" });
  }

  /** The first sign of an end, which lines may still follow. */
  falter(choice) {
    const process = among(living(), choice);
    if (!process?.usable) return;
    process.usable = false;
    setTimeout(() => process.close({ cause: "exit", description: "closed its input" }), 200);
    process.faltered = true;
  }

  /** Answers the handshakes and pings of every process, or fails to for one. */
  greet(choice) {
    for (const process of living().filter(({ pid }) => pid !== choice % 16)) {
      const own = process.received.filter(({ id, params }) => id !== undefined && params?.mark === undefined);
      for (const { id } of own) process.say({ id, result: GREETING });
    }
  }

  wait(choice) {
    return vi.advanceTimersByTimeAsync(among([15, 300, 6000, TIMEOUT_MS], choice));
  }

  reload() {
    this.reloaded = true;
    this.pool.reconfigure({ ...this.spec, args: [Symbol("another")] });
  }

  #anySend(choice) {
    const sends = this.calls.flatMap((entry) => this.sendsOf(entry).map((send) => [entry, send]));
    return among(sends.reverse(), choice % 8) ?? [undefined, {}];
  }

  expectConsistent() {
    expect(this.pool.status().calls).toBe(this.calls.filter(({ outcome }) => !outcome).length);
    const current = this.pool.status().workers.filter(({ state }) => state !== "retiring");
    expect(current.length).toBeLessThanOrEqual(LIMITS.workersPerServer);
    expect(living().length).toBeLessThanOrEqual((this.reloaded ? 3 : 1) * LIMITS.workersPerServer);
    if (this.spec.isolation !== "shared") for (const process of ScriptedProcess.all) this.#expectOneOwner(process);
    for (const entry of this.calls) if (entry.due) expect(entry.outcome).toBe(entry.due);
  }

  /** From its first call on, a process hears only of that principal. */
  #expectOneOwner({ received }) {
    const entries = received.flatMap(({ params }) => this.calls[params?.mark] ?? []);
    const first = entries.findIndex(({ method }) => method === "tools/call");
    if (first >= 0) expect(new Set(entries.slice(first).map(({ principal }) => principal)).size).toBe(1);
  }

  expectSettledOnce(entry) {
    const { outcome, due, method, misled } = entry;
    const sends = this.sendsOf(entry);
    const listed = method !== "tools/call" && outcome?.startsWith("answer");
    if (!listed) expect(due ? [due] : [...NOTHING_RAN, "timeout", "worker_crashed", "shutdown"]).toContain(outcome);
    expect(misled).toBeUndefined();
    expect(sends.length).toBeLessThanOrEqual(method !== "tools/call" ? 3 : NOTHING_RAN.includes(outcome) ? 0 : 1);
    const { process, id } = sends.at(-1) ?? {};
    if (!process || process.faltered || method !== "tools/call") return;
    const cancels = process.received.filter(({ params }) => params?.requestId === id);
    expect(cancels).toHaveLength(outcome === "cancelled" || outcome === "timeout" ? 1 : 0);
  }
}

const shape = fc.record({
  dialect: fc.constantFrom("modern", "legacy"),
  isolation: fc.constantFrom("shared", undefined),
  workers: fc.integer({ min: 1, max: 3 }),
});
const WEIGHTS = {
  call: 6,
  list: 2,
  greet: 5,
  answer: 4,
  progress: 1,
  cancel: 2,
  crash: 2,
  falter: 1,
  wait: 2,
  reload: 1,
};
const action = fc.constantFrom(...Object.entries(WEIGHTS).flatMap(([name, weight]) => Array(weight).fill(name)));
const script = fc.array(fc.tuple(action, fc.nat(1000)), { maxLength: 50, size: "max" });

const FAILED_START_THEN_NO_ROOM = [
  { dialect: "modern", isolation: "principal", workers: 1 },
  [["call", 0], ["crash", 0], ...[1, 2, 3].map((caller) => ["call", caller])],
  0,
];

const onFakeClock = (property) =>
  property.beforeEach(() => void vi.useFakeTimers()).afterEach(() => void vi.useRealTimers());

async function play(given, steps) {
  const world = new World(given);
  for (const [name, choice] of steps) {
    await world[name](choice);
    await vi.advanceTimersByTimeAsync(0);
    world.expectConsistent();
  }
  return world;
}

holds(
  "each call settles once, with its own outcome, under any order of replies, cancels and crashes",
  onFakeClock(
    fc.asyncProperty(shape, script, fc.boolean(), async (given, steps, abrupt) => {
      const world = await play(given, steps);
      if (!abrupt) {
        // Time alone must end every call: one timeout in the queue and one in a worker, for each of three tries.
        await vi.advanceTimersByTimeAsync(6 * TIMEOUT_MS);
        expect(world.pool.status()).toMatchObject({ calls: 0, queued: 0 });
      }
      await world.pool.close();
      await vi.advanceTimersByTimeAsync(200);
      for (const entry of world.calls) world.expectSettledOnce(entry);
      expect({ processes: living().length, timers: vi.getTimerCount() }).toEqual({ processes: 0, timers: 0 });
    }),
  ),
  { numRuns: 200 },
);

holds(
  "whatever has happened, the pool serves again once its server behaves",
  onFakeClock(
    fc.asyncProperty(shape, script, fc.nat(3), async (given, steps, caller) => {
      const world = await play(given, steps);
      for (const mark of world.calls.keys()) world.cancel(mark);
      const behave = async (seconds) => {
        for (let second = 0; second < seconds; second++) {
          world.greet(0);
          await vi.advanceTimersByTimeAsync(1000);
        }
      };
      // The longest back-off is a minute, and an idle process keeps its place for an hour.
      await behave(12);
      for (let step = 0; step < 4; step++) {
        await vi.advanceTimersByTimeAsync(HOUR_MS / 3);
        await behave(12);
      }
      world.call(caller);
      await behave(3);
      world.answer(0);
      await vi.advanceTimersByTimeAsync(0);
      expect(world.calls.at(-1).outcome).toBe(`answer ${world.calls.length - 1}`);
      await world.pool.close();
    }),
  ),
  { numRuns: 100, examples: [FAILED_START_THEN_NO_ROOM] },
);

test("a caller's process yields its place after an idle hour, and otherwise lasts for an idle day", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const world = new World({ dialect: "modern" });
  const serve = async (caller) => {
    world.call(caller);
    for (let step = 0; step < 7 && !world.calls.at(-1).outcome; step++) {
      world.greet(0);
      await vi.advanceTimersByTimeAsync(1000);
      world.answer(0);
    }
    const { outcome, body } = world.calls.at(-1);
    return body ? (body.parsed("_meta")?.["gatehouse/restarted"] ?? false) : outcome;
  };
  const [ann, ben, cat, dan] = [0, 1, 2, 3];
  expect([await serve(ann), await serve(ben), await serve(cat)]).toEqual([false, false, false]);
  await vi.advanceTimersByTimeAsync(HOUR_MS - 60_000);
  expect([await serve(ann), await serve(dan)]).toEqual([false, "overloaded"]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect([await serve(dan), await serve(ben), await serve(ann)]).toEqual([false, true, false]);

  // All that an idle pool waits for is that end.
  await vi.advanceTimersByTimeAsync(24 * HOUR_MS - 60_000);
  expect([living().length, vi.getTimerCount()]).toEqual([3, 1]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect([living().length, vi.getTimerCount()]).toEqual([0, 0]);
  expect([await serve(ann), await serve(ann)]).toEqual([true, false]);
  await world.pool.close();
});

test("a worker that holds a call is ready while it answers pings, and degraded while it is frozen", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const world = new World({ dialect: "modern", isolation: "shared", timeoutMs: HOUR_MS });
  const stateAfter = async (seconds, answering) => {
    for (let second = 0; second < seconds; second++) {
      if (answering) world.greet(0);
      await vi.advanceTimersByTimeAsync(1000);
    }
    return world.pool.status().state;
  };
  world.call(0);
  expect([await stateAfter(40, true), await stateAfter(30, false), await stateAfter(1, true)]).toEqual([
    "ready",
    "degraded",
    "ready",
  ]);
  world.answer(0);
  await stateAfter(30, true);
  expect([world.calls[0].outcome, vi.getTimerCount()]).toEqual(["answer 0", 0]);
  await world.pool.close();
});
