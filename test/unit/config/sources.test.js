import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { describe, expect, test } from "vitest";
import { SCHEMA } from "../../../src/app/features.ts";
import { addSettingFlags, givenFlags } from "../../../src/config/flags.ts";
import { flagOf, variableOf } from "../../../src/config/names.ts";
import { parseBytes, parseDuration } from "../../../src/config/units.ts";
import { folder, load, oneServer, ref, refusal } from "../../support/config-files.js";

const SECRET = "s".repeat(32);

function parse(line, only) {
  const command = new Command().exitOverride().configureOutput({ writeErr() {} });
  return addSettingFlags(command, SCHEMA, only).parse(line, { from: "user" });
}

const flagsOf = (command) => givenFlags(command, SCHEMA);

describe("precedence", () => {
  test("a command alone is served on loopback, behind a token", () => {
    const { settings, notices } = load({ command: ["npx", "-y", ref("HOME")] });
    expect(notices).toEqual([]);
    expect(settings).toMatchObject({
      host: "127.0.0.1",
      port: 8080,
      auth: true,
      watch: true,
      mergesServers: false,
      policy: undefined,
      home: join(homedir(), ".gatehouse"),
    });
    expect(settings.servers).toMatchObject([
      {
        name: "default",
        command: "npx",
        args: ["-y", ref("HOME")],
        timeoutMs: 300_000,
        isolation: undefined,
        allowRoots: false,
      },
    ]);
    expect(settings.limits).toMatchObject({
      accessTokenLifetimeMs: 3_600_000,
      approvalBytes: 1 << 20,
      approvalWaitMs: 45_000,
      approvalsPerPrincipal: 16,
      questionsPerCall: 256,
      sessionsPerServer: 1024,
      requestBytes: 32 << 20,
      messageBytes: 64 << 20,
      nesting: 256,
      callsPerServer: 4096,
      workersPerServer: 16,
      workerWaitMs: 5000,
      questionTimeoutMs: 600_000,
      unsentBytes: 4 << 20,
      bufferedBytes: 512 << 20,
      keepAliveMs: 75_000,
      drainTimeoutMs: 25_000,
      uploadTimeoutMs: 60_000,
      startTimeoutMs: 180_000,
      listTimeoutMs: 5000,
      callsPerPrincipal: 1024,
      streamsPerPrincipal: 1024,
      subscriptions: 1024,
    });
  });

  test("a flag wins over a variable, and a variable over the file unless it is empty", () => {
    const port = (flags, value) =>
      load({ file: oneServer({}, { port: 1 }), flags, env: { GATEHOUSE_PORT: value } }).settings.port;
    expect([port({ port: "0" }, "2"), port({}, "2"), port({}, "")]).toEqual([0, 2, 1]);
  });

  test("limits and variables for servers are merged name by name", () => {
    const { settings } = load({
      file: oneServer(
        { env: { D: "own" } },
        { limits: { nesting: 1, subscriptions: 1, callsPerServer: 1, workerWait: 0 }, env: { A: "file", B: "file" } },
      ),
      env: {
        GATEHOUSE_LIMIT: "nesting=2,callsPerServer=2",
        GATEHOUSE_LIMIT_SUBSCRIPTIONS: "4",
        GATEHOUSE_ENV: '["B=1,2", "C"]',
        C: "copied",
      },
      flags: { limits: { nesting: "3" }, env: ["D=flag", "E=a=b"] },
    });
    expect(settings.limits).toMatchObject({ nesting: 3, callsPerServer: 2, subscriptions: 4, workerWaitMs: 0 });
    expect(settings.servers[0].env).toEqual({ A: ["file"], B: ["1,2"], C: ["copied"], D: ["own"], E: ["a=b"] });
  });

  test("a setting overrides its other spelling in a weaker source", () => {
    const file = oneServer({}, { auth: false, watch: true, audit: { file: "a" } });
    const { settings } = load({ file, env: { GATEHOUSE_NO_AUTH: "false" }, flags: { noWatch: true, auditFile: "b" } });
    expect(settings).toMatchObject({ auth: true, watch: false, auditFile: resolve("b") });
    expect(load({ file }).settings).toMatchObject({ auth: false, auditFile: join(folder, "a") });
    expect(refusal({ file: oneServer({}, { auth: true, noAuth: true }) })).toContain("Keep one");
  });

  test("top-level settings hold for each server that sets none of its own", () => {
    const mcpServers = { a: { command: "a" }, b: { command: "b", workers: 1, timeout: "1s", allowRoots: false } };
    const { servers } = load({
      file: { mcpServers, allowRoots: true, audience: "x" },
      flags: { workers: "4", timeout: "2s" },
    }).settings;
    expect(servers).toMatchObject([
      { workers: 4, timeoutMs: 2000, allowRoots: true, audiences: [] },
      { workers: 1, timeoutMs: 1000, allowRoots: false },
    ]);
  });

  test("a program may pass servers and a policy as options", () => {
    const flags = oneServer({}, { policy: [{ tools: "x" }], port: 0, host: undefined });
    expect(load({ flags, command: [] }).settings).toMatchObject({
      mergesServers: true,
      port: 0,
      policy: [{ effect: "allow", tools: ["x"] }],
    });
    expect(refusal({ flags: { polcy: [] } })).toBe(
      'option polcy: Gatehouse has no such key here. Did you mean "policy"?',
    );
  });
});

describe("flags", () => {
  test("only the flags that were given are reported", () => {
    expect(flagsOf(parse([]))).toEqual({});
    const line = "--no-auth --allow-roots --port 1 --audience a --audience b --limit nesting=9 --limit keepAlive=1s";
    expect(flagsOf(parse(line.split(" ")))).toEqual({
      noAuth: true,
      allowRoots: true,
      port: "1",
      audience: ["a", "b"],
      limits: { nesting: "9", keepAlive: "1s" },
    });
  });

  test.each(SCHEMA.flags.map(({ key, flag }) => [key, flag]))(
    "%s has a flag and a variable that are both read",
    (key, flag) => {
      const bad = key === "limits" ? "nesting=\u0001" : "\u0001";
      expect(refusal({ env: { [variableOf(key)]: bad } })).toContain(`${variableOf(key)}: `);
      if (flag === true) expect(flagsOf(parse([flagOf(key)]))).toEqual({ [key]: true });
      else expect(refusal({ flags: flagsOf(parse([flagOf(key), bad])) })).toContain(flagOf(key));
    },
  );

  test("help shows defaults and variables, and hidden flags still work", () => {
    const command = parse(["--workers", "3"], ["port"]);
    expect(command.helpInformation().replace(/\s+/g, " ")).toContain("(default: 8080; env: GATEHOUSE_PORT)");
    expect(command.helpInformation()).not.toContain("--workers");
    expect(givenFlags(command, SCHEMA)).toEqual({ workers: "3" });
  });

  test("a second --config is refused", () => {
    expect(() => parse(["--config", "a", "--config", "b"])).toThrow("Only one file");
  });
});

describe("values", () => {
  test("times and sizes need a known unit", () => {
    expect(["500ms", "1.5s", "5m", "12h", "30d", "0"].map(parseDuration)).toEqual([500, 1500, 3e5, 432e5, 2592e6, 0]);
    expect(["", "5", "-1s", "1M", "1e3s", "1h30m", "s"].map(parseDuration)).toEqual(Array(7).fill(undefined));
    expect(["7", "1kB", "2 MiB", "1,000"].map(parseBytes)).toEqual([7, 1000, 2 << 20, undefined]);
  });

  test("hosts and origins take the form that requests have, and issuers stay as written", () => {
    const env = {
      GATEHOUSE_HOST: "[::1]",
      GATEHOUSE_PUBLIC_URL: "HTTPS://GW.example:443/base/",
      GATEHOUSE_ALLOW_HOST: "[::1]:80, GW.Example:8443,fd00::1",
      GATEHOUSE_ALLOW_ORIGIN: "https://App.example:443/,chrome-extension://abc",
      GATEHOUSE_ISSUER: "https://Tenant.example/,http://localhost:9000",
    };
    expect(load({ env }).settings).toMatchObject({
      host: "::1",
      publicUrl: "https://gw.example/base",
      allowHosts: ["[::1]", "gw.example", "[fd00::1]"],
      allowOrigins: ["https://app.example", "chrome-extension://abc"],
      issuers: [{ url: "https://Tenant.example/" }, { url: "http://localhost:9000" }],
    });
  });

  test.each([
    [{ port: "65536" }, "from 0 to 65535"],
    [{ workers: "0" }, "1 or more"],
    [{ workers: "17" }, "workersPerServer"],
    [{ timeout: "30" }, "with its unit"],
    [{ timeout: "25d" }, "to 24d"],
    [{ allowHost: "*" }, "wildcard"],
    [{ allowOrigin: "null" }, "one origin"],
    [{ allowOrigin: ["https://a.example/path"] }, "no path"],
    [{ issuer: "http://127.0.0.1.example.com" }, "loopback only"],
    [{ issuer: { url: "https://a.example", algorithms: ["HS256"] } }, "RS256"],
    [{ issuer: ["https://a.example", "https://a.example/"] }, "twice"],
    [{ limits: { requestBytes: "257MiB" } }, "at most 256MiB"],
    [{ limits: { nesting: 2001 } }, "to 2000"],
    [{ limits: { bufferedBytes: "63MiB" } }, "twice requestBytes"],
    [{ host: "0.0.0.0" }, "Add --public-url"],
    [{ host: "::", noAuth: true }, "loopback only"],
    [{ noAuth: true, publicUrl: "http://127.0.0.1:8080" }, "needs tokens"],
    [{ auth: false, issuer: "https://a.example" }, "Remove --no-auth or --issuer"],
    [{ advertiseUrl: "http://10.0.0.1:8080", isolation: "shared" }, "GATEHOUSE_SECRET"],
    [{ tlsKey: "key.pem" }, "both --tls-cert and --tls-key"],
    [{ adminPort: 8080 }, "Choose another"],
    [{ env: ["MISSING"] }, "MISSING is not set"],
  ])("%j is refused with one error", (flags, cause) => {
    const message = refusal({ flags });
    expect(message).toContain(cause);
    expect(message).not.toContain("\n");
  });

  test.each([
    [{ GATEHOUSE_SECRET: "" }, "32 bytes"],
    [{ GATEHOUSE_PREVIOUS_SECRET: SECRET.slice(1) }, "32 bytes"],
    [{ GATEHOUSE_PORT: "tcp://10.0.0.1:80" }, "enableServiceLinks"],
    [{ GATEHOUSE_CONFG: "file" }, "Did you mean GATEHOUSE_CONFIG?"],
    [{ GATEHOUSE_REQUESTS_PER_MINUTE: "1" }, "GATEHOUSE_LIMIT_REQUESTS_PER_MINUTE"],
    [{ GATEHOUSE_POLICY: "[]" }, "in the file"],
  ])("the variable %j is refused", (env, cause) => {
    expect(refusal({ env })).toContain(cause);
  });

  test("what Kubernetes injects does no harm once the port is given", () => {
    const env = {
      GATEHOUSE_PORT: "tcp://10.0.0.1:80",
      GATEHOUSE_SERVICE_HOST: "10.0.0.1",
      GATEHOUSE_PORT_80_TCP: "x",
      GATEHOUSE_SECRET: SECRET,
    };
    expect(
      load({ env, flags: { port: "81", isolation: "shared", advertiseUrl: "http://10.0.0.2:81" } }).settings,
    ).toMatchObject({
      port: 81,
      secret: SECRET,
    });
  });

  test("all errors come at once, and none shows a secret", () => {
    const url = "https://user:hunter2@a.example";
    const message = refusal({
      file: oneServer(
        { workers: ref("KEY"), args: [`\${hunter2!}`] },
        { issuer: url, revoked: { tokens: ["eyJa.hunter2.c"] } },
      ),
      flags: { publicUrl: url, redisUrl: url },
      env: { GATEHOUSE_SECRET: "hunter2", GATEHOUSE_ENV: "PASSWORD=a,hunter2", KEY: "hunter2" },
    });
    expect(message).toContain("8 errors");
    expect(message).not.toContain("hunter2");
  });
});
