import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test, vi } from "vitest";
import { Probe } from "../../../../src/features/tunnel/probe.ts";
import { onCleanUp } from "../../../support/index.js";

test("the probe goes through the proxy, and reports its refusal", async () => {
  const asked = new Set();
  const proxy = createServer().on("connect", ({ url }, socket) => {
    asked.add(url);
    socket.on("error", () => {}).end("HTTP/1.1 502 No\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => proxy.close().closeAllConnections());
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  vi.stubEnv("https_proxy", `127.0.0.1:${proxy.address().port}`);
  onCleanUp(() => vi.unstubAllEnvs());

  expect(await new Probe().run("https://tunnel.invalid", new AbortController().signal)).toContain("502");
  expect([...asked]).toEqual(["tunnel.invalid:443"]);
});
