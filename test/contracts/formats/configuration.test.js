import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Ajv } from "ajv";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { jsonSchema } from "../../../scripts/generate/json-schema.mjs";
import { load, oneServer } from "../../support/config-files.js";
import { read } from "../project/files.js";

const V1 = fileURLToPath(new URL("../../fixtures/formats/config-v1.jsonc", import.meta.url));

test("the JSON Schema accepts our files and other programs', and refuses a misspelt rule", () => {
  const valid = new Ajv({ strict: false }).compile(jsonSchema());
  expect(valid(parse(read("test/fixtures/formats/config-v1.jsonc")))).toBe(true);
  expect(valid({ inputs: [], servers: { far: { type: "http", url: "https://a.example" } } })).toBe(true);
  expect(valid(oneServer({}, { policy: [{ tool: ["*"] }] }))).toBe(false);
  expect(valid(oneServer({ args: "-y" }))).toBe(false);
});

test("the manual's example loads", () => {
  const [, file] = /```jsonc\n(.*?)```/s.exec(read("docs/servers.md"));
  const { settings, notices } = load({ file, env: { HOME: "/home/ann" } });
  expect(settings.servers.map(({ name }) => name)).toEqual(["memory", "browser", "words"]);
  expect(notices).toEqual([]);
});

test("a file of version 1 keeps its meaning", () => {
  const beside = (path) => join(dirname(V1), path);
  const [tenant, ci] = ["https://tenant.example.com/", "https://id.example.com/realms/ci"];
  const { settings, notices } = load({ flags: { config: V1 }, command: [] });
  expect(notices).toEqual([]);
  expect(settings).toMatchObject({
    host: "0.0.0.0",
    port: 8443,
    publicUrl: "https://gw.example.com",
    tls: { certFile: beside("tls/cert.pem"), keyFile: beside("tls/key.pem") },
    allowHosts: ["gatehouse.internal"],
    allowOrigins: ["https://app.example.com"],
    issuers: [{ url: tenant }, { url: ci, algorithms: ["ES256"] }],
    audiences: ["api://gatehouse"],
    introspection: {
      issuer: ci,
      endpoint: "https://id.example.com/introspect",
      clientId: "gatehouse",
      clientSecret: "example",
    },
    revoked: { tokens: ["3f9c"], subjects: ["former"] },
    servers: [
      {
        name: "Café files",
        command: "npx",
        args: ["-y", "files", "/srv"],
        cwd: beside("work"),
        workers: 3,
        timeoutMs: 90_000,
      },
      {
        name: "browser",
        env: { TZ: ["UTC"], PROFILE: ["/profiles/", { caller: "subject" }], TEAM: [{ caller: "claim", name: "team" }] },
        isolation: "principal",
        dialect: "legacy",
        lazy: true,
        idleMs: 120_000,
        timeoutMs: 600_000,
        allowRoots: true,
        validateArguments: true,
        forwardCaller: true,
        audiences: ["api://browser"],
      },
    ],
    policy: [
      { effect: "allow", issuer: tenant, scopes: ["read"], claims: { groups: ["staff"] }, tools: ["read_*"] },
      {
        effect: "deny",
        issuer: ci,
        subjects: ["bot"],
        servers: ["browser", "old"],
        prompts: ["*"],
        resources: ["file:///*"],
      },
    ],
    limits: { requestBytes: 8 << 20, requestsPerMinute: 600, questionTimeoutMs: 60_000 },
    auditFile: beside("audit.jsonl"),
    disclosure: "search",
    watch: false,
  });
});
