import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { Binding, HOP_HEADER, packCall } from "../../../src/cluster/hop-format.ts";
import { ownCall } from "../../../src/protocol/call.ts";
import { Sealer } from "../../../src/secrets/seal.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import {
  ALL_QUESTIONS,
  fixture,
  get,
  META,
  onCleanUp,
  openHttp,
  sendHttp,
  startGateway,
  startReplicas,
} from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { standInEngine } from "../../support/tunnel.js";
import { adminProvocations } from "./admin-provocations.js";
import { document, operations, replyProblems, responseKey, schemaProblems } from "./document.js";
import { loginProvocations } from "./login-provocations.js";
import { ownerProvocations } from "./owner-provocations.js";

const REQUEST_BYTES = 4096;
const FOREIGN = { Origin: "https://elsewhere.example" };
const LOCAL = { Origin: "http://localhost:3000" };
const bearer = (token) => ({ Authorization: `Bearer ${token}` });

const server = fixture();
let gateway;
/** Its issuer is down, and it has no address for the hop. */
let cutOff;
let cutOffToken;
/** It needs no token, its server never starts, and it gives up on a slow body. */
let open;
let secrets;
let withLogin;
let withTunnel;

beforeAll(async () => {
  const issuer = await startIssuer();
  onCleanUp(() => issuer.stop());
  issuer.down = true;
  cutOffToken = await issuer.token({});
  const config = {
    mcpServers: { one: server },
    policy: [
      { tools: ["*"] },
      { tools: ["pid"], effect: "deny" },
      { tools: ["counter"], effect: "ask" },
      { scopes: ["read"], prompts: ["*"] },
    ],
    limits: { requestBytes: REQUEST_BYTES, callsPerPrincipal: 1, streamsPerPrincipal: 1, approvalWait: "1ms" },
  };
  const nodeFlags = ["--import", new URL("log-routes.mjs", import.meta.url).href];
  const lazy = { mcpServers: { one: { ...fixture(), lazy: true } } };
  const engine = await standInEngine("tailscale");
  const dead = { mcpServers: { one: fixture("modern", { dieAtStart: true }) }, limits: { uploadTimeout: "2s" } };
  [[gateway], cutOff, open, withLogin, withTunnel] = await Promise.all([
    startReplicas(1, { config, nodeFlags, flags: ["--admin-port", "0", "--legacy-sse"] }),
    startGateway({ config: lazy, flags: ["--issuer", issuer.url] }),
    startGateway({ config: dead, flags: ["--no-auth"] }),
    startGateway({ config: lazy, nodeFlags, flags: ["--login", "--pin-tools", "--admin-port", "0"] }),
    startGateway({ config: lazy, nodeFlags, flags: ["--tunnel", "tailscale"], env: engine.env }),
  ]);
  secrets = loadSecrets(gateway);
  await (await gateway.client()).call("one__echo");
});

/** Ways to get each status of an operation. Each gives one reply, or several. */
function provocations(operation) {
  const { method, path, onAdminPort } = operation;
  const urlAt = (origin, name = "one") => origin + path.replace("{name}", name).replace("{file}", "style.css");
  const ofLogin = operation.tags.includes("Login");
  const serving =
    ofLogin || /pins|invitations/.test(path) ? withLogin : path === "/tunnel-probe" ? withTunnel : gateway;
  const url = urlAt(onAdminPort ? serving.adminOrigin : serving.origin);
  const send = (headers, to = url) => sendHttp(to, { method, headers });
  const common = {
    200: () => send(LOCAL),
    204: () => send({ ...LOCAL, "Access-Control-Request-Headers": "mcp-param-region" }),
    403: () => [send(FOREIGN), send({ Host: "elsewhere.example" })],
    default: () => send({ Padding: "x".repeat(65 * 1024) }),
  };
  if (operation.tags.includes("MCP")) return { ...common, ...mcpProvocations(operation, { url, urlAt, send, common }) };
  if (operation.tags.includes("HTTP+SSE")) return { ...common, ...sseProvocations(path, url, send) };
  if (ofLogin) return { ...common, ...loginProvocations(operation, withLogin, cutOff) };
  if (path === "/hop") return { ...common, ...hopProvocations(url) };
  if (operation.tags.includes("Owner")) return { ...common, ...ownerProvocations(operation, withLogin, cutOff) };
  if (path.startsWith("/api/")) return { ...common, ...adminProvocations(operation, serving, common) };
  if (onAdminPort) return { ...common, 404: () => send({}, `${gateway.adminOrigin}/absent.js`) };
  return { ...common, 404: () => send({}, urlAt(open.origin)), 503: () => send({}, urlAt(open.origin)) };
}

function mcpProvocations({ method, path }, { url, urlAt, send, common }) {
  const named = path.includes("{name}") ? "one" : undefined;
  const own = (name) => (named ? name : `one__${name}`);
  const client = (era, options) => gateway.client(era, { server: named, subject: randomUUID(), ...options });
  const withToken = async (headers, to) => send({ ...bearer(await gateway.token({ server: named })), ...headers }, to);
  const unknownServer = () => (named ? [send({}, urlAt(gateway.origin, "two"))] : []);
  const anyMethod = {
    400: () => send({}, `${url}?access_token=x`),
    401: async () => [send(LOCAL), send(bearer("x")), send(bearer(await gateway.token({ audience: "other" })))],
    404: unknownServer,
    405: async () => [withToken(), ...(method === "DELETE" ? [withToken({ "Mcp-Session-Id": "x" })] : [])],
    503: () => send(bearer(cutOffToken), urlAt(cutOff.origin)),
  };
  if (method === "DELETE") return anyMethod;
  if (method === "GET") {
    return {
      ...anyMethod,
      200: async () => {
        const stream = await (await client("legacy")).stream();
        await (await client()).call(own("change_list"), { add: randomUUID() });
        await stream.messages.waitFor({ method: "notifications/tools/list_changed" });
        return stream;
      },
      404: () => [withToken({ "Mcp-Session-Id": "x" }), ...unknownServer()],
      406: async () => (await (await client("legacy")).stream({ headers: { Accept: "application/json" } })).finished,
      429: async () => {
        const [one, other] = [await client("legacy", { subject: path }), await client("legacy", { subject: path })];
        await one.stream();
        return (await other.stream()).finished;
      },
    };
  }

  const call = async (era, name, args, options) => (await client(era)).call(own(name), args, options);
  const list = async (options) => (await client()).request("tools/list", {}, options);
  return {
    200: async () => [
      call("modern", "echo", {}, { headers: LOCAL }),
      call("modern", "progress", {}, { meta: { progressToken: 1 } }),
      call("modern", "fail", { code: 7, data: { reason: "its own" } }),
      call("modern", "absent"),
      (await client("legacy")).handshake,
      (await client("legacy")).request("no/such"),
      (await client("legacy", { capabilities: ALL_QUESTIONS })).callAnswering(own("ask"), {}),
    ],
    202: async () => (await client()).notify("notifications/any"),
    400: () => [
      anyMethod[400](),
      list({ body: "{" }),
      list({ body: "[]" }),
      list({ headers: { "Mcp-Method": "prompts/list" } }),
      list({ meta: { [META.version]: "2999-01-01" }, headers: { "MCP-Protocol-Version": "2999-01-01" } }),
      call("modern", "mirror", { region: "eu" }),
      call("modern", "ask"),
      call("modern", "fail", { code: -32021 }),
    ],
    401: anyMethod[401],
    403: async () => [
      ...common[403](),
      call("modern", "pid"),
      (await client()).request("prompts/get", { name: own("greet") }),
    ],
    404: async () => [
      ...unknownServer(),
      (await client()).request("no/such"),
      call("modern", "fail", { code: -32601 }),
      call("legacy", "echo", {}, { headers: { "Mcp-Session-Id": "x" } }),
    ],
    406: () => list({ headers: { Accept: "text/html" } }),
    408: async () => {
      const slow = openHttp(urlAt(open.origin), { body: "{", partial: true });
      await slow.started;
      slow.request.end();
      return slow.finished;
    },
    413: () => list({ body: " ".repeat(REQUEST_BYTES + 1) }),
    415: () => list({ headers: { "Content-Type": "text/plain" } }),
    429: async () => {
      const [busy, gate] = [await client(), randomUUID()];
      busy.openCall(own("hold"), { gate });
      await server.reached(gate);
      return busy.call(own("echo"));
    },
    503: async () => [anyMethod[503](), (await open.client("modern", { server: named })).call(own("echo"))],
  };
}

function sseProvocations(path, url, send) {
  const withToken = async () =>
    bearer(await gateway.token({ server: path.includes("{name}") ? "one" : undefined, subject: randomUUID() }));
  const openStream = (headers) => openHttp(url.replace(/messages$/, "sse"), { method: "GET", headers }).started;
  return {
    200: async () => openStream(await withToken()),
    202: async () => {
      const headers = await withToken();
      const { malformed: address } = await (await openStream(headers)).messages.waitFor({});
      return sendHttp(gateway.origin + address.trim(), {
        headers,
        body: '{"jsonrpc":"2.0","method":"notifications/any"}',
      });
    },
    401: () => send(),
    404: async () => send(await withToken()),
  };
}

function hopProvocations(url) {
  const sealer = new Sealer(secrets, "hop");
  const hop = async (changes, message, options) => {
    const { headers } = await (await gateway.client()).call("one__echo");
    const [replica, worker] = headers["gatehouse-served-by"].split("/");
    const ticket = { step: "call", replica, worker, server: "one", nonce: randomUUID(), ...changes };
    const body = message && sealer.seal(message, Binding.body(ticket.nonce), 60_000);
    return sendHttp(url, { headers: { [HOP_HEADER]: sealer.seal(ticket, Binding.ticket, 60_000) }, body, ...options });
  };
  const caller = { principal: "p", issuer: "", subject: "p", scopes: [], claims: {} };
  return {
    200: () => hop({}, packCall(ownCall(caller, "tools/list"))),
    204: () => hop({ step: "knock" }),
    403: () => sendHttp(url),
    404: () => sendHttp(`${cutOff.origin}/hop`),
    410: () => hop({ step: "knock", worker: "gone" }),
    413: () => hop({}, undefined, { body: "x".repeat(2 * 1024 * 1024) }),
  };
}

const cases = operations.flatMap((operation) =>
  Object.keys(operation.responses).map((status) => [operation.name, status, operation]),
);

test.each(cases)("%s gives %s as documented", async (_name, status, operation) => {
  const replies = await Promise.all([await provocations(operation)[status]()].flat());
  expect(replies.length).toBeGreaterThan(0);
  for (const reply of replies) {
    expect(responseKey(operation, reply.status), reply.text).toBe(status);
    expect(replyProblems(operation, reply)).toEqual([]);
  }
});

test("a reply with a wrong reason, a missing header or an extra one does not pass", async () => {
  const operation = operations.find(({ name }) => name === "POST /mcp");
  const { status, text, json, headers: sent } = await sendHttp(gateway.url);
  const { "x-request-id": _id, ...headers } = { ...sent, extra: "1" };
  json.error.data.reason = "overloaded";
  expect(replyProblems(operation, { status, text, json, headers })).toHaveLength(3);
});

test("every route of both listeners is documented", () => {
  const asDocumented = (url) =>
    url
      .replace(/:(name|id)/, "{$1}")
      .replace("server/*", "server")
      .replace("*", "mcp")
      .replace(/\/[\w-]+\.(js|css|svg)$/, "/{file}")
      .replace(/^\/owner\/api\/.*/, "/owner/api/{route}")
      .replace(/^\/owner\/$/, "/owner");
  const logged = [gateway, withLogin, withTunnel].flatMap(({ log }) => log.all({ msg: "route" }));
  const routes = logged.flatMap(({ method, url }) => {
    // The MCP endpoints take every method, so as to refuse most of them.
    const served = url.endsWith("/sse") ? ["GET"] : ["GET", "POST", "DELETE", "OPTIONS"];
    const methods = [method].flat().filter((each) => served.includes(each));
    return methods.map((each) => `${each} ${asDocumented(url)}`);
  });
  expect(routes).toEqual(expect.arrayContaining(["POST /mcp", "POST /hop", "POST /token", "GET /metrics"]));
  expect(operations.map(({ name }) => name)).toEqual(expect.arrayContaining(routes));
});

test("the document's example requests fit its schema, and work", async () => {
  const { schema, examples } = document.components.requestBodies.Message.content["application/json"];
  for (const { value } of Object.values(examples)) {
    expect(schemaProblems(schema, value, "the example")).toEqual([]);
    const mirrors = { "MCP-Protocol-Version": value.params._meta?.[META.version], "Mcp-Method": value.method };
    const headers = { ...bearer(await gateway.token()), "Content-Type": "application/json", ...mirrors };
    expect((await sendHttp(gateway.url, { headers, body: JSON.stringify(value) })).result).toBeDefined();
  }
});

test("the gateway serves this very document", async () => {
  expect((await get(`${gateway.origin}/openapi.json`)).json).toEqual(document);
});
