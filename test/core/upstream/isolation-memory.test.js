import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { IsolationMemory } from "../../../src/upstream/pool/isolation-memory.ts";
import { ADMIN_FLAGS, scrape } from "../../support/admin.js";
import { ALL_QUESTIONS, fixture, startGateway, tempDir } from "../../support/index.js";
import { NO_DRAIN, writing } from "../eras/pairings.js";
import { specOf, startPool } from "./setup.js";

const STORED = new URL("../../fixtures/formats/isolation-v1.json", import.meta.url);
const NOTES = { name: "notes", command: "notes-server", args: ["--stdio"] };
const STORED_NAME = "e54111e604ccd9f109fa2794042095f8.json";

test("replacing shared workers is told to the caller, the log and the metrics, and is not needed again", async () => {
  const server = fixture("legacy");
  const people = (gateway) =>
    Promise.all(["ann", "bob"].map((subject) => gateway.client("modern", { subject, capabilities: ALL_QUESTIONS })));
  const gateway = await startGateway({ config: { mcpServers: { a: server }, limits: NO_DRAIN }, flags: ADMIN_FLAGS });
  const [ann, bob] = await people(gateway);
  await bob.call("a__counter");
  const question = { id: "q", method: "elicitation/create", params: { message: "Sure?" } };
  const failure = { id: "$ID", error: { code: -32603, message: "Something went wrong" } };
  const text = writing(question, failure).text.replace('"$ID"', "$$ID");
  const { error } = await ann.call("a__write", { text, silent: true });
  expect(error.message).toMatch(/replaced.*memory is lost/);
  await gateway.log.waitFor({ level: "warn", reason: "isolation" });
  expect((await scrape(gateway)).value("worker_evictions_total", { server: "a", reason: "isolation" })).toBe(1);

  const [annAgain, bobAgain] = await people(await gateway.restart());
  await bobAgain.call("a__counter");
  expect((await annAgain.callAnswering("a__ask")).value.answers[0][0].action).toBe("accept");
});

test("a home that cannot be written costs one warning, and the finding holds until the gateway stops", async () => {
  const [server, home] = [fixture("legacy"), join(tempDir(), "a-file")];
  writeFileSync(home, "");
  const { pool, send, log } = startPool(server, { home });
  expect((await send("ask")).parked).toBe(true);
  pool.reconfigure(specOf(server, { timeoutMs: 60_000 }));
  expect(pool.separate).toBe(true);
  expect(log.all({ level: "warn" })).toMatchObject([{ msg: expect.stringContaining("GATEHOUSE_HOME") }]);
});

test("a server that has become modern is forgotten", async () => {
  const [server, home] = [fixture("modern"), tempDir()];
  new IsolationMemory(home).remember(specOf(server));
  await startPool(server, { home }).pid();
  expect(new IsolationMemory(home).asksQuestions(specOf(server))).toBe(false);
});

test("a stored finding of version 1 is read and written, and holds for that server alone", () => {
  const [home, fresh] = [tempDir(), tempDir()];
  mkdirSync(join(home, "isolation"));
  copyFileSync(STORED, join(home, "isolation", STORED_NAME));
  const servers = [NOTES, { ...NOTES, name: "other" }, { ...NOTES, args: [] }];
  expect(servers.map((server) => new IsolationMemory(home).asksQuestions(server))).toEqual([true, false, false]);
  new IsolationMemory(fresh).remember(NOTES);
  const parsed = (file) => JSON.parse(readFileSync(file, "utf8"));
  expect(parsed(join(fresh, "isolation", STORED_NAME))).toEqual(parsed(STORED));
});
