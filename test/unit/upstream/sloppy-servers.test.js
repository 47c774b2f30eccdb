import { isUtf8 } from "node:buffer";
import { describe, expect, test, vi } from "vitest";
import { JsonObject } from "../../../src/json/json-object.ts";
import { parseLine, readLine, WideMessage } from "../../../src/upstream/dialects/server-lines.ts";
import { workerEnvironment } from "../../../src/upstream/stdio/environment.ts";
import { NOTE, writing } from "../../core/eras/pairings.js";
import { fixture } from "../../support/index.js";
import { startPool } from "./setup.js";

const line = (members) => `{${members},"jsonrpc":"2.0","id":1}`;
const wideObject = `{${Array.from({ length: 10_001 }, (_, index) => `"${index}":0`)}}`;
const longList = `[${"{},".repeat(100_000)}{}]`;

test.each(['"result":{"a":"@"}', '"error":{"code":1,"message":"@"}', '"method":"m","params":{"@":1}'])(
  "bytes that are not UTF-8 are replaced in %s, and good ones stay",
  (members) => {
    const good = Buffer.from("世").toString("latin1");
    const bytes = Buffer.from(
      parseLine(line(members.replace("@", `caf\xe9 ${good} \xed\xa0\x80\xf0`))).toJson(),
      "latin1",
    );
    expect(isUtf8(bytes)).toBe(true);
    expect(bytes.toString()).toContain("caf\ufffd 世 \ufffd");
  },
);

test.each([
  ["a result", `"result":${wideObject}`],
  ["_meta", `"result":{"_meta":${wideObject}}`],
  ["a tool", `"result":{"tools":[${wideObject}]}`],
  ["content", `"result":{"content":${longList}}`],
  ["a list of long lists", `"result":{"messages":[${Array(11).fill(`[${"0,".repeat(99_000)}0]`)}]}`],
  ["an error's data", `"error":{"data":{"elicitations":${longList}}}`],
  ["a notification", `"method":"m","params":${wideObject}`],
])("%s that is too wide is not opened, and its id is still found", (_, members) => {
  const message = readLine(line(members));
  expect(message).toBeInstanceOf(WideMessage);
  expect(message.envelope.get("id")).toBe("1");
});

test("what stays bytes may be of any width", () => {
  const text = line(`"result":{"structuredContent":${wideObject},"rows":${longList}}`);
  expect(parseLine(text).toJson() === text).toBe(true);
});

test("a result that is too wide, or of an unknown type, fails its call alone", async () => {
  const { send, pid } = startPool(fixture());
  const before = await pid();
  for (const json of [wideObject, '{"resultType":"com.example/deferred"}', '{"resultType":7}'])
    await expect(send("raw", { json })).rejects.toMatchObject({ reason: "reply_invalid" });
  expect((await send("raw", { json: '{"resultType":null}' })).body.string("resultType")).toBe("complete");
  expect(await pid()).toBe(before);
});

test.each([
  ['"form"', { elicitation: {}, sampling: {} }],
  ['"elicitation"', { sampling: {} }],
])("a server that refuses %s in the greeting is greeted again with less", async (refuseText, capabilities) => {
  const server = fixture("legacy", { refuseText });
  expect((await startPool(server).value("inspect")).client.capabilities).toEqual(capabilities);
  expect(server.starts()).toHaveLength(1);
});

describe("subscriptions", () => {
  const BAD = "fixture://bad";
  const watch = async ({ pool, refusals }, principal, uris) => {
    pool.watch(principal, uris);
    return refusals(principal, uris);
  };

  test.each([
    ["legacy", { refuseText: BAD }],
    ["modern", { refuseText: BAD }],
    ["modern", { unwatchable: BAD }],
  ])("a %s server's refusal (%o) is reported, and costs nobody else an update", async (dialect, options) => {
    const started = startPool(fixture(dialect, options));
    const { pid, send, changes } = started;
    await pid();
    expect(await watch(started, "ann", [BAD])).toEqual([BAD]);
    expect(await watch(started, "bob", [NOTE])).toEqual([]);
    expect(await watch(started, "cat", [BAD, NOTE])).toEqual([BAD]);
    await send("update_resource", { uri: NOTE });
    expect(changes.all({ uri: NOTE })).toHaveLength(1);
  });

  test("a refused resource is asked for again when the next listener wants it", async () => {
    const server = fixture("legacy");
    const started = startPool(server);
    await started.pid();
    server.open("fail resources/subscribe");
    expect(await watch(started, "ann", [NOTE])).toEqual([NOTE]);
    server.close("fail resources/subscribe");
    expect(await watch(started, "bob", [NOTE])).toEqual([]);
  });

  test("URIs that together pass messageBytes are spread over several listens, which end with them", async () => {
    const started = startPool(fixture(), { limits: { messageBytes: 40_000 } });
    const { pool, pid, send, value, changes } = started;
    const before = await pid();
    const uris = Array.from({ length: 50 }, (_, index) => `fixture://${index}/`.padEnd(2000, "p"));
    const unwatch = pool.watch("ann", uris);
    expect(await started.refusals("ann", uris)).toEqual([]);
    await send("update_resource", { uri: uris.at(-1) });
    await send("change_list", { kind: "tools" });
    expect(changes.all().map(({ kind }) => kind)).toEqual(["resources", "tools"]);
    unwatch();
    await watch(started, "bob", [NOTE]);
    expect(await value("inspect")).toMatchObject({
      pid: before,
      filters: [{ toolsListChanged: true }, { resourceSubscriptions: [NOTE] }],
    });
  });

  test("ten times the listeners, who come and go one by one, send a server about ten times the bytes", async () => {
    const bytesFor = async (count) => {
      const server = fixture();
      const { pool, pid, refusals, send, changes } = startPool(server);
      const uris = Array.from({ length: count }, (_, index) => `fixture://items/${index}`.padEnd(200, "0"));
      const ends = [];
      for (const uri of uris) {
        ends.push(pool.watch("ann", [uri]));
        await refusals("ann", [uri]);
      }
      for (const uri of [uris[0], uris.at(-1)]) await send("update_resource", { uri });
      expect(changes.all()).toHaveLength(2);
      for (const end of ends) {
        end();
        await refusals("ann", []);
      }
      await pid();
      return server.received({ method: "subscriptions/listen" }).reduce((sum, { line }) => sum + line.length, 0);
    };
    expect((await bytesFor(160)) / (await bytesFor(16))).toBeLessThan(13);
  });
});

describe("a legacy server's questions", () => {
  test("more than 256 calls can wait for their answers", async () => {
    const { pool, send } = startPool(fixture("legacy"));
    await Promise.all(Array.from({ length: 300 }, () => send("ask")));
    expect(pool.status().parked).toBe(300);
  });

  test("a parked call is counted until it ends, and one that could not be is refused before it runs", async () => {
    const server = fixture("legacy");
    const { send } = startPool(server);
    const held = new Set();
    const retain = (extraBytes) => {
      const entry = { extraBytes };
      held.add(entry);
      return () => held.delete(entry);
    };
    const full = () => {
      throw new Error("No room");
    };
    await expect(send("ask", {}, { budget: { requireRoom: full } })).rejects.toThrow("No room");
    const { body } = await send("ask", { message: "m".repeat(5000) }, { budget: { requireRoom() {}, retain } });
    expect(server.calls()).toHaveLength(1);
    expect([...held].map(({ extraBytes }) => extraBytes > 5000)).toEqual([true]);
    const inputResponses = { q1: { action: "decline" } };
    const params = JsonObject.of({ name: "ask", requestState: body.string("requestState"), inputResponses });
    await send("ask", {}, { params, budget: { requireRoom: full } });
    expect(held.size).toBe(0);
  });

  test("the completion of a page that -32042 named reaches the session that was sent there, once", async () => {
    const { send } = startPool(fixture("legacy"));
    const [ann, bob] = [vi.fn(), vi.fn()];
    await send("need_consent", {}, { ask() {}, notifySession: ann });
    const complete = { method: "notifications/elicitation/complete", params: { elicitationId: "consent-1" } };
    await send("write", writing(complete, complete), { principal: "bob", ask() {}, notify: bob, notifySession: bob });
    expect([ann.mock.calls.map(([method]) => method), bob.mock.calls]).toEqual([[complete.method], []]);
  });
});

test("a server inherits what gets it through a proxy, and no credentials of a package manager", () => {
  const inherited = ["NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "PIP_CERT", "UV_NATIVE_TLS", "npm_config_https_proxy"];
  const withheld = ["NODE_OPTIONS", "PIP_INDEX_URL", "npm_config__auth", "NODE_TLS_REJECT_UNAUTHORIZED"];
  for (const name of [...inherited, ...withheld]) vi.stubEnv(name, "1");
  const env = workerEnvironment({});
  vi.unstubAllEnvs();
  expect([...inherited, ...withheld].filter((name) => name in env)).toEqual(inherited);
});
