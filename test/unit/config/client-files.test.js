import { symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { folder, lacks, load, oneServer, ref, refusal, write } from "../../support/config-files.js";

const LAUNCH = { command: "server", args: ["-v"], env: { KEY: "value" } };
const X = { command: "x" };
const served = (sources) => load(sources).settings.servers;
const names = (sources) => served(sources).map(({ name }) => name);
const said = (sources) => load(sources).notices.join("\n");
const codex = (text) => ({ name: ".codex/config.toml", file: `[mcp_servers.a]\ncommand = "x"\n${text}` });
const opencode = (top) => ({ file: { mcp: { a: { type: "local", command: ["x"] } }, ...top } });
const zed = (agent) => ({ file: { context_servers: { a: X }, agent } });

describe("each client's file gives the same server", () => {
  test.each([
    [
      "Zed",
      "settings.json",
      { audio: {}, session: {}, context_servers: { a: { source: "custom", enabled: true, ...LAUNCH } } },
    ],
    [
      "an older Zed",
      "settings.json",
      { context_servers: { a: { command: { path: "server", args: ["-v"], env: LAUNCH.env }, settings: {} } } },
    ],
    [
      "Codex",
      "config.toml",
      '\uFEFFmodel = "m"\r\nnotify = ["say", "done"]\r\n[mcp_servers.a] # mine\r\ncommand = "server"\r\nargs = ["-v",]\r\nstartup_timeout_sec = 20\r\n[mcp_servers.a.env]\r\nKEY = \'value\'\r\n',
    ],
    [
      "opencode",
      "opencode.jsonc",
      {
        logLevel: "DEBUG",
        server: { port: 1 },
        mcp: { a: { type: "local", command: ["server", "-v"], environment: LAUNCH.env, timeout: 5000 } },
      },
    ],
    [
      "Claude Code",
      ".claude.json",
      {
        numStartups: 3,
        oauthAccount: {},
        mcpServers: { a: { type: "stdio", ...LAUNCH } },
        projects: { "/p": { allowedTools: [], mcpServers: { b: X } } },
      },
    ],
    ["Claude Code in a project", ".claude.json", { projects: { [process.cwd()]: { mcpServers: { a: LAUNCH } } } }],
    [
      "Gemini CLI",
      "settings.json",
      { hooks: {}, security: {}, tools: {}, mcpServers: { a: { ...LAUNCH, trust: true } } },
    ],
    ["VS Code's settings", "settings.json", { "editor.tabSize": 2, mcp: { inputs: [], servers: { a: LAUNCH } } }],
    [
      "a dev container",
      "devcontainer.json",
      { image: "i", customizations: { vscode: { mcp: { servers: { a: LAUNCH } } } } },
    ],
    [
      "Cline",
      "cline_mcp_settings.json",
      { mcpServers: { a: { ...LAUNCH, autoApprove: [], disabled: false, transportType: "stdio" } } },
    ],
    ["Windsurf", "mcp_config.json", { mcpServers: { a: { ...LAUNCH, disabledTools: [] } } }],
    [
      "Continue",
      "config.json",
      { experimental: { modelContextProtocolServers: [{ name: "a", transport: { type: "stdio", ...LAUNCH } }] } },
    ],
    ["a list named mcp with entries like ours", "agent.json", { mcp: { a: { ...LAUNCH, args: [ref("UNSET:--v")] } } }],
    ["an entry that has a socket's address too", "mcp.json", { mcpServers: { a: { ...LAUNCH, tcp: "localhost:1" } } }],
    ["a file that a plugin's manifest names", "plugin/servers.json", { a: LAUNCH }],
    ["a Claude plugin", "plugin/.mcp.json", { a: LAUNCH }],
    [
      "Goose",
      "goose/config.yaml",
      `GOOSE_MODEL: m
extensions:
  developer: { type: builtin, name: developer, enabled: true }
  a:
    name: A
    type: stdio
    enabled: true
    cmd: server
    args: [-v]
    envs: { KEY: value }
    env_keys: []
    available_tools: []
    description: null
    timeout: 300
`,
    ],
    [
      "Continue's YAML",
      ".continue/config.yaml",
      "\uFEFFname: Mine\r\nversion: 2.0.0\r\nrules: [Be brief]\r\nmcpServers:\r\n- uses: some/block\r\n- name: a # mine\r\n  command: server\r\n  args:\r\n  - -v\r\n  env:\r\n    KEY: value\r\n",
    ],
    ["a file with a version of its own", "mcp.json", { version: "1.0", mcpServers: { a: LAUNCH } }],
  ])("%s", (_, name, file) => {
    const flags = { sandbox: "off" };
    const [own] = served({ file: { mcpServers: { a: LAUNCH } }, flags });
    const [server, ...more] = served({ name, file, flags });
    expect([{ ...server, cwd: undefined }, ...more]).toEqual([own]);
  });
});

test("every list of a file is served, and in Claude Code's a project's server replaces the user's", () => {
  expect(names({ file: oneServer({}, { context_servers: { b: X } }) })).toEqual(["a", "b"]);
  const projects = { [process.cwd()]: { mcpServers: { a: X } }, "/other": { mcpServers: { c: X } } };
  const file = oneServer({}, { projects });
  expect(served({ file })).toMatchObject([{ name: "a", command: "x", cwd: process.cwd() }]);
  expect(said({ file })).toContain('Skipped: "c"');
});

test("a server that a file names for two clients is served once", () => {
  const file = oneServer({}, { context_servers: { a: X } });
  expect([served({ file }), said({ file })]).toMatchObject([
    [{ command: "server" }],
    expect.stringContaining("same name"),
  ]);
  expect(refusal({ file: oneServer({}, { servers: { a: X } }) })).toContain("same name");
});

test("the keys of an entry that is not served are not judged, but a policy in it is still found", () => {
  const far = { url: "https://far.example/mcp", header: {}, port: 443 };
  const mcpServers = { a: { ...X, maxResults: 5 }, far, off: { ...X, disabled: ref("OFF"), arg: [] } };
  const env = { OFF: "yes" };
  expect(names({ file: { mcpServers }, env })).toEqual(["a"]);
  expect(refusal({ file: { mcpServers }, env, flags: { remoteServers: true } })).toContain('Did you mean "headers"?');
  expect(refusal({ file: { mcpServers: { far: { ...far, policy: [] } } } })).toContain("belongs at the top level");
});

test("opencode's file may have no server, or only one that another file defines", () => {
  const file = { logLevel: "DEBUG", server: { port: 1 } };
  expect(names({ name: "opencode.json", file })).toEqual([]);
  expect(names(opencode({ mcp: { a: { command: ["x"] }, b: { enabled: true } } }))).toEqual(["a"]);
});

test("Codex's keys for headers are read in a plugin's file too", () => {
  const a = { url: "https://far.example/mcp", bearer_token_env_var: "KEY", http_headers: { Region: "eu" } };
  const [{ headers }] = served({ file: { mcpServers: { a }, remoteServers: true }, env: { KEY: "k" } });
  expect(headers).toEqual({ Authorization: ["Bearer k"], Region: ["eu"] });
});

describe("a remote server's OAuth client", () => {
  const url = "https://far.example/mcp";
  const flags = { remoteServers: true };

  test.each([
    [
      "Cursor",
      {
        file: {
          mcpServers: { a: { url, auth: { CLIENT_ID: "id", CLIENT_SECRET: ref("env:S"), scopes: ["r", "w"] } } },
        },
      },
      { clientSecret: "s" },
    ],
    [
      "Codex",
      {
        name: "config.toml",
        file: `[mcp_servers.a]\nurl = "${url}"\nscopes = ["r", "w"]\noauth = { client_id = "id", callback_port = 5555 }`,
      },
      { callbackPort: 5555 },
    ],
    [
      "opencode",
      {
        file: { mcp: { a: { type: "remote", url, oauth: { clientId: "id", clientSecret: "{env:S}", scope: "r w" } } } },
      },
      { clientSecret: "s" },
    ],
    [
      "a form with blanks",
      {
        file: { mcpServers: { a: { url, oauth: { clientId: "id", clientSecret: "", issuer: null, scopes: "r w" } } } },
      },
      {},
    ],
  ])("is read as %s writes it", (_, sources, more) => {
    const { settings, notices } = load({ ...sources, flags, env: { S: "s" } });
    expect([settings.servers[0].remote.oauth, notices]).toEqual([{ clientId: "id", scopes: ["r", "w"], ...more }, []]);
  });

  test("stops its server alone if opencode's variable for it is not set", () => {
    const file = { mcp: { a: { type: "remote", url, oauth: { clientId: "{env:UNSET}" } } } };
    expect(lacks({ file, flags })).toContain("UNSET");
  });
});

test("a policy in a client's file counts, and a slip for it is refused", () => {
  expect(load(opencode({ policy: [{ tools: "read" }] })).settings.policy).toHaveLength(1);
  expect(refusal(opencode({ polcy: [] }))).toContain('Did you mean "policy"?');
});

test("a Zed extension's server is skipped with the reason", () => {
  const file = { context_servers: { a: X, b: { source: "extension", settings: {} } } };
  expect([names({ file }), said({ file })]).toEqual([["a"], expect.stringContaining("Zed extension")]);
});

test("placeholders are read as the file's own client reads them", () => {
  const env = { A: "a" };
  const [fromCodex] = served({
    ...codex(`args = ["${ref("A")}"]\nenv_vars = ["A", "B"]\ntool_timeout_sec = 1.5`),
    env,
  });
  expect([fromCodex.args, fromCodex.env, fromCodex.timeoutMs]).toEqual([[ref("A")], { A: ["a"] }, 1500]);
  write("key", "k\n");
  const file = { mcp: { a: { command: ["x", "{env:A}{env:B}", "{file:key}", ref("A")] } } };
  expect(served({ file, env })[0].args).toEqual(["a", "k", ref("A")]);
});

test("an argument that names the entry's own variable is left for the server", () => {
  const entry = { args: [`Authorization:${ref("AUTH")}`], env: { AUTH: "Bearer k" } };
  expect(served({ file: oneServer(entry) })[0].args).toEqual(entry.args);
  expect(lacks({ file: { mcpServers: { a: { ...X, ...entry }, b: { ...X, args: entry.args } } } })).toContain("AUTH");
});

test.each([
  ["config.txt", "extensions:\n  a:\n    cmd: x\n", "ends in .yaml"],
  ["config.yaml", "a: 1\na: hunter2\n", /^(?!.*hunter2).*config\.yaml:2:1: .*duplicate key/],
  ["config.yaml", "a:\u00a01\rb: 2\r", /config\.yaml:1:1: .*plain spaces/],
  ["config.yaml", "a: &a [*a]\n", "nested more than"],
  ["config.yaml", "mcpServers:\n  a:\n    command: x\n    workers: many\n", "config.yaml:4:14 mcpServers.a.workers"],
  ["config.toml", "```toml\na = 1\n```", "Remove the ``` lines"],
  ["config.toml", "a =\u00a01", "plain spaces"],
  ["config.txt", codex("").file, "ends in .toml"],
  ["config.toml", '[mcp_servers.a]\nkey = "hunter2', /^(?!.*hunter2).*config\.toml:2:\d+: This is not valid TOML/s],
  ["config.toml", `${"a.".repeat(20_000)}a = 1`, "nested more than"],
  ["config.toml", `a = ${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nested"],
  ["mcp.json", `{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`, "nested more than"],
  ["mcp.json", `{"a":${"[}".repeat(20_000)}`, "nested more than"],
  ["mcp.json", { version: "2.0" }, "Upgrade"],
])("%s, case %#, is refused with its cause", (name, file, cause) => {
  expect(refusal({ name, file })).toMatch(cause);
});

describe("restrictions", () => {
  test.each([
    [{ mcp: { allowed: ["a"] } }, {}, "mcp.allowed"],
    [{ mcp: { allowed: ["a", "b"], excluded: ["b"] } }, {}, "mcp.excluded"],
    [{ disabledMcpjsonServers: ["b"] }, {}, "disabledMcpjsonServers"],
    [{ deniedMcpServers: [{ serverName: "b" }] }, {}, "deniedMcpServers"],
    [{}, { toolFilter: { tag: "safe" } }, "cannot honour"],
    [{}, { disabledTools: { erase: true } }, "cannot honour"],
    [{}, { enabled: false }, ""],
  ])("%j and %j leave a server out", (top, entry, cause) => {
    const file = { mcpServers: { a: X, b: { ...X, ...entry } }, ...top };
    expect([names({ file }), said({ file })]).toEqual([["a"], expect.stringContaining(cause)]);
  });

  test.each([
    { mcp: { allowed: [] } },
    { admin: { mcp: { enabled: false } } },
    { tools: { sandbox: "docker" } },
    { policyPaths: ["p"] },
  ])("%j leaves every server out", (top) => {
    const file = oneServer({}, top);
    expect([names({ file }), said({ file })]).toEqual([[], expect.stringContaining('"a" is not served')]);
  });

  test.each([
    [{ file: oneServer({ includeTools: ["r", "w"], excludeTools: ["w"] }) }, ["r", "w"], ["w"]],
    [{ file: oneServer({ includeTools: [] }) }, [], undefined],
    [{ file: oneServer({ disabledTools: ["", "w "] }) }, undefined, ["w"]],
    [{ file: oneServer({ tools: ["*"], disabledTools: ["w"] }) }, undefined, ["w"]],
    [{ file: oneServer({ tools: ["r", "w"], allowedTools: ["r"] }) }, ["r"], undefined],
    [{ file: oneServer({}, { tools: { exclude: ["mcp_a_w", "a__v", "u"] } }) }, undefined, ["w", "v", "u"]],
    [
      { file: oneServer({}, { permissions: { deny: ["mcp__a__w", "mcp__b", "Bash(rm *)"], ask: ["mcp__a__v"] } }) },
      undefined,
      ["w", "v"],
    ],
    [{ file: oneServer({}, { permissions: { deny: ["mcp__a"] } }) }, [], undefined],
    [
      codex('enabled_tools = ["r", "w"]\ndisabled_tools = ["w"]\n[mcp_servers.a.tools.v]\napproval_mode = "prompt"'),
      ["r", "w"],
      ["w", "v"],
    ],
    [opencode({ tools: { "a*": false } }), [], undefined],
    [opencode({ tools: { bash: false, "*_w": false, a_v: false } }), undefined, ["*_w", "w", "v"]],
    [opencode({ permission: { "*": "deny", a_r: "allow", b_w: "allow" } }), ["r"], undefined],
    [opencode({ permission: { a_w: "deny", "*": "allow" } }), undefined, undefined],
    [
      zed({
        profiles: { write: { context_servers: { a: { tools: { w: false } } } } },
        tool_permissions: { tools: { "mcp:a:v": { default: "deny" } } },
      }),
      undefined,
      ["w", "v"],
    ],
    [
      zed({
        default_profile: "p",
        profiles: { p: { enable_all_context_servers: false, context_servers: { a: { tools: { r: true } } } } },
      }),
      ["r"],
      undefined,
    ],
  ])("%j limits the tools", (sources, include, exclude) => {
    const [{ includeTools, excludeTools }] = served(sources);
    expect([includeTools, excludeTools]).toEqual([include, exclude]);
  });
});

test.each(["plugin/.mcp.json", "plugin/.claude-plugin/plugin.json", "plugin/gemini-extension.json"])(
  "in %s, the plugin's folder is known",
  (name) => {
    const args = [ref("CLAUDE_PLUGIN_ROOT"), ref("CLAUDE_PLUGIN_ROOT:-."), `${ref("extensionPath")}${ref("/")}a`];
    const version = name.endsWith(".mcp.json") ? undefined : "2.1.0";
    const [server] = served({ name, file: oneServer({ args }, { version }) });
    expect(server.args).toEqual([join(folder, "plugin"), join(folder, "plugin"), join(folder, "plugin/a")]);
  },
);

test("Gemini's $NAME is filled in, in its files alone, and one that a variable needs must be set", () => {
  const env = { HOST: "db", TOOL: "w", OFF: "b" };
  const entry = {
    args: ["$HOST/$HOST", "$1 $UNSET"],
    env: { URL: "x://$HOST", WORD: "pa$word", LOUD: "PA$$WORD" },
    excludeTools: ["$TOOL"],
  };
  const file = {
    mcpServers: { a: { ...X, ...entry }, b: X, c: { ...X, env: { KEY: "$UNSET" } } },
    mcp: { excluded: ["$OFF"] },
  };
  expect(served({ name: ".gemini/settings.json", file, env })).toMatchObject([
    {
      args: ["db/db", "$1 $UNSET"],
      env: { URL: ["x://db"], WORD: ["pa$word"], LOUD: ["PA$$WORD"] },
      excludeTools: ["w"],
    },
    { name: "c", lacks: expect.stringContaining("UNSET") },
  ]);
  expect(served({ name: ".cursor/mcp.json", file, env })[0].args).toEqual(entry.args);
});

test("in VS Code's file, null takes a variable away and ~ is the home", () => {
  const file = { env: { A: "shared" }, servers: { a: { command: "~/bin/x", env: { A: null, B: 1 } } } };
  const [{ command, env, unsetEnv }] = served({ file });
  expect([command, env, unsetEnv]).toEqual([join(homedir(), "bin/x"), { B: ["1"] }, ["A"]]);
});

test("a rule finds its server under each client's spelling of the name", () => {
  const file = {
    mcpServers: { "my db.v2": X, Notes: X },
    mcp: { excluded: ["notes"] },
    tools: { exclude: ["my db.v2__a", "mcp_my_db.v2_b"] },
    permissions: { deny: ["mcp__my_db_v2__c", "mcp__my db.v2__d"] },
  };
  expect(served({ file })).toMatchObject([{ excludeTools: ["a", "b", "c", "d"] }]);
  write("named/permission.yaml", "user:\n  never_allow: [myfiles__a, githubtools__b]\n");
  const goose = "extensions:\n  My Files: { cmd: x }\n  gh: { cmd: x, name: GitHub Tools }\n";
  const [files, gh] = served({ name: "named/config.yaml", file: goose });
  expect([files.excludeTools[0], gh.excludeTools[1]]).toEqual(["a", "b"]);
});

test.each([{ command: ref("BLANK") }, { url: `${ref("BLANK")}/mcp` }, { ...X, timeout: ref("BLANK") }])(
  "a blank variable stops only the server that cannot do without it: %j",
  (a) => {
    const [good, bad] = served({ file: { remoteServers: true, mcpServers: { good: X, a } }, env: { BLANK: "" } });
    expect([good.lacks, bad.command]).toEqual([undefined, ""]);
    expect(bad.lacks).toContain("BLANK is empty");
  },
);

test("a file holds a secret also where a URL's password has an unescaped slash", () => {
  const holds = (url) => load({ file: oneServer({ args: [url] }) }).settings.configHoldsSecret;
  expect(["postgres://ann:p/w@db", "http://site:8080/@ann", "http://[::1]/@ann"].map(holds)).toEqual([
    true,
    false,
    false,
  ]);
});

test("Goose's entries keep their digits, keys and restrictions", () => {
  write("goose/permission.yaml", "user:\n  never_allow: [a__w]\n  always_allow: [a__r]\n");
  const file = `extensions:
  a: &a { type: stdio, cmd: x, args: [1.10, 007, 0x1F, no, "\${A}"], env_keys: [KEY], available_tools: [r, w], timeout: 4000 }
  b: { <<: *a, enabled: false }
  far: { type: streamable_http, uri: "https://far.example/", headers: { Key: "k \${KEY}" }, env_keys: [KEY] }
`;
  expect(served({ name: "goose/config.yaml", file, env: { KEY: "k" }, flags: { remoteServers: true } })).toMatchObject([
    {
      args: ["1.10", "007", "0x1F", "no", ref("A")],
      env: { KEY: ["k"] },
      includeTools: ["r", "w"],
      excludeTools: ["w"],
      timeoutMs: 4e6,
    },
    { url: "https://far.example/", headers: { Key: ["k k"] } },
  ]);
});

describe("a project's .mcp.json", () => {
  const sources = { name: "claude/.mcp.json", file: { mcpServers: { a: X, b: X } } };

  test("is served in the project, with what the settings beside it forbid", () => {
    write("claude/.claude/settings.json", { permissions: { deny: ["mcp__a__w"] }, sandbox: { enabled: true } });
    write("claude/.claude/settings.local.json", { permissions: { ask: ["mcp__a__v"] }, disabledMcpjsonServers: ["b"] });
    expect(served(sources)).toMatchObject([{ name: "a", cwd: join(folder, "claude"), excludeTools: ["w", "v"] }]);
  });

  test("is refused if those settings cannot be read", () => {
    write("claude/.claude/settings.local.json", '{ "permissions": ');
    expect(refusal(sources)).toMatch(/settings\.local\.json:1:\d+: This is not valid JSON/);
    write("loop/.mcp.json", {});
    symlinkSync(".claude", join(folder, "loop/.claude"));
    expect(refusal({ ...sources, name: "loop/.mcp.json" })).toMatch(/Cannot read .*settings\.json/);
  });

  test.each(["", "\uFEFF\r\n", "// Nothing yet\r\n"])("is served if those settings are only %j", (blank) => {
    write("blank/.claude/settings.json", blank);
    expect(names({ ...sources, name: "blank/.mcp.json" })).toEqual(["a", "b"]);
  });

  test.each([
    [{ env: { API_KEY: ref("KEY"), SSH_KEY: "~/.ssh/id", COLOUR: "green" }, args: ["--token", ref("KEY")] }, false],
    [{ env: { API_KEY: "literal" }, disabled: true }, true],
    [{ env: { API_KEY: ref("KEY:-literal") } }, true],
    [{ env: { DB: "postgres://ann:literal@db" } }, true],
    [{ args: ["--token", "literal"] }, true],
    [{ args: ["--header", "Authorization: Bearer literal"] }, true],
  ])("with %j holds a literal secret: %s", (entry, holds) => {
    const { settings } = load({ name: "keys/.mcp.json", file: oneServer(entry), env: { KEY: "k" } });
    expect(settings.configHoldsSecret).toBe(holds);
  });
});

describe("the workspace", () => {
  test("is never the home folder, however that is spelt", () => {
    symlinkSync(join(write("ann/.cursor/mcp.json", {}), "../.."), join(folder, "link"));
    vi.stubEnv("HOME", join(folder, "link"));
    onTestFinished(() => vi.unstubAllEnvs());
    const file = oneServer({ args: [ref("workspaceFolder")] });
    expect(lacks({ name: "ann/.cursor/mcp.json", file })).toContain("has no meaning");
  });

  test.each([".vscode", ".cursor", ".gemini", ".windsurf"])(
    "a path that is not beside a file in %s starts from the project",
    (editor) => {
      write("project/.env", "FROM=project");
      write(`project/${editor}/beside/.keep`, "");
      const name = `project/${editor}/mcp.json`;
      const [a, b] = served({
        name,
        file: { mcpServers: { a: { ...X, cwd: "tools", envFile: ".env" }, b: { ...X, cwd: "beside" } } },
      });
      expect([a.cwd, a.env, b.cwd]).toEqual([
        join(folder, "project/tools"),
        { FROM: ["project"] },
        join(folder, "project", editor, "beside"),
      ]);
      expect(said({ name, file: oneServer({ cwd: "." }) })).toContain("The editor takes");
      expect(load({ name, file: oneServer() })).toMatchObject({
        settings: { project: join(folder, "project"), servers: [{ cwd: join(folder, "project"), explicitCwd: false }] },
        notices: [],
      });
    },
  );

  test.each([
    "Code/User",
    "Code - Insiders/User/profiles/1a",
    "Code/User/globalStorage/roo/settings",
    ".codeium/windsurf",
  ])("there is none in %s", (profile) => {
    const file = oneServer({ args: [ref("workspaceFolder")] });
    expect(lacks({ name: `${profile}/mcp.json`, file })).toContain("has no meaning");
  });
});

describe("secrets in files", () => {
  const SECRET = "s".repeat(32);

  test("they lose one final newline, are not filled in again, and are listed for the sandbox", () => {
    const files = [
      write("secret", `${SECRET}\r\n`),
      write("url", "redis://r\n"),
      write(".env", ""),
      write("keys/a", `${ref("A")}\n\n`),
    ];
    const file = oneServer(
      { envFile: ".env", env: { KEY: `k ${ref(`file:${ref("KEYS")}/a`)}` } },
      { redisUrl: ref("file:url"), isolation: "shared" },
    );
    const { settings } = load({ file, env: { GATEHOUSE_SECRET_FILE: files[0], KEYS: "keys" } });
    expect(settings).toMatchObject({
      secret: SECRET,
      redisUrl: "redis://r",
      servers: [{ env: { KEY: [`k ${ref("A")}\n`] } }],
    });
    expect(settings.secretFiles.toSorted()).toEqual(files.toSorted());
  });

  test("the variable wins over its file, with a notice", () => {
    const { settings, notices } = load({ env: { GATEHOUSE_SECRET: SECRET, GATEHOUSE_SECRET_FILE: "none" } });
    expect([settings.secret, notices]).toEqual([SECRET, [expect.stringContaining("GATEHOUSE_SECRET is set too")]]);
  });

  test("a file that is missing, empty or the gateway's own is not used", () => {
    const using = (path) => oneServer({ env: { KEY: ref(`file:${path}`) } });
    expect(refusal({ env: { GATEHOUSE_SECRET_FILE: join(folder, "none") } })).toMatch(
      /^GATEHOUSE_SECRET_FILE: Cannot read/,
    );
    expect(refusal({ env: { GATEHOUSE_SECRET_FILE: write("empty", "\n") } })).toContain("32 bytes");
    expect(lacks({ file: using("~/no-such-key") })).toContain(`Cannot read ${join(homedir(), "no-such-key")}`);
    expect(refusal({ file: using("secret"), env: { GATEHOUSE_SECRET_FILE: write("secret", SECRET) } })).toContain(
      "never passed on",
    );
  });

  test("an envFile's escaped quote is a quote inside double quotes alone", () => {
    write(".env", `A="pa\\"ss"\nexport B='pa\\"ss'\nC="C:\\dir"\n`);
    expect(served({ file: oneServer({ envFile: ".env" }) })[0].env).toEqual({
      A: ['pa"ss'],
      B: ['pa\\"ss'],
      C: ["C:\\dir"],
    });
  });

  test("an envFile may have Windows' paths, and a name that cannot be read stops its server", () => {
    const file = oneServer({ envFile: ".env" });
    write(".env", `DIR="C:\\repos"\nKEY="one\na+b/c==\n"\n`);
    expect(served({ file })[0].env).toEqual({ DIR: ["C:\\repos"], KEY: ["one\na+b/c==\n"] });
    write(".env", "Log:Level = 1\n");
    expect(lacks({ file })).toContain('to "env"');
  });

  test("a % in a Redis password that encodes nothing is itself", () => {
    const passwordIn = (redisUrl) =>
      decodeURIComponent(new URL(load({ flags: { redisUrl, isolation: "shared" } }).settings.redisUrl).password);
    expect(["redis://:pa%ss@r", "rediss://u:a%40b@r/1"].map(passwordIn)).toEqual(["pa%ss", "a@b"]);
  });
});
