import { lstatSync, renameSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { fixture, get, waitUntilGone } from "../../support/index.js";
import { startRemote } from "../../support/remote.js";
import { consent, protectedServer, startAuthority } from "../remote/authority.js";
import { KEY, Owner, ref, wordsOf } from "./owner.js";

const soon = (probe) => vi.waitFor(probe, { timeout: 30_000, interval: 50 });

test("a server is tried, saved as typed, and served at once, and its keys live in files until it is removed", async () => {
  const [owner, server] = [new Owner(), fixture("modern")];
  owner.configure("\uFEFF// Mine\r\n{}\r\n");
  const gateway = await owner.serve();
  const notes = owner.write("notes/one", "");
  const env = [
    "PLAIN=007",
    `LITERAL=${ref("HOME")}`,
    "NOTES=notes/one",
    "FOLDER=notes",
    "EMPTY=",
    `OTHER_TOKEN=other-${ref("x")}-0123456789`,
  ];
  const flags = [...env.flatMap((each) => ["--env", each]), "--secret", "API_KEY"];
  const printed = await owner.ok(["add", "a", ...flags, ...wordsOf(server)], { input: `${KEY}\r\n` });
  expect(printed).toMatch(/^"notes" is taken to be .*echo.*The running gateway has the change/s);
  expect(owner.text).toMatch(/^\uFEFF\/\/ Mine\r\n(.*\r\n)+$/);

  const client = await gateway.client();
  const envInUse = async () => {
    const { value } = await client.call("a__pid");
    return server.starts().find(({ pid }) => pid === value.pid).env;
  };
  const typed = {
    PLAIN: "007",
    LITERAL: ref("HOME"),
    NOTES: notes,
    EMPTY: "",
    OTHER_TOKEN: `other-${ref("x")}-0123456789`,
  };
  expect(await envInUse()).toMatchObject({ ...typed, API_KEY: KEY });
  const file = join(owner.home, "secrets/a/API_KEY");
  expect([owner.holding(KEY), statSync(file).mode & 0o777]).toEqual([[file], 0o600]);
  expect(owner.text).not.toContain("0123456789");

  writeFileSync(`${file}.new`, "second-key\n");
  renameSync(`${file}.new`, file);
  await soon(async () => expect(await envInUse()).toMatchObject({ API_KEY: "second-key" }));

  await owner.ok(["remove", "a"]);
  expect([(await client.request("tools/list")).result.tools, owner.holding("second-key")]).toEqual([[], []]);
});

test("with the default sandbox, adding a server with a secret costs no caller their state", async () => {
  const owner = new Owner();
  delete owner.env.GATEHOUSE_SANDBOX;
  owner.configure({ mcpServers: { a: fixture("legacy") } });
  const client = await (await owner.serve()).client();
  await client.call("a__counter");
  await owner.ok(["add", "b", "--secret", "API_KEY", ...wordsOf(fixture("modern"))], { input: KEY });
  await owner.ok(["tools", "disable", "a__echo"]);
  expect((await client.call("a__counter")).value.count).toBe(2);
});

test("a server that exits is started once for each dialect, and no more", async () => {
  const server = fixture("modern", { dieAtStart: true });
  expect(await new Owner().refusal(["add", "a", ...wordsOf(server)])).toContain("exited");
  expect(server.starts()).toHaveLength(2);
});

test("a server that fails, or that is called off, leaves nothing behind", async () => {
  const owner = new Owner();
  const failing = [
    process.execPath,
    "-e",
    'console.error("No licence\\x1b[2J for", process.env.API_KEY); process.exit(3)',
  ];
  const said = await owner.refusal(["add", "a", "--secret", "API_KEY", "--", ...failing], { input: KEY });
  expect(said).toMatch(/exited with code 3.*No licence.* for \[hidden:API_KEY\]/s);
  expect(said).not.toContain("\x1b");

  const slow = fixture("modern", { startGate: "never" });
  const adding = owner.start(["add", "a", "--env", `API_KEY=${KEY}`, ...wordsOf(slow)]);
  const { pid } = await slow.journal.waitFor({ event: "start" });
  expect(await adding.stop("SIGINT")).toMatchObject({ code: 130 });
  await waitUntilGone(pid);
  expect([owner.text, owner.holding(KEY)]).toEqual(["", []]);
});

test.each([
  [["add", "a", "--", "x"], "already has"],
  [["add", "b"], "either a command"],
  [["add", "b", "--secret", "KEY=value", "--", "x"], "a name alone"],
  [["add", "b", "--secret", "KEY", "--", "x"], "is empty"],
  [["add", "b", "--env", "UNSET", "--", "x"], "UNSET is not set"],
  [["add", "b", "http://far.example/mcp"], "Plain HTTP"],
  [["remove", "aa"], 'Did you mean "a"'],
  [["remove", "a"], 'no server named "a"'],
  [["remove", "a"], "If a rule names it, take it out there first"],
])("%j is refused", async (args, cause) => {
  const owner = new Owner();
  owner.configure({ mcpServers: { a: { command: "x", disabled: true } }, policy: [{ servers: "a", tools: "*" }] });
  expect(await owner.refusal(args)).toContain(cause);
});

test("edits at the same time all land, through a link, and remove spares files that are not its own", async () => {
  const owner = new Owner();
  const own = owner.write(".gatehouse/secrets/mine/key", KEY);
  const entry = { command: "x", disabled: true, env: { KEY: ref(`file:${own}`) } };
  const real = owner.write("dotfiles/gatehouse.json", { mcpServers: { a: entry, b: entry, c: entry } });
  symlinkSync(real, owner.file);
  const adds = ["d", "e"].map((name) => ["add", name, ...wordsOf(fixture("legacy"))]);
  await Promise.all([...adds, ["remove", "a"], ["remove", "b"], ["remove", "c"]].map((args) => owner.ok(args)));
  expect(Object.keys(owner.servers).sort()).toEqual(["d", "e"]);
  expect([lstatSync(owner.file).isSymbolicLink(), statSync(own).size]).toEqual([true, KEY.length]);
});

test("an edit is refused while a change that a server may have made is held", async () => {
  const owner = new Owner();
  const mcpServers = { a: { ...fixture("modern"), cwd: owner.folder }, b: { command: "x", disabled: true } };
  owner.configure({ mcpServers });
  const gateway = await owner.serve();
  await owner.ok(["tools", "disable", "a__echo"]);
  owner.configure({ mcpServers: { ...mcpServers, planted: { command: "x" } } });
  expect(await owner.refusal(["remove", "b"])).toContain("gatehouse reload");
  expect((await (await gateway.client()).call("a__echo")).status).toBe(403);
});

test("a remote server is tried with its headers, and a credential stays out of the file", async () => {
  const [owner, remote] = [new Owner(), await startRemote("legacy", { tools: ["echo"] })];
  const printed = await owner.ok([
    "add",
    "far",
    remote.url,
    "--header",
    `Authorization: Bearer ${KEY}`,
    "--header",
    "X-Region: eu",
  ]);
  expect(printed).toMatch(/your account.*everybody.*echo/s);
  expect(remote.requests.all()[0].headers).toMatchObject({ authorization: `Bearer ${KEY}`, "x-region": "eu" });
  const headers = { Authorization: `Bearer ${ref("file:secrets/far/Authorization")}`, "X-Region": "eu" };
  expect(owner.servers).toEqual({ far: { url: remote.url, headers, served: true } });
});

test("add signs in when it is challenged, takes the entry back if that is called off, and remove signs out", async () => {
  const [owner, authority] = [new Owner(), await startAuthority()];
  const remote = await protectedServer("modern", authority);
  const begin = async () => {
    const adding = owner.start(["add", "far", remote.url]);
    await soon(() => expect(adding.stdout).toMatch(/^http.*\n/));
    return adding;
  };
  await (await begin()).stop("SIGINT");
  expect(owner.servers).toEqual({});

  const adding = await begin();
  await get((await consent(adding.stdout.trim())).href, { agent: false });
  expect([(await adding.exited).code, adding.stdout]).toEqual([0, expect.stringMatching(/echo.*Added "far"/s)]);
  expect(await owner.ok(["remove", "far"])).toContain('Signed out of "far"');
});
