import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesystemServer, projectPath, startGateway, tempDir, writeConfig } from "../support/index.js";
import { run } from "./programs.js";

const PACKAGES = projectPath("node_modules");

test.each([
  ["minimal", () => "minimal"],
  ["with lists", (project) => ({ read: [PACKAGES], write: [project] })],
])(
  "%s: the filesystem server serves two users a project, but for the gateway's files in it",
  async (_form, sandboxFor) => {
    const project = tempDir();
    const [home, configFile] = [join(project, ".gatehouse"), join(project, ".cursor/mcp.json")];
    mkdirSync(join(project, ".cursor"));
    const files = { ...filesystemServer(project), sandbox: sandboxFor(project), isolation: "principal" };
    const config = readFileSync(writeConfig({ mcpServers: { files } }, configFile), "utf8");
    const gateway = await startGateway({ configFile, home });
    writeFileSync(join(home, "secret.json"), "planted");
    const [ann, bob] = await Promise.all(
      ["ann", "bob"].map((subject) => gateway.client("modern", { subject, server: "files" })),
    );
    const fails = async (name, args) => (await bob.call(name, args)).result.isError === true;

    const [draft, notes] = [join(project, ".cursor/draft"), join(project, "notes")];
    await ann.call("write_file", { path: draft, content: "Ann's notes" });
    expect(await fails("move_file", { source: draft, destination: notes })).toBe(false);
    expect((await bob.call("read_text_file", { path: notes })).text).toContain("Ann's notes");

    expect(await fails("read_text_file", { path: join(home, "secret.json") })).toBe(true);
    expect(await fails("write_file", { path: configFile, content: "{}" })).toBe(true);
    expect(await fails("write_file", { path: join(home, "ledger.json"), content: "{}" })).toBe(true);
    expect(await fails("move_file", { source: join(project, ".cursor"), destination: join(project, "moved") })).toBe(
      true,
    );
    expect(readFileSync(configFile, "utf8")).toBe(config);
  },
);

async function playwright(...flags) {
  const chromium = (await run("sh", ["-c", "command -v chromium"])).stdout.trim();
  const args = ["mcp", "--headless", "--browser", "chromium", "--executable-path", chromium, ...flags];
  return {
    command: join(PACKAGES, ".bin/playwright-core"),
    args: [...args, "--allow-unrestricted-file-access", ...(process.getuid() === 0 ? ["--no-sandbox"] : [])],
  };
}

const clientOf = (gateway, subject) => gateway.client("modern", { subject, server: "browser" });
const open = (client, path) => client.call("browser_navigate", { url: `file://${path}` });

/** Adds the subject to the page's storage, and gives what that then holds. */
async function visit(gateway, page, subject) {
  const client = await clientOf(gateway, subject);
  expect((await open(client, page)).text).toContain("A page");
  const script = `() => "<" + (localStorage.visits = (localStorage.visits ?? "") + "${subject};") + ">"`;
  return /<([a-z;]+)>/.exec((await client.call("browser_evaluate", { function: script })).text)?.[1];
}

test("with no flag, each caller has a browser of their own, which cannot open the gateway's files", async () => {
  const page = writeConfig("<title>A page</title>", join(tempDir(), "page.html"));
  const config = { mcpServers: { browser: { ...(await playwright("--isolated")), cwd: tempDir() } } };
  const gateway = await startGateway({ config, defaults: true });
  const visits = [];
  for (const subject of ["ann", "bob", "ann"]) visits.push(await visit(gateway, page, subject));
  expect(visits).toEqual(["ann;", "bob;", "ann;ann;"]);
  const planted = writeConfig("planted", join(gateway.home, "planted.txt"));
  expect((await open(await clientOf(gateway, "bob"), planted)).text).toContain("ERR_FILE_NOT_FOUND");
}, 120_000);

test("Playwright gives two users a lasting profile each, and file:// does not reach the secret", async () => {
  const project = tempDir();
  const home = join(project, ".gatehouse");
  writeFileSync(join(project, "page.html"), "<title>A page</title>");
  const browser = { ...(await playwright()), isolation: "principal", sandbox: { read: [project] } };
  const first = await startGateway({ config: { mcpServers: { browser } }, home });
  writeFileSync(join(home, "secret.json"), "planted");
  const page = join(project, "page.html");
  expect([await visit(first, page, "ann"), await visit(first, page, "bob")]).toEqual(["ann;", "bob;"]);
  expect((await open(await clientOf(first, "ann"), join(home, "secret.json"))).text).toContain("ERR_FILE_NOT_FOUND");
  const second = await first.restart();
  expect([await visit(second, page, "bob"), await visit(second, page, "ann")]).toEqual(["bob;bob;", "ann;ann;"]);
}, 120_000);
