import { once } from "node:events";
import { createServer, request } from "node:http";
import { beforeAll, expect, test } from "vitest";
import { fixture, newSecret, onCleanUp, startGateway, startReplicas } from "../../support/index.js";
import { check } from "./run.js";

async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onCleanUp(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

/** A round-robin balancer. With `buffers` it holds each response back until that has ended. */
function balance(gateways, { buffers } = {}) {
  let turn = 0;
  return listen((incoming, outgoing) => {
    const { method, headers } = incoming;
    const forwarded = request(gateways[turn++ % gateways.length].url, { method, headers }, async (response) => {
      outgoing.writeHead(response.statusCode, response.headers);
      if (buffers) outgoing.end(Buffer.concat(await response.toArray().catch(() => [])));
      else response.on("error", () => {}).pipe(outgoing);
    });
    outgoing.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded.on("error", () => {}));
  });
}

const checkUrl = (url, token, { flags = [], ...options } = {}) =>
  check({ ...options, flags: ["--url", url, ...flags], env: { GATEHOUSE_TOKEN: token } });
const failed = ({ probes }) => probes.filter(({ passed }) => !passed).map(({ name }) => name);

let replicas;
let token;
let url;
beforeAll(async () => {
  replicas = await startReplicas(2, { server: fixture() });
  token = await replicas[0].token();
  url = await balance(replicas);
});

test("a sound deployment passes, with mirrored arguments and a question, and names its replicas", async () => {
  const calls = [["mirror", { region: " Zürich", shard: 7, target: { tenant: "a" } }], "progress", "echo"];
  const { code, target, trial, stdout, stderr } = await checkUrl(url, token, { calls: [...calls, "ask"] });
  expect(code).toBe(0);
  expect([target.probes.length, failed(target)]).toEqual([8, []]);
  expect(target.replicas).toHaveLength(2);
  expect(trial("call", "mirror").result).toBe("same");
  expect(trial("call", "progress").differences[0].cause).toBe("worker");
  expect(stdout + stderr).not.toContain(token);
});

test("a counter in each worker is found through the balancer", async () => {
  const { code, trial } = await checkUrl(url, token, { calls: ["counter"] });
  expect([code, trial("call", "counter").differences[0].cause]).toEqual([1, "counter"]);
});

test("a token that comes back in a reply is not printed", async () => {
  const { stdout, trial } = await checkUrl(url, token, { calls: [["fail", { message: `Bad: ${token}` }]] });
  expect(trial("call", "fail").detail).toContain("Bad: [token]");
  expect(stdout).not.toContain(token.slice(0, 40));
});

test.each([
  [undefined, "GATEHOUSE_TOKEN"],
  ["wrong", "401"],
])("with the token %s the check cannot run", async (given, problem) => {
  const { code, target } = await checkUrl(url, given);
  expect([code, target.error]).toEqual([2, expect.stringContaining(problem)]);
});

test("a redirect is not followed", async () => {
  const seen = [];
  const location = await listen((incoming, outgoing) => outgoing.end(String(seen.push(incoming.headers))));
  const moved = await listen((_incoming, outgoing) => outgoing.writeHead(307, { location }).end());
  const { code, target } = await checkUrl(moved, token);
  expect([code, target.error, seen]).toEqual([2, expect.stringContaining("redirect"), []]);
});

test("an endpoint that never answers times out", async () => {
  const { code, target } = await checkUrl(await listen(() => {}), token, { flags: ["--timeout", "200ms"] });
  expect([code, target.error]).toEqual([2, expect.stringContaining("--timeout")]);
});

test("no need for a token and a proxy that buffers are warnings, and one worker proves nothing", async () => {
  const open = await startGateway({ server: fixture("nexus"), flags: ["--no-auth", "--workers", "1"] });
  await (await open.client("modern", { token: undefined })).call("echo");
  const behind = await balance([open], { buffers: true });
  const { code, target } = await checkUrl(behind, undefined, { calls: ["counter"], flags: ["--timeout", "3s"] });
  expect(failed(target)).toEqual(["refuses no token", "refuses a false token", "streams are not buffered"]);
  expect([code, target.verdict]).toEqual([0, "inconclusive"]);
});

test("replicas that cannot reach each other lose a legacy server's question", async () => {
  const shared = { server: fixture("legacy"), secret: newSecret(), publicUrl: "http://127.0.0.1" };
  const [first, second] = await Promise.all([startGateway(shared), startGateway(shared)]);
  const { code, trial } = await checkUrl(await balance([first, second]), await first.token(), { calls: ["ask"] });
  expect([code, trial("question", "ask").detail]).toEqual([1, expect.stringContaining("--advertise-url")]);
});
