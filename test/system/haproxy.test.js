// The HAProxy configuration of deploy/README.md, in front of a gateway whose public URL has a path.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { challengeOf, startAudited } from "../core/security/setup.js";
import { ERAS, fixture, freePort, get, projectPath, sendHttp, startProcess, tempDir } from "../support/index.js";
import { eventually, run } from "./programs.js";

const [, CONFIG] = /```haproxy\n(.*?)```/s.exec(readFileSync(projectPath("deploy/README.md"), "utf8"));

test.each([
  ["keeps", ""],
  ["strips", "  http-request replace-path ^/tools(/.*) \\1\n"],
])("behind a proxy that %s the path, clients find the login, call and see progress", async (_how, rewrite) => {
  const origin = `http://127.0.0.1:${await freePort()}`;
  const publicUrl = `${origin}/tools`;
  const url = `${publicUrl}/mcp`;
  const server = fixture();
  const gateway = await startAudited({ server, publicUrl, flags: ["--login", "--trust-proxy", "127.0.0.1"] });
  const path = join(tempDir(), "haproxy.cfg");
  writeFileSync(path, CONFIG.replace(":443", new URL(origin).host).replace(":8080", `:${gateway.port}`) + rewrite);
  await run("haproxy", ["-c", "-f", path]);
  startProcess("haproxy", ["-db", "-f", path]);
  await eventually(async () => expect((await get(`${publicUrl}/readyz`)).status).toBe(200));

  const resource = (await get(challengeOf(await sendHttp(url)).resource_metadata)).json;
  expect(resource).toMatchObject({ resource: url, authorization_servers: [publicUrl] });
  const issuer = (await get(`${origin}/.well-known/oauth-authorization-server/tools`)).json;
  const body = JSON.stringify({ redirect_uris: ["http://127.0.0.1/callback"] });
  const headers = { "Content-Type": "application/json" };
  expect((await sendHttp(issuer.registration_endpoint, { headers, body })).status).toBe(201);

  for (const era of ERAS) {
    const client = await gateway.official(era, { url });
    expect((await client.callTool({ name: "echo", arguments: { era } })).structuredContent).toEqual({ era });
  }

  const client = await gateway.client("modern", { url, transport: { localAddress: "127.0.0.7" } });
  const options = { meta: { progressToken: 1 }, headers: { "X-Forwarded-For": "203.0.113.9" } };
  const call = client.openCall("progress", { steps: 1, holdUntil: "end" }, options);
  await call.messages.waitFor({ method: "notifications/progress" });
  server.open("end");
  expect((await gateway.entryOf(await call.finished)).address).toBe("127.0.0.7");
});
