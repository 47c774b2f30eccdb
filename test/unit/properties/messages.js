// A well-formed message of each kind, with every member that the gateway reads, and the palette that reads them.
import { expect } from "vitest";
import { responseText } from "../../../src/protocol/envelope.ts";
import { GatewayError } from "../../../src/protocol/errors.ts";
import { Meta, TASKS_EXTENSION } from "../../../src/protocol/meta-keys.ts";
import { MODERN_VERSION } from "../../../src/protocol/versions.ts";
import { toText } from "./holds.js";

const INFO = { name: "sample", version: "1" };
const CAPABILITIES = { elicitation: { form: {}, url: {} }, roots: {}, extensions: { [TASKS_EXTENSION]: {} } };
const ARGUMENTS = { path: "/work/a", paths: ["/work/b"], target: { region: "eu" }, link: "gatehouse://a/note://one" };
const FORM = { mode: "form", message: "Go on?", requestedSchema: { type: "object" } };
const ICONS = [{ src: "https://example.com/a.png", sizes: ["48x48"], theme: "dark" }];
const BLOCKS = [
  { type: "resource_link", uri: "other://one", name: "one" },
  { type: "resource", resource: { uri: "other://two", text: "two" } },
];
const ANNOTATIONS = { audience: ["user"], priority: 0.5, lastModified: "2026-01-01T00:00:00Z" };

/** The params of each of a client's requests. */
export const REQUESTS = {
  call: ["tools/call", { name: "a__work", arguments: ARGUMENTS }],
  retry: [
    "tools/call",
    { name: "a__work", arguments: ARGUMENTS, requestState: "stale", inputResponses: { q: { action: "accept" } } },
  ],
  answer: ["tools/call", { name: "a__work", arguments: ARGUMENTS, inputResponses: { q: { roots: [] } } }],
  search: ["tools/call", { name: "search_tools", arguments: { query: "work", limit: 1 } }],
  describe: ["tools/call", { name: "describe_tool", arguments: { name: "a__work" } }],
  wrapped: ["tools/call", { name: "call_tool", arguments: { name: "a__work", arguments: ARGUMENTS } }],
  prompts: ["prompts/list", { cursor: "" }],
  prompt: ["prompts/get", { name: "a__greet", arguments: { who: "Ann" } }],
  read: ["resources/read", { uri: "note://one" }],
  complete: ["completion/complete", { ref: { type: "ref/prompt", name: "a__greet" }, argument: { name: "who" } }],
  task: ["tasks/get", { taskId: "stale" }],
  listen: [
    "subscriptions/listen",
    { notifications: { toolsListChanged: true, resourceSubscriptions: ["note://one"] } },
  ],
};

export const modern = (method, params) => ({
  ...{ jsonrpc: "2.0", id: 1, method },
  params: {
    ...params,
    _meta: { [Meta.VERSION]: MODERN_VERSION, [Meta.CAPABILITIES]: CAPABILITIES, [Meta.CLIENT_INFO]: INFO },
  },
});
export const legacy = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });

export const INITIALIZE = legacy("initialize", {
  protocolVersion: "2025-03-26",
  capabilities: CAPABILITIES,
  clientInfo: INFO,
});

export const LEGACY_MESSAGES = {
  initialize: INITIALIZE,
  call: legacy("tools/call", { ...REQUESTS.call[1], _meta: { progressToken: 1 } }),
  subscribe: legacy("resources/subscribe", { uri: "note://one" }),
  unsubscribe: legacy("resources/unsubscribe", { uri: "note://one" }),
  level: legacy("logging/setLevel", { level: "error" }),
  cancel: { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: "1" } },
  answer: { jsonrpc: "2.0", id: "stale", result: { action: "accept" } },
  refusal: { jsonrpc: "2.0", id: "stale", error: { code: -1, message: "No." } },
};

const SERVER_CAPABILITIES = {
  ...{ tools: { listChanged: true }, prompts: {}, resources: { subscribe: true } },
  extensions: { [TASKS_EXTENSION]: {} },
};
const region = { type: "string", "x-mcp-header": "Region" };

/** A server's result for each method. */
export const RESULTS = {
  "server/discover": {
    supportedVersions: [MODERN_VERSION],
    capabilities: SERVER_CAPABILITIES,
    instructions: "Work.",
    _meta: { [Meta.SERVER_INFO]: INFO },
  },
  initialize: { protocolVersion: "2025-11-25", capabilities: SERVER_CAPABILITIES, serverInfo: INFO },
  "tools/list": {
    ttlMs: 0,
    tools: [
      {
        ...{ name: "work", title: "Work", description: "Does the work.", icons: ICONS },
        inputSchema: { type: "object", properties: { target: { properties: { region } } }, required: ["path"] },
        outputSchema: { type: "object", properties: { id: { pattern: "^a", enum: ["a"] }, next: { $ref: "#/type" } } },
        annotations: { readOnlyHint: true },
        _meta: { ui: { resourceUri: "ui://page", visibility: ["model"] } },
      },
    ],
  },
  "prompts/list": { prompts: [{ name: "greet", arguments: [{ name: "who", required: true }] }] },
  "resources/list": { resources: [{ uri: "note://one", name: "one", size: 1, annotations: ANNOTATIONS }] },
  "resources/templates/list": { resourceTemplates: [{ uriTemplate: "note://{id}", name: "notes" }] },
  "tools/call": { content: BLOCKS, structuredContent: [1], isError: false, _meta: { [Meta.SERVER_INFO]: INFO } },
  "prompts/get": { messages: BLOCKS.map((content) => ({ role: "user", content })) },
  "resources/read": { contents: [{ uri: "other://one", text: "one" }] },
};

/** What else a server may say in the course of a `tools/call`. */
export const DURING_A_CALL = {
  question: {
    result: {
      resultType: "input_required",
      inputRequests: { q: { method: "elicitation/create", params: FORM } },
      requestState: "s",
    },
  },
  task: { result: { resultType: "task", taskId: "t", status: "completed", result: { content: BLOCKS } } },
  visit: { error: { code: -32042, message: "Visit.", data: { elicitations: [{ mode: "url", elicitationId: "e" }] } } },
  ask: { id: "q", method: "elicitation/create", params: FORM },
  progress: { method: "notifications/progress", params: { progressToken: 1, progress: 1 } },
  log: { method: "notifications/message", params: { level: "error", data: {} } },
  update: {
    method: "notifications/resources/updated",
    params: { uri: "note://one", _meta: { [Meta.SUBSCRIPTION_ID]: 2 } },
  },
  acknowledgement: {
    method: "notifications/subscriptions/acknowledged",
    params: { notifications: { resourceSubscriptions: ["note://one"] }, _meta: { [Meta.SUBSCRIPTION_ID]: 2 } },
  },
};

/** Search, and rules that look at hints, arguments and URIs. */
export const SETTINGS = {
  disclosure: "search",
  policy: [
    { tools: ["*"], arguments: { path: ["/work/*"] } },
    { prompts: ["*"], resources: ["*"] },
    { effect: "deny", tools: ["*"], arguments: { paths: ["/etc/*"] } },
    { effect: "deny", resources: ["note://secret/*"] },
  ],
};

/** Keeps what it is given as bytes. A stream ends as soon as it has begun, and every question is declined. */
export function collector(responder, sent) {
  const end = () => responder.cancellation.cancel(new GatewayError("cancelled", "The client hung up."));
  return Object.assign(responder, {
    reply: (reply) => sent.push(responseText(responder.id, reply)),
    notify(method, params) {
      sent.push(params.toJson());
      if (method.endsWith("acknowledged")) setImmediate(end);
    },
    ask(_id, _method, params) {
      sent.push(params.toJson());
      setImmediate(end);
    },
  });
}

/** A refusal is an outcome like any other. Anything else that is thrown would be a 500. */
export function unlessRefused(error) {
  if (!(error instanceof GatewayError) || error.reason === "internal") throw error;
}

/** Large ones are left to the scanner's own properties, since parsing them would take most of the time. */
export function expectJsonLines(sent) {
  for (const bytes of sent) {
    expect(/[\r\n]/.test(bytes)).toBe(false);
    if (bytes.length < 10_000) JSON.parse(toText(bytes));
  }
}
