import { describe, expect, test, vi } from "vitest";
import { ADMIN_FLAGS, adminGet, adminTokenOf } from "../../support/admin.js";
import { fixture, startGateway } from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { callAndGiveUp, FAULTS, localQuarry, remoteQuarry } from "./faults.js";

async function start(quarry, config) {
  const mcpServers = { meadow: { ...fixture(), workers: 1 }, quarry: quarry.entry };
  const gateway = await startGateway({
    config: { mcpServers, ...config },
    flags: [...ADMIN_FLAGS, "--remote-servers"],
  });
  const client = await gateway.client();
  const status = async () => (await adminGet(gateway, "/api/status", adminTokenOf(gateway))).json;
  const verdict = async () => (await status()).verdict;
  /** The other server's successes must hide nothing. */
  const says = (pattern, traffic) =>
    vi.waitFor(
      async () => {
        await traffic?.(client, quarry.tool);
        await client.call("meadow__echo");
        expect((await verdict()).text).toMatch(pattern);
      },
      { timeout: 20_000, interval: 50 },
    );
  await says(WELL);
  return { client, says, status, verdict };
}

const WELL = /^All is well$/;
const call = (client, tool) => client.call(tool);

describe.each([
  ["a local server", () => localQuarry()],
  ["a modern remote server", () => remoteQuarry("modern")],
  ["a legacy remote server", () => remoteQuarry("legacy")],
])("%s", (_, makeQuarry) => {
  test("is named for each fault, until its first success", async () => {
    const quarry = await makeQuarry();
    const { client, says, verdict } = await start(quarry);
    for (const { fault, traffic, says: symptom } of Object.values(FAULTS)) {
      expect((await client.call(quarry.tool)).error).toBeUndefined();
      quarry.spoil(fault);
      await says(symptom, traffic);
      expect((await verdict()).level).toBe("warning");
      quarry.mend();
      await (traffic === callAndGiveUp ? call : traffic)(client, quarry.tool);
      await says(WELL);
    }
  });
});

test("a server that failed a list and has recovered is well after a call, though nobody lists again", async () => {
  const quarry = await remoteQuarry("legacy");
  const { client, says } = await start(quarry);
  await client.call(quarry.tool);
  quarry.spoil("fail tools/list", "fail tools/call");
  await client.request("tools/list");
  await client.call(quarry.tool);
  await says(/quarry/);
  quarry.mend();
  await client.call(quarry.tool);
  await says(WELL);
});

test("a remote server that breaks off every call is named", async () => {
  const quarry = await remoteQuarry();
  const { client, says, status } = await start(quarry);
  quarry.spoil("drop tools/call");
  await says(/quarry failed its last call: .*broke off/, call);
  // Whoever shows a problem ends the sentence.
  expect((await status()).servers[1].faults[0].problem).toMatch(/[^.]$/);
  quarry.mend();
  await client.call(quarry.tool);
  await says(WELL);
});

test("a server whose callers give up while their own workers start is named", async () => {
  const quarry = localQuarry("legacy", { isolation: "principal", dialect: "legacy", lazy: true });
  quarry.spoil("hang initialize");
  const { says } = await start(quarry);
  await says(/quarry does not answer/, callAndGiveUp);
});

test("a server that hangs on the list that a call needs is named before the list's time is up", async () => {
  const quarry = localQuarry();
  quarry.spoil("hang tools/list");
  const { says } = await start(quarry, { limits: { listTimeout: "1m" } });
  await says(/quarry does not answer/, callAndGiveUp);
});

test("a server that fails its list and answers calls stays named, and is asked again only once", async () => {
  const quarry = localQuarry();
  const { client, says, verdict } = await start(quarry);
  const lists = () => quarry.server.received({ method: "tools/list" }).length;
  await client.call(quarry.tool);
  quarry.spoil("fail tools/list");
  await client.request("tools/list");
  const before = lists();
  await says(/missing from tools\/list/, call);
  await vi.waitFor(() => expect(lists()).toBe(before + 1), 20_000);
  for (let made = 0; made < 5; made++) await client.call(quarry.tool);
  expect([lists(), (await verdict()).level]).toEqual([before + 1, "warning"]);
});

test("a tool's own error and a caller's single mistake are no concern", async () => {
  const { client, verdict } = await start(localQuarry());
  await client.call("quarry__raw", { json: '{"content":[],"isError":true}' });
  await client.call("quarry__fail", { code: -32602, message: "no such row" });
  await client.call("quarry__echo", {}, { token: null });
  expect(await verdict()).toEqual({ level: "ok", text: "All is well" });
});

test("a call that fails before it gets to its server is named, on that server's own endpoint too", async () => {
  const issuer = Object.assign(await startIssuer(), { down: true });
  const gateway = await startGateway({
    config: { mcpServers: { meadow: fixture() } },
    flags: [...ADMIN_FLAGS, "--issuer", issuer.url],
  });
  const token = await issuer.token({ aud: gateway.urlOf("meadow") });
  const client = await gateway.client("modern", { server: "meadow", token });
  expect((await client.call("echo")).status).toBe(503);
  const { verdict } = (await adminGet(gateway, "/api/status", adminTokenOf(gateway))).json;
  expect(verdict.text).toMatch(/The gateway failed a request: .*could not get the token's key/);
});
