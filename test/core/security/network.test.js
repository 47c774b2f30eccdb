import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import {
  ERAS,
  fixture,
  get,
  projectPath,
  runGatehouse,
  sendHttp,
  serverArgs,
  startGateway,
} from "../../support/index.js";
import { openStream, verdict } from "./setup.js";

const CERT = projectPath("test/fixtures/tls/localhost-cert.pem");
const KEY = projectPath("test/fixtures/tls/localhost-key.pem");
const PAGE = "https://app.example";
const METADATA = "/.well-known/oauth-protected-resource/mcp";

describe("behind a public name", () => {
  let gateway;

  beforeAll(async () => {
    gateway = await startGateway({
      server: fixture(),
      config: { policy: [{ tools: ["echo", "progress"] }, { scopes: ["admin"], tools: ["*"] }] },
      publicUrl: "https://gw.example",
      flags: ["--workers", "1", "--allow-host", "inner.example", "--allow-origin", PAGE],
    });
  });

  const echoWith = async (headers) => (await gateway.client()).call("echo", {}, { headers });
  const preflight = (url, Origin) =>
    sendHttp(url, {
      method: "OPTIONS",
      headers: {
        Origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,mcp-method,mcp-param-region",
      },
    });

  test("only loopback, the public host and allowed hosts pass as Host, whatever the token", async () => {
    for (const Host of ["localhost:1", "[::1]", "GW.example:443", "inner.example"]) {
      expect(verdict(await echoWith({ Host })), Host).toBe("200");
    }
    for (const Host of ["other.example", "gw.example.other.example", "127.0.0.1.example", "localhost@other.example"]) {
      expect(verdict(await echoWith({ Host })), Host).toBe("403 host_refused");
      expect((await get(gateway.origin + METADATA, { headers: { Host } })).status).toBe(403);
    }
    expect((await get(`${gateway.origin}/healthz`, { headers: { Host: "other.example" } })).status).toBe(200);
  });

  test("a page of another origin is refused, and can read nothing", async () => {
    for (const Origin of [PAGE, "https://gw.example", "http://localhost:5173"]) {
      expect(verdict(await echoWith({ Origin })), Origin).toBe("200");
    }
    for (const Origin of ["null", "", "http://app.example", `${PAGE}:8443`, `${PAGE}.other`, "https://inner.example"]) {
      for (const reply of [await echoWith({ Origin }), await preflight(gateway.url, Origin)]) {
        expect(verdict(reply), Origin).toBe("403 origin_refused");
        expect(reply.headers["access-control-allow-origin"]).toBeUndefined();
      }
    }
  });

  test("an allowed page's preflight needs no token, and allows mirrored parameters but no cookies", async () => {
    for (const url of [gateway.url, gateway.origin + METADATA]) {
      const { status, headers } = await preflight(url, PAGE);
      expect(status).toBe(204);
      expect(headers).toMatchObject({
        "access-control-allow-origin": PAGE,
        "access-control-allow-methods": expect.stringContaining("POST"),
        "access-control-allow-headers": "authorization,mcp-method,mcp-param-region",
      });
      expect(headers["access-control-allow-credentials"]).toBeUndefined();
    }
  });

  test("an allowed page can read challenges, sessions, results and streams", async () => {
    const headers = { Origin: PAGE };
    const [modern, legacy] = await Promise.all(ERAS.map((era) => gateway.client(era, { headers })));
    const replies = [
      [401, await modern.call("echo", {}, { token: null })],
      [403, await modern.call("pid")],
      [200, await get(gateway.origin + METADATA, { headers })],
      [200, legacy.handshake],
      [200, await modern.call("progress", {}, { meta: { progressToken: 1 } })],
      [200, await openStream(modern)],
      [200, await openStream(legacy)],
    ];
    expect(replies.filter(([, reply]) => reply.isStream)).toHaveLength(3);
    for (const [status, reply] of replies) {
      expect(reply).toMatchObject({ status, headers: { "access-control-allow-origin": PAGE, vary: "Origin" } });
      expect(reply.headers["access-control-expose-headers"].split(", ")).toEqual(
        expect.arrayContaining(["WWW-Authenticate", "Mcp-Session-Id", "Retry-After"]),
      );
    }
  });
});

test("with a certificate the gateway serves HTTPS only, under an https audience", async () => {
  const flags = ["--workers", "1", "--tls-cert", CERT, "--tls-key", KEY];
  const gateway = await startGateway({ server: fixture(), flags });
  const transport = { ca: readFileSync(CERT) };
  for (const era of ERAS) {
    const client = await gateway.client(era, { transport });
    expect((await client.call("echo", { over: "TLS" })).value).toEqual({ over: "TLS" });
    expect((await openStream(client)).isStream).toBe(true);
  }
  expect((await get(gateway.origin + METADATA, transport)).json.resource).toBe(`https://127.0.0.1:${gateway.port}/mcp`);
  await expect(get(`http://127.0.0.1:${gateway.port}/healthz`)).rejects.toThrow();
});

test("a key that cannot be used stops the gateway, and is not replaced by plain HTTP", async () => {
  const args = ["--port", "0", "--tls-cert", CERT, "--tls-key", CERT, ...serverArgs(fixture())];
  const { code, stderr } = await runGatehouse(args);
  expect(code).not.toBe(0);
  expect(stderr).toContain("must name a PEM certificate and its unencrypted key");
});
