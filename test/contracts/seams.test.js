import { expect, test } from "vitest";
import { JsonObject } from "../../src/json/json-object.ts";
import { GatewayError } from "../../src/protocol/errors.ts";
import { listing, MemoryUpstream, serveInMemory } from "../support/in-memory.js";

const said = (text) => ({ content: [{ type: "text", text }] });
const FORM = { method: "elicitation/create", params: { message: "Name?", requestedSchema: { type: "object" } } };
const ANSWER = { action: "accept", content: { name: "Ann" } };
const capabilities = { elicitation: {} };

function serve() {
  const upstream = new MemoryUpstream({
    ...listing("echo", "greet"),
    "tools/call": ({ name, arguments: given, inputResponses, requestState }, call) => {
      if (name === "greet" && !inputResponses)
        return { resultType: "input_required", inputRequests: { who: FORM }, requestState: "own" };
      if (name === "greet") return said(`${requestState} ${inputResponses.who.content.name}`);
      call.notify("notifications/progress", JsonObject.of({ progress: 1 }));
      return said(given.text);
    },
  });
  return { upstream, ...serveInMemory({ a: upstream }) };
}

test("a call crosses both seams, and its progress comes back before its result", async () => {
  const { result, messages } = await serve().request("tools/call", { name: "a__echo", arguments: { text: "hi" } });

  expect(result).toMatchObject(said("hi"));
  expect(messages.all()).toEqual([{ method: "notifications/progress", params: { progress: 1 } }]);
});

test("a stream hears its upstream's changes, and its watch ends with it", async () => {
  const { upstream, open } = serve();
  const uri = "gatehouse://a/note://one";
  const stream = open("subscriptions/listen", { notifications: { resourceSubscriptions: [uri] } });
  await stream.messages.waitFor({ method: "notifications/subscriptions/acknowledged" });
  expect(upstream.watched).toEqual([["note://one"]]);

  upstream.events.changed({ kind: "resources", uri: "note://one", params: JsonObject.of({ uri: "note://one" }) });
  await stream.messages.waitFor({ method: "notifications/resources/updated", params: { uri } });
  stream.cancellation.cancel(new Error("The client has gone."));
  await stream.done;
  expect(upstream.watched).toEqual([]);
});

test("a modern client answers a question by a retry with the seal", async () => {
  const { request } = serve();
  const { inputRequests, requestState } = (await request("tools/call", { name: "a__greet" }, { capabilities })).result;
  expect(inputRequests).toEqual({ who: FORM });
  expect(requestState).not.toBe("own");

  const retry = { name: "a__greet", requestState, inputResponses: { who: ANSWER } };
  expect((await request("tools/call", retry, { capabilities })).result).toMatchObject(said("own Ann"));
});

/** Has a legacy client call `greet` and answer its question. `meanwhile` runs while the question is open. */
async function greetAsLegacy({ post }, meanwhile) {
  const hello = { protocolVersion: "2025-11-25", capabilities, clientInfo: { name: "test", version: "1" } };
  const { session } = await post({ id: 1, method: "initialize", params: hello }).done;
  const headers = { "mcp-session-id": session };

  const call = post({ id: 2, method: "tools/call", params: { name: "a__greet" } }, { headers });
  const { id } = await call.messages.waitFor({ method: FORM.method });
  meanwhile?.();
  post({ id, result: ANSWER }, { headers });
  return call.done;
}

test("a legacy client answers the same question on its call's stream", async () => {
  expect((await greetAsLegacy(serve())).result).toEqual(said("own Ann"));
});

test.each(["overloaded", "quota_exceeded", "credential_missing"])(
  "a legacy client is not told that nothing ran, when its call's second round meets %s",
  async (reason) => {
    const served = serve();
    const { refusal } = await greetAsLegacy(served, () => {
      served.upstream.send = () => Promise.reject(new GatewayError(reason, "Not now."));
    });
    expect(refusal).toMatchObject({ reason: "question_lost", message: expect.stringContaining("has run") });
  },
);
