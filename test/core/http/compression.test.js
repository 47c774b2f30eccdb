import { gunzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, officialClient, startGateway } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";

const PAGE = "https://app.example.com";
const GZIP = { headers: { "Accept-Encoding": "gzip" } };
const encodingOf = ({ headers }) => headers["content-encoding"];

/** The reply's bytes as they cross the wire, which the harness's clients read as text. */
async function wireBytes(reply) {
  const chunks = [];
  reply.request.on("socket", (socket) => socket.on("data", (chunk) => chunks.push(chunk)));
  await reply.finished;
  return Buffer.concat(chunks).subarray(-Number(reply.headers["content-length"]));
}

describe("with --compress", () => {
  let gateway;
  beforeAll(async () => {
    const server = fixture("modern", { fillerTools: 150, tool: ["echo", "big", "ask", "café"] });
    gateway = await startGateway({ server, flags: ["--compress", "--workers", "1", "--allow-origin", PAGE] });
  });

  test.each(["modern", "legacy"])("the official %s client reads a list of a fraction of the size", async (era) => {
    const sizes = [];
    const noting = async (...request) => {
      const response = await fetch(...request);
      if (response.headers.get("content-encoding") === "gzip")
        sizes.push(Number(response.headers.get("content-length")));
      return response;
    };
    const options = { token: await gateway.token(), transportOptions: { fetch: noting } };
    const { tools } = await (await officialClient(era, gateway.url, options)).listTools();

    expect(tools).toHaveLength(154);
    expect(sizes).toHaveLength(1);
    expect(sizes[0]).toBeLessThan(JSON.stringify(tools).length / 4);
  });

  test("a compressed list has the same bytes as a plain one, and both say that they vary", async () => {
    const client = await gateway.client("modern");
    const plain = await client.request("tools/list", {}, { id: 1 });
    const compressed = client.open("tools/list", {}, { id: 1, headers: { ...GZIP.headers, Origin: PAGE } });

    expect(gunzipSync(await wireBytes(compressed)).toString()).toBe(plain.text);
    expect(plain.text).toContain("café");
    expect([encodingOf(plain), plain.headers.vary]).toEqual([undefined, "Accept-Encoding"]);
    expect([encodingOf(compressed), compressed.headers.vary]).toEqual(["gzip", "Origin, Accept-Encoding"]);
  });

  test("results, seals, errors, small lists and streams go as they are", async () => {
    const client = await gateway.client("modern", { capabilities: { elicitation: { form: {} } } });
    const long = "x".repeat(5000);
    const replies = [
      await client.call("big", { bytes: 50_000 }, GZIP),
      await client.call("ask", { message: long }, GZIP),
      await client.request("tools/list", { cursor: long }, { ...GZIP, id: long.slice(0, 200) }),
      await client.request("resources/templates/list", {}, GZIP),
      await client.request("tools/list", {}, { headers: { ...GZIP.headers, Accept: "text/event-stream" } }),
    ];

    expect(replies.map(encodingOf)).toEqual(replies.map(() => undefined));
    const [big, asked, refused, small, streamed] = replies;
    expect(big.text.length).toBeGreaterThan(50_000);
    expect(asked.result.requestState).toBeTypeOf("string");
    expect(refused.error).toBeDefined();
    expect(small.result.resourceTemplates).toHaveLength(1);
    expect([streamed.isStream, streamed.result.tools.length]).toEqual([true, 154]);
  });

  test("a crowd of lists is served whole, and leaves room for the next to be compressed", async () => {
    const client = await gateway.client("modern");
    const crowd = await Promise.all(Array.from({ length: 40 }, () => client.request("tools/list", {}, GZIP)));

    expect(crowd.map(({ status, complete }) => [status, complete])).toEqual(crowd.map(() => [200, true]));
    expect(encodingOf(await client.request("tools/list", {}, GZIP))).toBe("gzip");
  });
});

test.each([
  ["by default", []],
  ["when --no-compress comes later", ["--compress", "--no-compress"]],
  [
    "when the byte budget has no room",
    ["--compress", "--limit", "requestBytes=50kB", "--limit", "bufferedBytes=100kB"],
  ],
])("a list is not compressed %s", async (_when, flags) => {
  const gateway = await startGateway({ server: fixture("modern"), flags: [...flags, "--workers", "1"] });
  const reply = await (await gateway.client("modern")).request("tools/list", {}, GZIP);

  expect(reply.text.length).toBeGreaterThan(1024);
  expect([encodingOf(reply), reply.result.tools.length > 0]).toEqual([undefined, true]);
});

test.each([
  [{ tunnel: "cloudflare" }, {}, true],
  [{ tunnel: "cloudflare", noCompress: true }, { GATEHOUSE_COMPRESS: "true" }, false],
  [{ tunnel: "cloudflare" }, { GATEHOUSE_COMPRESS: "false" }, false],
  [{ compress: true }, { GATEHOUSE_NO_COMPRESS: "true" }, true],
])("with the flags %j and the variables %j, compression is %s", (flags, env, on) => {
  expect(loadSettings({ flags, env, command: ["server"] }).settings.compress).toBe(on);
});
