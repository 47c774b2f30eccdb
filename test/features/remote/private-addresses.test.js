// No name is looked up and nothing leaves loopback. A "public" server is one that only the test's proxy knows.
import { once } from "node:events";
import { createServer } from "node:http";
import { beforeAll, expect, test, vi } from "vitest";
import { discover } from "../../../src/features/remote/oauth/discovery.ts";
import { requireAllowed } from "../../../src/features/remote/oauth/guarded-fetch.ts";
import { onCleanUp } from "../../support/index.js";
import { protectedServer, startAuthority } from "./authority.js";

vi.mock("node:dns/promises", () => ({
  async lookup(name) {
    if (name === "public.test") throw new Error("Only the proxy knows it.");
    return [name === "::1" ? { address: name, family: 6 } : { address: "127.0.0.1", family: 4 }];
  },
}));

const PUBLIC_URL = "http://public.test/mcp";
const wanted = (url, issuer) => ({ url, headers: {}, issuer, resourceMetadata: undefined });
let authority;
let remote;

beforeAll(async () => {
  authority = await startAuthority();
  remote = await protectedServer("modern", authority);
  const pointer = `Bearer resource_metadata="${new URL("/metadata", remote.url)}"`;
  const proxy = createServer((_, response) => response.writeHead(401, { "www-authenticate": pointer }).end());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("http_proxy", `http://127.0.0.1:${proxy.address().port}`);
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  onCleanUp(() => vi.unstubAllEnvs() && proxy.close().closeAllConnections());
});

test.each(["http://127.0.0.1", "http://localhost", "http://[::1]", "https://inside.test", "https://2130706433"])(
  "%s may be named by a private host, but not by a public one",
  async (origin) => {
    const url = `${origin}:${remote.port}/token`;
    await expect(requireAllowed({ url, allowPrivate: false })).rejects.toThrow("oauth.issuer");
    expect(await requireAllowed({ url, allowPrivate: true })).toHaveLength(1);
  },
);

test("plain HTTP is refused beyond loopback, whoever names it", async () => {
  await expect(requireAllowed({ url: "http://inside.test/token", allowPrivate: true })).rejects.toThrow(
    "neither HTTPS",
  );
});

test("a public server cannot have its metadata fetched from a private address, and a private one can", async () => {
  await expect(discover(wanted(PUBLIC_URL))).rejects.toThrow("private address");
  expect([remote.requests.all(), authority.requests.all()]).toEqual([[], []]);
  expect((await discover(wanted(remote.url))).authority).toMatchObject({ allowPrivate: true, resource: remote.url });
});
