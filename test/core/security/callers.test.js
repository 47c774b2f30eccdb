import { beforeAll, describe, expect, test } from "vitest";
import { answerTo, ERAS, fixture, retryParams, startGateway, WITH_TASKS } from "../../support/index.js";
import { verdict } from "./setup.js";

const capabilities = { elicitation: {}, ...WITH_TASKS };
const CALLER = "gatehouse/caller";

let servers;
let gateway;

beforeAll(async () => {
  servers = { modern: fixture(), legacy: fixture("legacy"), plain: fixture() };
  const mcpServers = {
    modern: { ...servers.modern, forwardCaller: true },
    legacy: { ...servers.legacy, forwardCaller: true },
    plain: servers.plain,
  };
  gateway = await startGateway({ config: { workers: 1, mcpServers }, env: { UNRELATED_KEY: "not for servers" } });
});

const connect = (era, options) => gateway.client(era, { capabilities, ...options });
const changed = (seal) => `${seal.slice(0, 50)}${seal[50] === "A" ? "B" : "A"}${seal.slice(51)}`;

describe("seals", () => {
  test.each(ERAS)("a %s server's requestState opens only for its principal, endpoint and call", async (server) => {
    const [name, args] = [`${server}__ask`, { message: "Pay 1?" }];
    const alice = await connect("modern");
    const params = retryParams((await alice.call(name, args)).result);
    const bob = await connect("modern", { subject: "bob" });
    const elsewhere = await connect("modern", { server });

    const attempts = {
      principal: await bob.call(name, args, { params }),
      endpoint: await elsewhere.call("ask", args, { params }),
      server: await alice.call("plain__ask", args, { params }),
      method: await alice.request("prompts/get", { name, arguments: args, ...params }),
      tool: await alice.call(`${server}__echo`, args, { params }),
      arguments: await alice.call(name, { message: "Pay 1000?" }, { params }),
      bytes: await alice.call(name, args, { params: { ...params, requestState: changed(params.requestState) } }),
    };
    for (const [what, reply] of Object.entries(attempts)) expect(verdict(reply), what).toBe("400 state_invalid");
    expect(servers[server].journal.all({ event: "answered" })).toEqual([]);

    const withNewToken = await connect("modern");
    expect((await withNewToken.call(name, args, { params })).value.answers).toHaveLength(1);
  });

  test("a legacy client cannot hand a server a requestState of its own", async () => {
    const params = { requestState: "forged", inputResponses: { forged: {} } };
    expect((await (await connect("legacy")).call("plain__inspect", {}, { params })).value.line).not.toContain("forged");
  });

  test("a session opens only for its principal and endpoint", async () => {
    const alice = await connect("legacy");
    expect(verdict(await alice.request("ping"))).toBe("200");
    for (const options of [
      { token: await gateway.token({ subject: "bob" }) },
      { token: await gateway.token({ server: "plain" }), url: gateway.urlOf("plain") },
      { headers: { "Mcp-Session-Id": changed(alice.sessionId) } },
    ]) {
      expect(verdict(await alice.request("ping", {}, options))).toBe("404 session_unknown");
      expect((await alice.stream(options)).status).toBe(404);
    }
  });

  test("a question takes its answer, and a call its cancellation, from its own session only", async () => {
    const alice = await connect("legacy");
    const call = alice.openCall("plain__ask");
    const question = await call.messages.waitFor({ method: "elicitation/create" });
    for (const options of [{ subject: "bob" }, { server: "plain" }, {}]) {
      const other = await connect("legacy", options);
      expect(verdict(await other.answer(question, answerTo(question, "other")))).toBe("400 answer_unexpected");
      await other.cancel(call.id);
    }
    await alice.answer(question, answerTo(question, "alice"));
    expect((await call.finished).value.answers).toMatchObject([[{ content: { answer: "alice" } }]]);
  });

  test("a task opens only for its principal and endpoint, and never by the server's own id", async () => {
    const alice = await connect("modern");
    const { taskId } = (await alice.call("plain__task", { gate: "never" })).result;
    for (const [client, id] of [
      [await connect("modern", { subject: "bob" }), taskId],
      [await connect("modern", { server: "plain" }), taskId],
      [alice, "task-1"],
      [alice, (await alice.call("plain__ask")).result.requestState],
    ]) {
      for (const method of ["tasks/get", "tasks/update", "tasks/cancel"]) {
        expect(verdict(await client.request(method, { taskId: id }))).toBe("200 task_lost");
      }
    }
    expect((await alice.request("tasks/get", { taskId })).result.status).toBe("working");
  });
});

describe.each(ERAS)("of a %s client", (era) => {
  const forged = { [CALLER]: { subject: "forged" }, "Gatehouse/role": "forged", "example/kept": true };

  test.each(ERAS)("a %s server that opts in learns the verified caller, and nothing forged", async (server) => {
    const client = await connect(era, { scopes: ["read"] });
    const { meta, line } = (await client.call(`${server}__inspect`, {}, { meta: forged })).value;
    expect(meta[CALLER]).toEqual({ issuer: "urn:gatehouse:embedded", subject: "alice", scopes: ["read"] });
    expect(meta["example/kept"]).toBe(true);
    expect(line).not.toContain("forged");
  });

  test("a server that does not opt in learns neither caller nor header", async () => {
    const client = await connect(era, { headers: { Cookie: "session=forged" } });
    const { line } = (await client.call("plain__inspect", {}, { meta: forged })).value;
    expect(line).toContain("example/kept");
    expect(line).not.toMatch(/gatehouse\/|alice|forged/i);
  });
});

test("a worker inherits neither the secret nor the gateway's other variables", async () => {
  const { env } = await servers.plain.journal.waitFor({ event: "start" });
  expect(env.PATH).toBe(process.env.PATH);
  expect(Object.keys(env).filter((name) => /^(GATEHOUSE|UNRELATED)_/.test(name))).toEqual([]);
});
