// A server's card, the verdict and the metrics show one record.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, ownerToken, scrape } from "../../support/admin.js";
import { fixture, startGateway, tempDir } from "../../support/index.js";
import { eventually } from "../faults/setup.js";

const program = join(tempDir(), "program");
const names = ["crashing", "erring", "unlisted", "surveyed", "broken", "patient"];
const servers = Object.fromEntries(names.map((name) => [name, fixture()]));
let gateway;
let token;
beforeAll(async () => {
  servers.broken.open("die-at-start");
  const mcpServers = { ...servers, missing: { command: program, lazy: true } };
  gateway = await startGateway({ config: { mcpServers }, flags: [...ADMIN_FLAGS, "--sandbox", "off"], defaults: true });
  token = await ownerToken(gateway);
});

const clientOf = (server) => gateway.client("modern", { server });
const status = async () => (await adminGet(gateway, "/api/status", token)).json;

/** Waits for a state, requires the verdict and the metrics to agree with it, and gives the server's record. */
async function shown(name, state) {
  let last;
  await eventually(async () => {
    const { servers: records, verdict } = await status();
    last = { ...records.find((record) => record.name === name), verdict: verdict.text };
    return last.state;
  }).toBe(state);
  const faults = (await scrape(gateway)).value("server_faults", { server: name });
  const faulty = state === "degraded" || state === "failing";
  expect([new RegExp(`\\b${name}\\b`).test(last.verdict), faults > 0]).toEqual([faulty, faulty]);
  return last;
}

test("a server that keeps crashing is degraded, also while a new process is up", async () => {
  const client = await clientOf("crashing");
  await client.call("crash", { stderr: "first" });
  await client.call("crash", { stderr: "out of cheese" });
  await gateway.log.waitForCount(3, { server: "crashing", msg: "worker ready" });
  const { verdict, stderr } = await shown("crashing", "degraded");
  expect(stderr.at(-1)).toBe("out of cheese");
  expect(verdict).toContain("crashing keeps crashing (2 times)");
  expect(verdict).not.toContain("cheese");
});

test.each([
  ["erring", "tools/call", { name: "echo" }],
  ["unlisted", "tools/list", {}],
])("the server %s is degraded while it fails %s", async (name, method, params) => {
  const client = await clientOf(name);
  await client.call("echo");
  await shown(name, "ready");
  servers[name].open(`fail ${method}`);
  for (let count = 0; count < 3; count++) await client.request(method, params);
  expect((await shown(name, "degraded")).verdict).toMatch(new RegExp(`${name} .*JSON-RPC error`));
  servers[name].close(`fail ${method}`);
  await client.request(method, params);
  await shown(name, "ready");
});

test("a list that the owner's page finds failing is a fault, and the page's own list hides no caller's", async () => {
  const survey = () => adminGet(gateway, "/api/palette", token);
  await shown("surveyed", "ready");
  servers.surveyed.open("fail tools/list");
  await survey();
  expect((await shown("surveyed", "degraded")).verdict).toContain("surveyed is missing from tools/list");
  servers.surveyed.close("fail tools/list");
  await survey();
  await shown("surveyed", "ready");

  const client = await clientOf("surveyed");
  await client.call("echo");
  servers.surveyed.open("fail tools/list");
  await client.request("tools/list");
  await survey();
  await shown("surveyed", "degraded");
  servers.surveyed.close("fail tools/list");
  await client.request("tools/list");
  await shown("surveyed", "ready");
});

test("a server that cannot start has its cause and remedy, and none of that is left once it has started", async () => {
  const client = await clientOf("broken");
  expect(await shown("broken", "failing")).toMatchObject({
    failure: "exited with code 3",
    remedy: expect.stringContaining("stderr"),
    stderr: ["fixture: cannot start"],
  });
  for (let count = 0; count < 3; count++) await Promise.all([client.call("echo"), client.request("tools/list")]);
  servers.broken.close("die-at-start");
  expect(await shown("broken", "ready")).toMatchObject({ faults: [], stderr: [] });
});

test("a lazy server whose command does not exist is failing until the command does, and nothing is started", async () => {
  expect((await shown("missing", "failing")).remedy).toContain("Install the program");
  writeFileSync(program, "", { mode: 0o755 });
  await shown("missing", "dormant");
});

test("giving up on calls that have reported progress is no fault, and giving up on silent ones is", async () => {
  const client = await clientOf("patient");
  const giveUp = async (name, args, options) => {
    const cancelled = servers.patient.journal.next({ event: "cancelled" });
    const call = client.openCall(name, args, options);
    await servers.patient.journal.next({ event: "waiting" });
    // A caller who leaves sooner has only changed their mind.
    await new Promise((resolve) => setTimeout(resolve, 250));
    call.hangUp();
    await cancelled;
  };
  await client.call("echo");
  for (let count = 0; count < 2; count++)
    await giveUp("progress", { steps: 2, gates: [null, "never"] }, { meta: { progressToken: 1 } });
  await shown("patient", "ready");
  for (let count = 0; count < 2; count++) await giveUp("hold");
  expect((await shown("patient", "degraded")).verdict).toContain("patient does not answer");
});
