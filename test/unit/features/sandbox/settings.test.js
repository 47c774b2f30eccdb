import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir, writeConfig } from "../../../support/index.js";
import { loadSettings } from "../../../support/settings.js";

function load(server, top, { project = tempDir() } = {}) {
  mkdirSync(join(project, ".vscode"), { recursive: true });
  const config = writeConfig(
    { ...top, servers: { a: { command: "a", ...server } } },
    join(project, ".vscode/mcp.json"),
  );
  const { settings, notices } = loadSettings({ flags: { config }, env: { GATEHOUSE_HOME: "/home" } });
  return { settings, sandbox: settings.servers[0].sandbox, notices: notices.join("\n"), config };
}

test("the sandbox is minimal by default, and a server's own key wins", () => {
  expect(load({}).sandbox).toMatchObject({ lists: undefined, byDefault: true });
  expect(load({}, { sandbox: "minimal" }).sandbox.byDefault).toBe(false);
  expect(load({}, { sandbox: "off" }).sandbox).toBeUndefined();
  expect(load({ sandbox: "off" }, { sandbox: "minimal" }).sandbox).toBeUndefined();
  expect(load({ sandbox: {} }, { sandbox: "off" }).sandbox.lists).toMatchObject({
    read: [],
    write: [],
    network: false,
  });
});

test("every file that the settings name is hidden, and a project's own is read-only", () => {
  const [envFile, key] = ["env", "key"].map((name) => join(tempDir(), name));
  for (const file of [envFile, key]) writeFileSync(file, "A=1");
  const top = { tlsCert: "/cert", tlsKey: key, auditFile: "/audit" };
  const { sandbox, config } = load({ sandbox: "minimal", envFile, env: { KEY: `\${file:${key}}` } }, top);
  expect(sandbox.hidden).toEqual(["/home", "/audit", envFile, key].sort());
  expect(sandbox.readOnly).toContain(config);
});

test("a project's file is hidden if it holds a secret", () => {
  const { sandbox, config } = load({ env: { API_KEY: "a-literal-secret" } });
  expect([sandbox.hidden.includes(config), sandbox.readOnly.includes(config)]).toEqual([true, false]);
});

test.each([true, "docker", { filesystem: { allowWrite: ["."] } }, { network: { allowedDomains: [] } }])(
  "another program's sandbox %j is a notice",
  (value) => {
    for (const { sandbox, notices } of [load({ sandbox: value }), load({}, { sandbox: value })]) {
      expect(sandbox).toMatchObject({ byDefault: true });
      expect(notices).toMatch(/sandbox: Skipped/);
    }
  },
);

test.each(["minimall", "Minimal", { raed: ["."] }, { read: ["."], netwrk: true }, { write: 1 }])(
  "the slip %j is an error",
  (sandbox) => expect(() => load({ sandbox })).toThrow(/servers\.a\.sandbox/),
);

test("VS Code's relative paths start from the workspace", () => {
  const project = tempDir();
  const filesystem = { allowWrite: ["out"], denyRead: [".env"], denyWrite: ["./out/keep"] };
  expect(load({ sandboxEnabled: true, sandbox: { filesystem } }, {}, { project }).sandbox.lists).toMatchObject({
    write: [join(project, "out")],
    denyRead: [join(project, ".env")],
    denyWrite: [join(project, "out/keep")],
  });
});

test("VS Code's rules become lists, and a list of hosts does not open the whole network", () => {
  const project = tempDir();
  const rules = { filesystem: { allowWrite: [`${project}/out`] }, network: { allowedDomains: ["api.example"] } };
  const top = { sandbox: { filesystem: { denyRead: [`${project}/.env`], allowWrite: ["/"] } } };
  const { sandbox, notices } = load({ sandboxEnabled: true, sandbox: rules }, top, { project });
  expect(sandbox.lists).toEqual({
    read: [project],
    write: [`${project}/out`],
    network: false,
    denyRead: [`${project}/.env`],
    denyWrite: [],
  });
  expect(notices).toContain("It has no network");
});
