import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { KEY, Owner, ref } from "./owner.js";

const program = (name, more) => ({ command: name, ...more });

test("each server comes once, with every copy's restrictions and no key, and a second run adds nothing", async () => {
  const owner = new Owner();
  const project = join(owner.folder, "work");
  const notes = program("notes", { args: ["--api-key", KEY], env: { DB: `postgres://ann:${KEY}@db/notes`, PORT: 1 } });
  const files = [
    owner.write(".config/Claude/claude_desktop_config.json", { mcpServers: { notes, git: program("git-one") } }),
    owner.write(".cursor/mcp.json", {
      mcpServers: {
        memo: { ...notes, env: { PORT: "1", DB: notes.env.DB }, includeTools: ["read_*", "find"] },
        git: program("git-two"),
      },
    }),
    owner.write(".claude.json", {
      mcpServers: { notes },
      projects: { [project]: { mcpServers: { files: program("files", { args: ["."] }) } } },
    }),
    owner.write(".claude/settings.json", { permissions: { deny: ["mcp__notes__read_diary"] } }),
    owner.write(".gemini/settings.json", {
      mcpServers: { notes: { ...notes, includeTools: ["read_all", "read_diary", "erase"] } },
    }),
    owner.write(".codex/config.toml", '[mcp_servers.git]\ncommand = "git-one"\nenabled = false\n'),
  ];
  const contents = () => files.map((file) => readFileSync(file, "utf8"));
  const before = contents();
  expect(await owner.ok(["import"])).toMatch(/notes .*Claude Desktop, Claude Code, Cursor, Gemini CLI.*add --yes/s);
  expect(owner.text).toBe("");

  expect(await owner.ok(["import", "--yes"])).not.toContain(KEY);
  expect(owner.servers).toEqual({
    notes: program("notes", {
      args: ["--api-key", ref("file:secrets/notes/api-key")],
      env: { DB: `postgres://ann:${ref("file:secrets/notes/DB")}@db/notes`, PORT: 1 },
      includeTools: ["read_all", "read_diary"],
      excludeTools: ["read_diary"],
    }),
    git: program("git-one", { disabled: true }),
    files: program("files", { args: ["."], cwd: project }),
    "git-2": program("git-two"),
  });
  const first = owner.text;
  expect(await owner.ok(["import", "--yes"])).toContain("nothing to import");
  expect([owner.text, owner.holding(KEY).length, contents()]).toEqual([first, 2, before]);
});

test("a key moves into a file under the short names for a password too", async () => {
  const owner = new Owner();
  const env = { MYSQL_PASS: KEY, ADO_PAT: KEY, BYPASS: "cache" };
  owner.write(".cursor/mcp.json", { mcpServers: { db: program("db", { env }) } });
  await owner.ok(["import", "--yes"]);
  expect(owner.servers.db.env).toEqual({
    MYSQL_PASS: ref("file:secrets/db/MYSQL_PASS"),
    ADO_PAT: ref("file:secrets/db/ADO_PAT"),
    BYPASS: "cache",
  });
});

test("a stricter copy of a saved server tightens it, and one that is switched off is only pointed out", async () => {
  const owner = new Owner();
  const mcpServers = {
    a: program("a", { excludeTools: ["w*"] }),
    b: program("b", { includeTools: ["r*", "w"] }),
    c: program("c"),
  };
  owner.configure({ mcpServers });
  owner.write(".cursor/mcp.json", {
    mcpServers: {
      mine: program("a", { disabledTools: ["write", "erase", "drop"] }),
      b: program("b", { includeTools: ["read", "list"] }),
      c: program("c", { disabled: true }),
    },
  });
  expect(await owner.ok(["import"])).toMatch(/mine .*saved as "a", but a client forbids more.*"c" is still served/s);
  expect(owner.servers).toEqual(mcpServers);

  expect(await owner.ok(["import", "--yes"])).toContain('"b" now hides');
  expect(owner.servers).toEqual({
    a: program("a", { excludeTools: ["w*", "erase", "drop"] }),
    b: program("b", { includeTools: ["read"] }),
    c: program("c"),
  });
  expect(await owner.ok(["import", "--yes"])).toContain("nothing to import");
});

test("a key is moved from a command line or from JSON, and a name that only looks like one stays", async () => {
  const owner = new Owner();
  const args = ["/srv/sk-learn-experiments-of-may", "https://git.example/a-repository-with-quite-a-long-name"];
  owner.write(".config/Code/User/settings.json", "// Nothing yet\n");
  owner.write(".cursor/mcp.json", {
    mcpServers: {
      line: program(`env API_KEY=${KEY} npx server`),
      json: program("json", { args: ["--config", JSON.stringify({ apiKey: KEY })] }),
      plain: program("plain", { args }),
    },
  });
  const printed = await owner.ok(["import", "--yes"]);
  expect(printed + owner.text).not.toMatch(new RegExp(`${KEY}|passed over`));
  expect([owner.servers.json.args[1], owner.servers.plain.args]).toEqual([
    `{"apiKey":"${ref("file:secrets/json/config")}"}`,
    args,
  ]);
  expect(await owner.refusal(["import", "none.json"])).toContain("no file");
});

test("what cannot be taken is left out and named, and costs no other server", async () => {
  const owner = new Owner();
  owner.write(".cursor/mcp.json", "{ broken");
  const causes = {
    asks: [program("a", { env: { KEY: ref("input:key") } }), "on a terminal"],
    open: [program("b", { args: [ref("workspaceFolder")] }), "whichever project"],
    boxed: [program("c", { sandboxEnabled: true }), "in a sandbox"],
    filtered: [program("d", { toolFilter: {} }), "cannot honour"],
    slip: [program("e", { exludeTools: ["x"] }), "Did you mean"],
    wrong: [program("f", { args: "-y" }), "Write a list"],
    off: [program("g", { disabled: true }), "switched off"],
    mirror: [{ url: "http://localhost:8080/mcp" }, "this gateway"],
    bridge: [program("npx", { args: ["mcp-remote", "http://127.0.0.1:8080/servers/a/mcp"] }), "this gateway"],
  };
  const servers = Object.fromEntries(Object.entries(causes).map(([name, [entry]]) => [name, entry]));
  const far = { type: "http", url: `https://far.example/mcp?api_key=${KEY}` };
  owner.write(".config/Code/User/mcp.json", { servers: { ...servers, far, good: program("good") } });
  const printed = await owner.ok(["import", "--yes"]);
  for (const [name, [, cause]] of Object.entries(causes))
    expect(printed).toMatch(new RegExp(`Left out: ${name}.*${cause}`));
  expect([Object.keys(owner.servers), printed]).toEqual([["good"], expect.stringContaining("Cursor was passed over")]);

  expect(await owner.ok(["import", "--yes", "--remote-servers"])).not.toContain(KEY);
  expect(owner.servers.far).toEqual({
    url: `https://far.example/mcp?api_key=${ref("file:secrets/far/url")}`,
    served: true,
  });
  expect(await owner.refusal(["import", ".cursor/mcp.json", "--yes"])).toContain("not valid JSON");
  expect(await owner.refusal(["import", owner.file, "--yes"])).toContain("never changed");
});

test("a project's server no longer depends on its file", async () => {
  const owner = new Owner();
  const entry = program("a", { args: [ref("workspaceFolder")], envFile: ".env", env: { A: ref("file:key") } });
  await owner.ok(["import", owner.write("work/.vscode/mcp.json", { servers: { a: entry } }), "--yes"]);
  const work = (path = "") => join(owner.folder, "work", path);
  const env = { A: ref(`file:${work(".vscode/key")}`) };
  expect(owner.servers.a).toEqual(program("a", { args: [work()], envFile: work(".env"), env, cwd: work() }));
});
