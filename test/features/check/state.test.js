import { beforeAll, describe, expect, test } from "vitest";
import { everythingServer, fixture, isAlive, memoryServer } from "../../support/index.js";
import { check, example, quirky } from "./run.js";

test("the example server passes, and its question is finished by another worker", async () => {
  const { code, report, target, trial } = await check({
    server: example,
    calls: [["add", { a: 1, b: 2 }], "order_drink"],
  });
  expect([code, report.verdict]).toEqual([0, "stateless"]);
  expect(target).toMatchObject({ dialect: "modern", warnings: [], advice: { workers: 1, isolation: "principal" } });
  expect(target.advice.reasons).toEqual([expect.stringContaining("not called may keep state: 1 of 3")]);
  expect(target.offer.tools).toEqual(["add", "count_down", "order_drink"]);
  expect(target.offer.context.estimatedTokens).toBeGreaterThan(50);
  expect(target.startMs).toBeGreaterThan(0);
  expect(trial("question", "order_drink").result).toBe("same");
});

test.each(["modern", "legacy", "nexus"])(
  "a counter fails a %s server, and no other tool is called",
  async (dialect) => {
    const server = fixture(dialect, { pageSize: 20 });
    const { code, target, trial } = await check({ server, calls: ["counter"] });
    expect(code).toBe(1);
    expect(target).toMatchObject({ dialect, advice: { workers: 1, isolation: "principal" } });
    expect(trial("call", "counter").differences[0].values).toEqual(["1", "2", "3", "1", "2", "3"]);
    expect(trial("list", "tools/list pages").result).toBe("same");
    expect(server.calls().map(({ params }) => params.name)).toEqual(Array(24).fill("counter"));
    expect(server.starts().filter(({ pid }) => isAlive(pid))).toEqual([]);
  },
);

describe("answers that differ", () => {
  let run;
  beforeAll(async () => {
    const calls = ["constant", "clock", "id", "pid", "warm_up", "mixed", "serial", "set", "get", "cached_count"];
    const stored = [["file_set", { value: "a" }], "file_get", ["file_set", { value: "b" }]];
    run = await check({ server: quirky(), calls: [...calls, "file_count", ...stored, "forgetful", "confirm"] });
  });

  test.each([
    ["constant", "same", undefined],
    ["clock", "varies", "clock"],
    ["id", "varies", "random"],
    ["pid", "varies", "process"],
    ["warm_up", "varies", "duration"],
    ["mixed", "state", "history"],
    ["serial", "state", "counter"],
    ["get", "state", "history"],
    ["cached_count", "state", "history"],
    ["file_count", "outside", "shared"],
    ["file_get", "outside", "shared"],
  ])("%s is %s", (name, result, cause) => {
    const trial = run.trial("call", name);
    expect([trial.result, trial.differences[0]?.cause]).toEqual([result, cause]);
  });

  test("a question that another worker finishes wrongly, with no error, is state", () => {
    expect(run.trial("question", "forgetful")).toMatchObject({
      result: "state",
      detail: expect.stringMatching(/"undefined" for "tea"/),
    });
  });

  test("nothing is confirmed unless --answer says so", async () => {
    expect(run.trial("call", "confirm")).toMatchObject({
      result: "unknown",
      detail: expect.stringContaining("--answer"),
    });
    const answered = await check({ server: quirky(), calls: ["confirm"], flags: ["--answer", '{"reply":true}'] });
    expect([answered.code, answered.trial("question", "confirm").result]).toEqual([0, "same"]);
  });
});

test("a list that changes after a call is state", async () => {
  const { code, trial } = await check({ server: fixture(), calls: [["change_list", { add: "extra" }]] });
  expect(code).toBe(1);
  expect(trial("list", "tools/list")).toMatchObject({ result: "state", differences: [{ path: "tools.extra" }] });
});

test.each(["modern", "legacy"])(
  "a %s server whose every tool was called and kept no state is given the pool",
  async (dialect) => {
    const { target } = await check({ server: fixture(dialect, { tool: ["echo"] }), calls: ["echo"] });
    expect(target.advice).toEqual({
      workers: 2,
      isolation: "shared",
      reasons: [expect.stringContaining("--isolation shared --workers 2")],
    });
  },
);

test("a tool's name that each worker makes up is state, with no call at all", async () => {
  const { code, trial } = await check({ server: quirky("own-name") });
  expect([code, trial("list", "tools/list").differences[0].cause]).toEqual([1, "membership"]);
});

test.each([
  ["refuses", [], 'Another says "No"'],
  ["ignores", ["restart"], "items for"],
])("a cursor that another worker %s is state", async (_how, quirks, detail) => {
  const { code, trial } = await check({ server: quirky("own-cursor", ...quirks) });
  expect([code, trial("list", "tools/list pages").detail]).toEqual([1, expect.stringContaining(detail)]);
});

test("a requestState that only its own process accepts is state, which replicas must allow for", async () => {
  const { code, target, trial } = await check({ server: fixture(), calls: [["ask", { signed: true }]] });
  expect(code).toBe(1);
  expect(trial("question", "ask").detail).toContain("not issued by this process");
  expect(target.advice.reasons.join()).toContain("--advertise-url");
});

test("questions of every kind are answered, and each round goes to a new process", async () => {
  const server = fixture();
  const calls = [
    [
      "ask",
      {
        rounds: [
          ["form", "sampling"],
          ["url", "roots"],
        ],
      },
    ],
  ];
  const { code, trial } = await check({ server, calls, flags: ["--allow-roots"] });
  expect([code, trial("question", "ask").result]).toEqual([0, "same"]);
  expect(
    new Set(
      server
        .calls()
        .slice(-3)
        .map(({ pid }) => pid),
    ).size,
  ).toBe(3);
});

test("server-everything's parked question is state, and needs a process for each caller", async () => {
  const { code, target, trial } = await check({ server: everythingServer(), calls: ["trigger-elicitation-request"] });
  expect([code, trial("question", "trigger-elicitation-request").result]).toEqual([1, "state"]);
  expect(target).toMatchObject({ dialect: "legacy", advice: { workers: 1, isolation: "principal" } });
});

test("server-memory keeps its state outside its process, which is inconclusive and passes", async () => {
  const entities = [{ name: "Ada", entityType: "person", observations: [] }];
  const { code, report, trial } = await check({
    server: memoryServer(),
    calls: ["read_graph", ["create_entities", { entities }]],
  });
  expect([code, trial("call", "read_graph").result, report.verdict]).toEqual([0, "outside", "inconclusive"]);
});

test("a server that holds a lock is tried one process at a time", async () => {
  const { code, target, trial } = await check({ server: quirky("lock"), calls: ["mixed"] });
  expect([code, trial("workers", "two at once").result]).toEqual([1, "unknown"]);
  expect(target.advice).toMatchObject({ workers: 1, isolation: "shared" });
});
