import { homedir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { folder, lacks, load, oneServer, ref, refusal, write } from "../../support/config-files.js";

const serverOf = (entry, sources) => load({ file: oneServer(entry), ...sources }).settings.servers[0];

describe("reading", () => {
  test("a BOM, CRLF, comments and trailing commas change nothing", () => {
    const file = '\uFEFF{\r\n// Mine\r\n"mcpServers": { /* one */ "a": { "command": "server", },\r\n},\r\n}\r\n';
    expect(load({ file })).toEqual(load({ file: oneServer() }));
  });

  test("an error names its line, column and key", () => {
    const message = refusal({
      file: '{\r\n  "mcpServers": {\r\n    "My Files": { "command": "x", "args": ["a", {}] }\r\n  }\r\n}',
    });
    expect(message).toContain(`${join(folder, "gatehouse.json")}:3:49 mcpServers["My Files"].args[1]: `);
  });

  test.each([
    ["", "is empty"],
    ["[]", "holds no object"],
    ['{ "mcpServers": { "a": ', "not valid JSON"],
    ['{ "cwd": "C:\\Programs" }', "backslash twice"],
    ['{ "policy": [], "policy": [{ "tools": "*" }] }', ":1:17 policy: This key is written twice"],
    ['{ "policy": [{ "tools": "*", "claims": { "__proto__": "x" } }] }', "reserved"],
    [Buffer.from("\uFEFF{}", "utf16le"), "Save it as UTF-8"],
    [{ version: 2, mcpServers: 7 }, /^[^\n]*Upgrade Gatehouse[^\n]*$/],
  ])("unusable file %# is refused with its cause", (file, cause) => {
    expect(refusal({ file })).toMatch(cause);
  });

  test("a missing file is reported where it was named", () => {
    expect(refusal({ env: { GATEHOUSE_CONFIG: join(folder, "none") } })).toMatch(
      /^GATEHOUSE_CONFIG: Cannot read .*ENOENT/,
    );
  });
});

describe("servers", () => {
  test("servers come from the file or from a command, and not from both or neither", () => {
    const policy = [{ servers: "default", tools: "*" }];
    expect(load({ file: { policy }, command: ["x"] }).settings).toMatchObject({
      mergesServers: false,
      policy: [{ servers: ["default"] }],
    });
    expect(load({ file: { servers: { a: { command: "x" } } } }).settings.mergesServers).toBe(true);
    expect(refusal({ file: oneServer(), command: ["x"] })).toContain('a command after "--" too');
    expect(load({ file: {} }).settings).toMatchObject({ mergesServers: true, servers: [] });
    expect(refusal({ command: [], env: { GATEHOUSE_HOME: folder } })).toContain("no server to serve");
    expect(refusal({ file: { ...oneServer(), servers: { a: { command: "x" } } } })).toContain("same name");
  });

  test("the last server can be disabled", () => {
    const { settings, notices } = load({ file: oneServer({ disabled: true, args: [ref("UNSET")] }) });
    expect(settings.servers).toEqual([]);
    expect(notices).toEqual([expect.stringContaining("No server is enabled")]);
  });

  test("where no server is started, neither servers nor their variables are needed", () => {
    expect(load({ command: [], serversOptional: true }).settings.servers).toEqual([]);
    const entry = {
      command: ref("A"),
      workers: ref("B"),
      isolation: ref("C"),
      env: { K: ref("input:key"), W: ref("caller.subject") },
      envFile: "none",
    };
    expect(serverOf(entry, { serversOptional: true }).name).toBe("a");
  });

  test("paths start from the file's folder or from home", () => {
    expect([serverOf({ cwd: "work" }).cwd, serverOf({ cwd: "~/work" }).cwd]).toEqual([
      join(folder, "work"),
      join(homedir(), "work"),
    ]);
  });

  test("envFile lies under env, and never passes on the gateway's own variables", () => {
    write(".env", `\uFEFFA=1\r\n# Mine\r\nB="two ${ref("A")}"\r\nC=file\r\nGATEHOUSE_SECRET=x\r\n`);
    expect(serverOf({ envFile: ".env", env: { C: 3 } }).env).toEqual({ A: ["1"], B: [`two ${ref("A")}`], C: ["3"] });
  });

  test.each([
    ["a line of spaces", "A=1\n \t\nB=2\n"],
    ["indents", "  A=1\n\tB=2\n"],
    ["variables that are commented out", 'A=1\n  # C="3\nB="2"\n# D=4'],
    ["carriage returns alone", "A=1\rB=2\r"],
  ])("an envFile with %s loses and gains no variable", (_, text) => {
    write(".env", text);
    expect(serverOf({ envFile: ".env" }).env).toEqual({ A: ["1"], B: ["2"] });
  });

  test("an envFile keeps the lines of a quoted value, and is refused for a name with a space", () => {
    write(".env", 'A="x\n  # y\n"\n');
    expect(serverOf({ envFile: ".env" }).env).toEqual({ A: ["x\n  # y\n"] });
    write(".env", "set A=hunter2\n");
    expect(lacks({ file: oneServer({ envFile: ".env" }) })).toMatch(/^(?!.*hunter2).*not NAME=VALUE/);
  });

  test.each([
    [{ command: undefined }, 'no "command"'],
    [{ args: "-y x" }, "Write a list"],
    [{ args: [1.1] }, "text in quotes"],
    [{ env: { "A=B": "x" } }, "needs a name"],
    [{ env: { A: [] } }, "env.A: Write text"],
    [{ type: "stdoi" }, "stdio"],
    [{ workers: 17 }, "workersPerServer"],
  ])("an entry with %j is refused", (entry, cause) => {
    expect(refusal({ file: oneServer(entry) })).toContain(cause);
  });
});

describe("keys of other programs", () => {
  test("each foreign key and remote entry is skipped with a notice", () => {
    const entry = {
      autoApprove: [],
      alwaysAllow: [],
      dev: {},
      version: "1.0",
      comment: "",
      trust: true,
      path: "",
      name: "",
      icon: "",
    };
    const file = oneServer({ ...entry, env: null, cwd: "" }, { globalShortcut: "", inputs: [], ide: {}, theme: "" });
    Object.assign(file.mcpServers, { b: { url: ref("input:url") }, c: { type: "sse", serverUrl: "" } });
    const { settings, notices } = load({ file });
    expect(settings.servers).toEqual(load({ file: oneServer() }).settings.servers);
    expect(notices.filter((notice) => notice.includes("Skipped"))).toHaveLength(Object.keys(entry).length + 6);
  });

  test.each([
    [{ timeout: 60 }, { timeoutMs: 60_000 }, "60 seconds"],
    [{ timeout: 30_000 }, { timeoutMs: 30_000 }, "30000 milliseconds"],
    [{ timeout: 0 }, { timeoutMs: 300_000 }, "always has a timeout"],
    [{ env: { A: "$KEY" } }, { env: { A: ["$KEY"] } }, "as it stands"],
    [{ command: "npx -y x" }, { command: "npx -y x" }, 'in "args"'],
  ])("%j gets a notice of how it was read", (entry, server, notice) => {
    expect(load({ file: oneServer(entry) })).toMatchObject({
      settings: { servers: [server] },
      notices: [expect.stringContaining(notice)],
    });
  });

  test.each(["Policy", "polcy", "ploicy", "pollicey", "policies", "policy ", "rules"])(
    "%j is refused as a slip for policy",
    (key) => {
      expect(refusal({ file: oneServer({}, { [key]: [] }) })).toContain('Did you mean "policy"?');
    },
  );

  test.each([
    [{}, { public_url: "" }, '"publicUrl"'],
    [{}, { "allow-hosts": [] }, '"allowHost"'],
    [{}, { requestsPerMinute: 1 }, 'in "limits"'],
    [{}, { lazy: true }, "in a server's entry"],
    [{}, { secret: "" }, "GATEHOUSE_SECRET"],
    [{}, { gatehouse: { policy: [] } }, "at the top level"],
    [{}, { audit: { file: "a", claim: "b" } }, 'Did you mean "claims"?'],
    [{}, { limits: { colour: 1 } }, "Use one of"],
    [{ isolaton: "principal" }, {}, '"isolation"'],
    [{ policy: [] }, {}, "at the top level"],
    [{ disabled: true, policy: [] }, {}, "at the top level"],
  ])("%j in a server and %j at the top are refused", (entry, top, remedy) => {
    expect(refusal({ file: oneServer(entry, top) })).toContain(remedy);
  });
});

describe("substitution", () => {
  test("variables are filled in once, with no shell", () => {
    const env = { A: "a", EMPTY: "", NESTED: `${ref("A")} $& ${ref("caller.subject")}` };
    const args = [
      ref("A") + ref("env:A"),
      ref("EMPTY"),
      ref("EMPTY:-d"),
      `$${ref("A")}`,
      "$(id) $A",
      ref("NESTED"),
      ref("userHome"),
    ];
    expect(serverOf({ args, env: { N: ref("NESTED") } }, { env })).toMatchObject({
      args: ["aa", "", "d", ref("A"), "$(id) $A", env.NESTED, homedir()],
      env: { N: [env.NESTED] },
    });
  });

  test("settings outside the servers are filled in too", () => {
    expect(load({ file: oneServer({}, { port: ref("PORT") }), env: { PORT: "81" } }).settings.port).toBe(81);
  });

  test("the workspace is the folder around an editor's own", () => {
    expect(serverOf({ args: [ref("workspaceFolder")] }, { name: ".vscode/mcp.json" }).args).toEqual([folder]);
  });

  test("a flag's value is left alone, but for the caller", () => {
    const flags = { isolation: "principal", env: [`W=${ref("A")}-${ref("caller.claims.https://x.example/team")}`] };
    expect(load({ flags }).settings.servers[0].env).toEqual({
      W: [`${ref("A")}-`, { caller: "claim", name: "https://x.example/team" }],
    });
  });

  test.each([
    [{ args: [ref("UNSET")] }, "UNSET is not set"],
    [{ args: [ref("constructor")] }, "is not set"],
    [{ env: { A: ref("input:key") } }, "prompt"],
    [{ args: [ref("{ secrets.KEY }")] }, "Continue"],
    [{ args: [ref("command:python.interpreterPath")] }, "its own client"],
    [{ args: [ref("config:notes.folder")] }, "its own client"],
    [{ args: [ref("workspaceFolder:api")] }, "its own client"],
    [{ env: { A: ref("user_config.api_key") } }, "its own client"],
    [{ env: { A: ref("file:none") } }, "Cannot read"],
    [{ envFile: "none" }, "Cannot read"],
    [{ excludeTools: [ref("UNSET")] }, "UNSET is not set"],
  ])("%j stops that server alone", (entry, cause) => {
    const { settings, notices } = load({
      file: { mcpServers: { a: { command: "a", ...entry }, b: { command: "b" } } },
    });
    const [a, b] = settings.servers;
    expect([a.lacks, a.command, b.lacks, b.command]).toEqual([expect.stringContaining(cause), "", undefined, "b"]);
    expect(notices).toEqual([expect.stringContaining('"a" cannot start')]);
  });

  test.each([
    [{ args: [ref("GATEHOUSE_SECRET")] }, "never passed on"],
    [{ env: { A: ref("env:gatehouse_secret:-x") } }, "never passed on"],
    [{ env: ["GATEHOUSE_SECRET"] }, "never passed on"],
    [{ env: { A: ref(`A:-${ref("B")}`) } }, "cannot fill in"],
    [{ env: { A: ref("caller.subject") }, isolation: "shared" }, 'isolation to "principal"'],
    [{ env: { A: ref("caller.token") }, isolation: "principal" }, "The caller has only"],
    [{ args: [ref("caller.subject")], isolation: "principal" }, 'only in "env"'],
  ])("%j is refused", (entry, cause) => {
    expect(refusal({ file: oneServer(entry), env: { GATEHOUSE_SECRET: "s".repeat(32), B: "b" } })).toContain(cause);
  });
});

test("a file pasted with its Markdown fence is told so", () => {
  expect(refusal({ file: `\`\`\`json\n${JSON.stringify(oneServer())}\n\`\`\`\n` })).toMatch(
    /:1:1: .*Remove the ``` lines/,
  );
});

test("an error gives each mistake with its place, and without", () => {
  const mistake = {
    text: expect.stringContaining(`${join(folder, "gatehouse.json")}:2:1 port: This value`),
    message: expect.stringMatching(/^This value/),
    passing: false,
  };
  expect(() => load({ file: '{\n"port": "none" }' })).toThrow(expect.objectContaining({ mistakes: [mistake] }));
});

test('isolation "auto" becomes the default with a notice, also under a shared top level', () => {
  const { settings, notices } = load({ file: oneServer({ isolation: "auto" }, { isolation: "shared" }) });
  expect([settings.servers[0].isolation, notices]).toEqual([undefined, [expect.stringContaining('"auto" is gone')]]);
});
