// Whatever a client sends is served or refused, and what goes on to a server or back to the client is JSON.
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { ClientDocuments, clientOf } from "../../../src/features/login/client-documents.ts";
import { Clients } from "../../../src/features/login/clients.ts";
import { OAuthError } from "../../../src/features/login/oauth.ts";
import { SseConnection } from "../../../src/features/sse/connection.ts";
import { ByteBudget } from "../../../src/http/byte-budget.ts";
import { encode } from "../../../src/json/json-text.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { RequestRecord } from "../../../src/protocol/request-record.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { callerNamed, MemoryUpstream, serveInMemory } from "../../support/in-memory.js";
import { holds, toText } from "./holds.js";
import * as samples from "./messages.js";
import { mutationOf, textOf, withinBounds } from "./mutations.js";

const { collector, expectJsonLines, INITIALIZE, LEGACY_MESSAGES, REQUESTS, RESULTS, SETTINGS, unlessRefused } = samples;
const MODERN_MESSAGES = Object.fromEntries(
  Object.entries(REQUESTS).map(([name, request]) => [name, samples.modern(...request)]),
);

const sent = [];
let palette;
beforeAll(() => {
  const upstream = new MemoryUpstream();
  const results = Object.entries(RESULTS).filter(([method]) => method !== "server/discover");
  const answering = new MemoryUpstream(Object.fromEntries(results.map(([method, result]) => [method, () => result])));
  upstream.send = (call) => {
    sent.push(call.params.toJson(), call.meta.toJson(), call.capabilities.toJson());
    answering.calls.length = 0;
    return answering.send({ ...call, params: upstream.discovery });
  };
  palette = serveInMemory({ a: upstream }, SETTINGS);
});

function survives(name, messages, post) {
  holds(
    name,
    fc.asyncProperty(mutationOf(messages), async (mutation) => {
      const sample = messages[mutation.name];
      const text = textOf(sample, mutation);
      await withinBounds(text, () => post(text, sample).catch(unlessRefused));
      expectJsonLines(sent.splice(0));
    }),
    { numRuns: 400 },
  );
}

async function postOverHttp(text, headers) {
  const { refusal } = await palette.postText(text, { headers, adapt: (responder) => collector(responder, sent) }).done;
  if (refusal) throw refusal;
}

function postModern(text, { method, params }) {
  const name = params.name ?? params.uri ?? params.taskId;
  const mirrors = { "mcp-method": method, "mcp-param-region": "eu", ...(name && { "mcp-name": name }) };
  return postOverHttp(text, { "mcp-protocol-version": "2026-07-28", ...mirrors });
}

async function postLegacy(text) {
  const { session } = await palette.post(INITIALIZE).done;
  await postOverHttp(text, { "mcp-session-id": session });
}

/** Posts `initialize` and then `text` to a stream of the 2024 transport. */
async function postToStream(text) {
  const limits = () => palette.limits;
  const send = (bytes) => sent.push(bytes);
  const exchange = { host: { budget: new ByteBudget(limits) }, send, notify() {}, requireRoomFor() {} };
  const caller = callerNamed("ann");
  const errors = [];
  const explain = (error) => errors.push(error) && error;
  const tracker = { limits, explain, begin: () => new RequestRecord("test", undefined) };
  const connection = new SseConnection({ exchange, caller }, palette.edge, tracker);
  for (const body of [encode(INITIALIZE), text]) {
    await new Promise((finish) => {
      tracker.finish = finish;
      connection.take({ caller, trace: {}, body });
    });
  }
  errors.forEach(unlessRefused);
}

test.each(Object.entries(MODERN_MESSAGES))("the sample %s gets as far as its seal lets it", async (_name, sample) => {
  const refusal = await postModern(encode(sample), sample).catch(({ reason }) => reason);
  const { requestState, taskId, notifications } = sample.params;
  expect(refusal).toBe((requestState && "state_invalid") ?? (taskId && "task_lost") ?? (notifications && "cancelled"));
  expect(sent.splice(0).join()).not.toContain('"isError":true');
});

survives("a modern request is served or refused", MODERN_MESSAGES, postModern);
survives("a legacy message is served or refused", LEGACY_MESSAGES, postLegacy);
survives("a message of the 2024 transport is served or refused", LEGACY_MESSAGES, postToStream);

const DOCUMENT_URL = new URL("https://client.example/metadata.json");
/** The login reads no more than this of either. */
const METADATA_BYTES = 16 * 1024;
const METADATA = {
  client_id: DOCUMENT_URL.href,
  client_name: "Sample",
  redirect_uris: ["https://client.example/back", "http://127.0.0.1/back"],
  token_endpoint_auth_method: "none",
  token_endpoint_auth_methods_supported: ["none"],
};
const clients = new Clients(
  loadSecrets({ secret: "s".repeat(32) }),
  { get: async () => undefined },
  new ClientDocuments([], SILENT_LOG),
);
const READERS = {
  registration: (text) => clients.find(clients.register(text).client_id),
  document: async (text) => clientOf(DOCUMENT_URL, { text }),
};

holds(
  "a registration or a client's document gives a client with a plain name, or an OAuth error",
  fc.asyncProperty(mutationOf({ registration: METADATA, document: METADATA }), async (mutation) => {
    const text = toText(textOf(METADATA, mutation, METADATA_BYTES));
    const outcome = await withinBounds(text, () => READERS[mutation.name](text)).catch((error) => {
      if (!(error instanceof OAuthError)) throw error;
    });
    if (!outcome) return;
    expect(outcome.name).toMatch(/^\P{C}{1,80}$/u);
    for (const uri of outcome.redirectUris) expect(URL.canParse(uri)).toBe(true);
  }),
  { numRuns: 300 },
);
