import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startGateway, tempDir, waitUntilGone, writeConfig } from "../../support/index.js";
import { configOf, EVERY_LIST, named, RELOADED, reload, startPalette, TOOLS_CHANGED, toolNames } from "./setup.js";

const NOT_RELOADED = { msg: /was not reloaded/ };

/** No process starts for these, and the log names them on each reload. */
const fileWith = (name) => JSON.stringify({ mcpServers: { [name]: { command: "never-started", lazy: true } } });
const loaded = (gateway, name) => gateway.log.waitFor({ ...RELOADED, servers: [name] });

test("untouched servers keep their workers, running calls finish, and listeners hear of it", async () => {
  const [kept, changed, removed, added] = ["kept", "changed", "removed", "added"].map((name) =>
    named(name, "modern", { tool: ["hold", "inspect"] }),
  );
  const { gateway, client } = await startPalette({ kept, changed, removed });
  const calls = ["kept", "changed", "removed"].map((server) => client.openCall(`${server}__hold`));
  const [keptPid, changedPid, removedPid] = await Promise.all(
    [kept, changed, removed].map(async (server) => (await server.reached("hold")).pid),
  );
  const modernStream = await client.listen(EVERY_LIST);
  const legacyStream = await (await gateway.client("legacy")).stream();
  const atRemoved = await gateway.client("modern", { server: "removed" });
  const removedStream = await atRemoved.listen(EVERY_LIST);

  await reload(gateway, configOf({ added, kept, changed: { ...changed, env: { MODE: "new" } } }));

  for (const kind of ["tools", "prompts", "resources"])
    for (const { messages } of [modernStream, legacyStream])
      await messages.waitFor({ method: `notifications/${kind}/list_changed` });
  await gateway.log.waitFor({ msg: "worker ready", server: "added" });
  expect((await toolNames(client)).filter((name) => name.endsWith("hold"))).toEqual([
    "added__hold",
    "kept__hold",
    "changed__hold",
  ]);
  expect((await client.call("kept__inspect")).value.pid).toBe(keptPid);
  // The old worker serves until the new one is ready.
  const modeOfChanged = async () => (await client.call("changed__inspect", { env: ["MODE"] })).value.env;
  await expect.poll(modeOfChanged, { timeout: 30_000 }).toEqual({ MODE: "new" });
  expect((await (await gateway.client("modern", { server: "added" })).call("inspect")).value.server).toBe("added");
  expect((await client.call("removed__inspect")).error.data.reason).toBe("name_unknown");
  expect((await atRemoved.call("inspect")).status).toBe(404);
  expect((await removedStream.finished).result.resultType).toBe("complete");

  for (const server of [kept, changed, removed]) server.open("hold");
  const replies = await Promise.all(calls.map(({ finished }) => finished));
  expect(replies.map(({ value }) => value.pid)).toEqual([keptPid, changedPid, removedPid]);
  await Promise.all([changedPid, removedPid].map((pid) => waitUntilGone(pid)));
  expect(kept.starts()).toHaveLength(1);
});

test("a broken file changes nothing, and a new policy, tool list or disclosure needs no new worker", async () => {
  const a = named("a", "modern", { tool: ["echo", "pid"] });
  const { gateway, client } = await startPalette({ a });
  const stream = await client.listen(EVERY_LIST);
  const denyAll = { policy: [] };

  for (const broken of ['{ "mcpServers": { "a": ', configOf({}, { ...denyAll, polcy: [] })]) {
    const refused = gateway.log.next(NOT_RELOADED);
    gateway.writeConfig(broken);
    expect((await refused).cause).toMatch(/gatehouse\.json:\d+:\d+/);
    expect(await toolNames(client)).toEqual(["a__echo", "a__pid"]);
  }
  expect(stream.messages.all(TOOLS_CHANGED)).toEqual([]);

  await reload(gateway, configOf({ a }, { policy: [{ tools: ["echo"] }], modernOnly: true }));
  await stream.messages.waitFor(TOOLS_CHANGED);
  expect(await toolNames(client)).toEqual(["a__echo"]);
  expect((await client.call("a__pid")).status).toBe(403);
  expect((await gateway.log.waitFor({ msg: /only after a restart/ })).settings).toEqual(["modernOnly"]);

  await reload(gateway, configOf({ a }));
  await stream.messages.waitForCount(2, TOOLS_CHANGED);
  await reload(gateway, configOf({ a: { ...a, excludeTools: ["echo"], pinTools: true } }));
  await stream.messages.waitForCount(3, TOOLS_CHANGED);
  expect(await toolNames(client)).toEqual(["a__pid"]);

  await reload(gateway, configOf({ a }, { disclosure: "search" }));
  await stream.messages.waitForCount(4, TOOLS_CHANGED);
  expect(await toolNames(client)).toContain("search_tools");
  expect(a.starts()).toHaveLength(1);
});

test("a subscription outlives the replacement of its server's worker", async () => {
  const a = named("a", "legacy");
  const { gateway, client } = await startPalette({ a });
  const stream = await client.listen({ resourceSubscriptions: ["a://notes/one"] });
  await reload(gateway, configOf({ a: { ...a, env: { MODE: "new" } } }));
  await a.journal.waitForCount(2, { method: "resources/subscribe" });
  await client.call("a__update_resource");

  expect((await stream.messages.waitFor({ method: /updated/ })).params.uri).toBe("a://notes/one");
});

describe("the watch follows", () => {
  test("a write in place, an editor's backup and rename, and a file that was gone for a while", async () => {
    const gateway = await startGateway({ config: fileWith("first") });
    const file = gateway.configFile;

    writeFileSync(file, fileWith("equal"));
    await loaded(gateway, "equal");

    renameSync(file, `${file}~`);
    writeFileSync(file, fileWith("saved"));
    await loaded(gateway, "saved");

    const missed = gateway.log.next({ ...NOT_RELOADED, cause: /Cannot read/ });
    rmSync(file);
    await missed;
    writeFileSync(file, fileWith("back"));
    await loaded(gateway, "back");
  });

  test("a symbolic link's target, and a swapped folder as in a Kubernetes ConfigMap", async () => {
    const inFolder = join.bind(null, tempDir());
    for (const version of ["v1", "v2"]) {
      mkdirSync(inFolder(version));
      writeFileSync(inFolder(version, "mcp.json"), fileWith(version));
    }
    symlinkSync("v1", inFolder("..data"));
    symlinkSync("..data/mcp.json", inFolder("mcp.json"));
    const gateway = await startGateway({ configFile: inFolder("mcp.json") });

    writeConfig(fileWith("edited"), inFolder("v1", "mcp.json"));
    await loaded(gateway, "edited");

    symlinkSync("v2", inFolder("..next"));
    renameSync(inFolder("..next"), inFolder("..data"));
    await loaded(gateway, "v2");
  });

  test("an edit made while the gateway is starting", async () => {
    const configFile = join(tempDir(), "mcp.json");
    const next = writeConfig(fileWith("edited"));
    const editAtFirstWatch = `import fs from "node:fs";
      import { syncBuiltinESMExports } from "node:module";
      const { watch } = fs;
      fs.watch = (...args) => {
        if (fs.existsSync(${JSON.stringify(next)})) fs.renameSync(${JSON.stringify(next)}, ${JSON.stringify(configFile)});
        return watch(...args);
      };
      syncBuiltinESMExports();`;
    writeConfig(fileWith("first"), configFile);
    const nodeFlags = ["--import", `data:text/javascript,${encodeURIComponent(editAtFirstWatch)}`];
    const gateway = await startGateway({ configFile, nodeFlags });

    expect(await gateway.log.waitFor(RELOADED)).toMatchObject({ servers: ["edited"] });
  });
});

test("with --no-watch only SIGHUP reloads", async () => {
  const unwatched = await startGateway({ config: fileWith("first"), flags: ["--no-watch"] });
  const { configFile } = unwatched;
  // A gateway that does watch shows when the other would have noticed.
  const watched = await startGateway({ configFile });
  for (const name of ["second", "third"]) {
    writeConfig(fileWith(name), configFile);
    await loaded(watched, name);
  }
  expect(unwatched.log.all(RELOADED)).toEqual([]);

  unwatched.signal("SIGHUP");
  await loaded(unwatched, "third");
});
