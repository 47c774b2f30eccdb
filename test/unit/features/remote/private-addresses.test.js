// No name is looked up and nothing leaves loopback: the resolver is a mock, and so is the one public host.
import { beforeAll, expect, test, vi } from "vitest";
import { authorize } from "../../../../src/features/remote/oauth/client.ts";
import { discover } from "../../../../src/features/remote/oauth/discovery.ts";
import { requireAllowed } from "../../../../src/features/remote/oauth/guarded-fetch.ts";
import { protectedServer, startAuthority } from "../../../features/remote/authority.js";

/** What the public host answers, by path. */
const pages = vi.hoisted(() => new Map());

vi.mock("node:dns/promises", () => ({
  lookup: async (name) => [{ address: name === "public.test" ? "11.0.0.1" : "127.0.0.1", family: 4 }],
}));

vi.mock("../../../../src/config/proxy-agent.ts", async (original) => {
  const { agentFor } = await original();
  const request = async ({ path }) => {
    const { statusCode = 200, headers = {}, json } = pages.get(path) ?? { statusCode: 404 };
    return { statusCode, headers, body: { on() {}, text: async () => JSON.stringify(json) } };
  };
  return {
    agentFor: (url, options) => (url.hostname === "127.0.0.1" ? agentFor(url, options) : { request, destroy() {} }),
  };
});

const PUBLIC = "https://public.test";
const RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp";
const ISSUER_METADATA = "/.well-known/oauth-authorization-server";
const wanted = (url, issuer) => ({ url, headers: {}, issuer, resourceMetadata: undefined });
const naming = (issuer) => ({ json: { resource: `${PUBLIC}/mcp`, authorization_servers: [issuer] } });
let authority;
let remote;

beforeAll(async () => {
  authority = await startAuthority();
  remote = await protectedServer("modern", authority);
});

function publish(given) {
  pages.clear();
  for (const [path, page] of Object.entries(given)) pages.set(path, page);
}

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

test.each([
  ["a challenge", () => ({ "/mcp": { headers: { "www-authenticate": `Bearer resource_metadata="${remote.url}"` } } })],
  ["a redirect", () => ({ [RESOURCE_METADATA]: { statusCode: 302, headers: { location: remote.url } } })],
  ["its metadata", () => ({ [RESOURCE_METADATA]: naming(authority.url) })],
  [
    "its issuer's metadata",
    () => ({
      [RESOURCE_METADATA]: naming(PUBLIC),
      [ISSUER_METADATA]: { json: { ...authority.metadata, issuer: PUBLIC } },
    }),
  ],
])("a public server cannot lead to a private address by %s", async (_, given) => {
  publish(given());
  const begin = async () => authorize((await discover(wanted(`${PUBLIC}/mcp`))).authority, { id: "a" }, remote.url, []);
  await expect(begin()).rejects.toThrow("private address");
  expect([remote.requests.all(), authority.requests.all()]).toEqual([[], []]);
});

test("a private issuer is used if oauth.issuer names it, or a private server does", async () => {
  publish({ [RESOURCE_METADATA]: naming(authority.url) });
  for (const asked of [wanted(`${PUBLIC}/mcp`, authority.url), wanted(remote.url)])
    expect((await discover(asked)).authority).toMatchObject({
      allowPrivate: true,
      metadata: { issuer: authority.url },
    });
});
