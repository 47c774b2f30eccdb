import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, load, oneServer, ref, refusal, write } from "../../../support/config-files.js";
import { loadSettings } from "../../../support/settings.js";

const url = "https://far.example/mcp";
const flags = { remoteServers: true };
const env = { KEY: "k" };
const headers = { Authorization: "Bearer k" };
const one = (far, top) => ({ file: { mcpServers: { far }, ...top }, flags, env });
const ISSUERS = ["https://one.example", "https://two.example"];
const tokenExchange = { endpoint: `${ISSUERS[0]}/token`, clientId: "gateway", clientSecret: ref("KEY") };
const ownFile = ref(`file:keys/${ref("caller.subject")}.txt`);

test.each([
  ["Claude Code", { mcpServers: { far: { type: "http", url, headers: { Authorization: `Bearer ${ref("KEY")}` } } } }],
  ["Cursor", { mcpServers: { far: { url, headers: { authorization: `Bearer ${ref("env:KEY")}` } } } }],
  ["Windsurf", { mcpServers: { far: { serverUrl: url, headers: { Authorization: "Bearer k", Accept: "*/*" } } } }],
  ["Gemini CLI", { mcpServers: { far: { httpUrl: url, timeout: 5000, headers: { Authorization: "Bearer k" } } } }],
  [
    "Continue",
    {
      mcpServers: [
        { name: "far", type: "streamable-http", url, requestOptions: { headers: { Authorization: "Bearer k" } } },
      ],
    },
  ],
  ["opencode", { mcp: { far: { type: "remote", url, oauth: false, headers: { Authorization: "Bearer {env:KEY}" } } } }],
  ["VS Code", { servers: { far: { type: "http", url, headers, gallery: true, version: "1.0.0" } }, inputs: [] }],
  [
    "Cline",
    { mcpServers: { far: { type: "streamableHttp", url, headers, disabled: false, autoApprove: [], timeout: 60 } } },
  ],
  ["Roo Code", { mcpServers: { far: { type: "streamable-http", url, headers, alwaysAllow: [], disabledTools: [] } } }],
  ["Copilot CLI", { mcpServers: { far: { type: "http", url, headers, tools: ["*"] } } }],
  ["Zed", { context_servers: { far: { url, headers, enabled: true } } }],
])("a remote entry of %s is read", (_, file) => {
  const [server] = load({ file, flags, env }).settings.servers;
  expect([server.name, server.remote]).toEqual(["far", { url, headers: { authorization: ["Bearer k"] } }]);
});

test("a remote entry of Codex's TOML is read", () => {
  const file = `[mcp_servers.far]
url = "${url}"
bearer_token_env_var = "KEY"
http_headers = { "X-Region" = "eu" }
env_http_headers = { "X-Set" = "KEY", "X-Unset" = "UNSET" }
startup_timeout_sec = 20
tool_timeout_sec = 90
enabled_tools = ["find"]
scopes = ["read"]
oauth_resource = "${url}"
`;
  const [server] = load({ file, name: "config.toml", flags, env }).settings.servers;
  expect(server).toMatchObject({ timeoutMs: 90_000, includeTools: ["find"] });
  const all = { authorization: ["Bearer k"], "x-region": ["eu"], "x-set": ["k"] };
  expect(server.remote).toEqual({ url, headers: all, oauth: { scopes: ["read"] } });
});

test("of a client's oauth, our members are read and each of the others gets a notice", () => {
  const oauth = { clientId: "a", clientSecret: ref("KEY"), scopes: "read write", callbackPort: 3118, enabled: true };
  const { settings, notices } = load(one({ url, oauth }));
  const { enabled, ...ours } = oauth;
  expect(settings.servers[0].remote.oauth).toEqual({ ...ours, clientSecret: "k", scopes: ["read", "write"] });
  expect(notices).toEqual([expect.stringContaining("oauth.enabled")]);
});

test("an entry that is marked as served needs no flag, unless there is an issuer", () => {
  const served = (top) =>
    load({ file: { mcpServers: { far: { url, served: true }, other: { url } }, ...top } }).settings.servers;
  expect([served().map(({ name }) => name), served({ issuer: ISSUERS[0] })]).toEqual([["far"], []]);
});

test("a variable with no braces in a header gets a notice", () => {
  const { notices } = load(one({ httpUrl: url, headers: { Authorization: "Bearer $KEY" } }));
  expect(notices).toEqual([expect.stringContaining("sent as it stands")]);
});

test("without the flag a remote entry is skipped unread, and a reload cannot turn the flag on", () => {
  const file = { mcpServers: { far: { url, headers: { Key: ref("UNSET") } } } };
  const { settings, notices } = load({ file });
  expect([settings.servers, notices[0]]).toEqual([[], expect.stringContaining("--remote-servers")]);
  const changed = { config: write("changed.json", { ...file, remoteServers: true }) };
  expect(loadSettings({ flags: changed, env: {} }, settings).settings.servers).toEqual([]);
});

test.each([
  [{ type: "sse", url }, "HTTP+SSE"],
  [{ transport: { type: "sse", url } }, "HTTP+SSE"],
  [{ url: "wss://far.example" }, "WebSocket"],
])("%j is skipped with the reason", (far, reason) => {
  const { settings, notices } = load(one(far));
  expect([settings.servers, notices[0]]).toEqual([[], expect.stringContaining(reason)]);
});

test.each([
  [{ url: "http://far.example/mcp" }, {}, "allowHttp"],
  [{ url: "https://ann:pw@far.example" }, {}, "Credentials go in headers"],
  [{ type: "http" }, {}, 'no "url"'],
  [{ url, header: {} }, {}, 'Did you mean "headers"'],
  [{ url, headers: { "X Key": "a" } }, {}, "header's name"],
  [{ url, headers: { Key: "a\nb" } }, {}, "one line of ASCII"],
  [{ url, headers: { Key: "a", KEY: "b" } }, {}, "given twice"],
  [{ url, tokenExchange }, {}, "never the gateway's own"],
  [{ url, tokenExchange, headers: { Authorization: "a" } }, { issuer: ISSUERS[0] }, "Remove that from the headers"],
  [{ url, tokenExchange: { ...tokenExchange, endpoint: "http://one.example" } }, { issuer: ISSUERS[0] }, "https://"],
  [{ url, tokenExchange }, { issuer: ISSUERS }, 'Give the server an "issuer"'],
  [{ url, headers: { Key: ownFile } }, { issuer: ISSUERS }, 'Give the server an "issuer"'],
  [
    { command: "server", isolation: "principal", env: { KEY: ownFile } },
    { issuer: ISSUERS },
    'Give the server an "issuer"',
  ],
  [{ url, tokenExchange, issuer: ISSUERS[1] }, { issuer: ISSUERS[0] }, "does not trust this issuer"],
  [{ command: "server", isolation: "shared", env: { KEY: ownFile } }, {}, 'Set isolation to "principal"'],
])("%j is refused", (far, top, remedy) => {
  expect(refusal(one(far, top))).toContain(remedy);
});

test("a refused URL or header is not repeated, since it may hold a key", () => {
  const far = { url: "https://ann:hunter2@far.example/?key=hunter2", headers: { Key: "hunter2\n", "hunter2 x": "" } };
  expect(refusal(one(far))).not.toContain("hunter2");
});

test("the folder of callers' own files, and a header's file, are hidden from sandboxed servers", () => {
  const file = oneServer({ sandbox: "minimal" });
  file.mcpServers.far = { url, headers: { Own: ownFile, Shared: ref(`file:${write("shared.key", "k\n")}`) } };
  const [local, far] = load({ file, flags }).settings.servers;
  expect(local.sandbox.hidden).toEqual(expect.arrayContaining([join(folder, "keys"), join(folder, "shared.key")]));
  expect([far.sandbox, far.remote.headers.shared]).toEqual([undefined, ["k"]]);
});

test("a header that is filled in with a line break stops only its own server", () => {
  const file = { mcpServers: { far: { url, headers: { Key: ref("KEY") } }, other: { url } } };
  const { servers } = load({ file, flags, env: { KEY: "the key\n" } }).settings;
  expect(servers.map(({ lacks }) => lacks)).toEqual([expect.stringContaining("one line of ASCII"), undefined]);
});
