// The edges and the core with no process and no socket: a scripted Upstream on one side, a Responder on the other.
import { HopSender } from "../../src/cluster/hop-sender.ts";
import { PublicAddress } from "../../src/config/public-address.ts";
import { Edge, readMessage } from "../../src/edge/edge.ts";
import { ToolSearch } from "../../src/features/search/search-tools.ts";
import { Gateway } from "../../src/gateway/gateway.ts";
import { JsonObject } from "../../src/json/json-object.ts";
import { decode, encode } from "../../src/json/json-text.ts";
import { principalOf } from "../../src/protocol/caller.ts";
import { Cancellation } from "../../src/protocol/cancellation.ts";
import { parseEnvelope } from "../../src/protocol/client-message.ts";
import { Meta } from "../../src/protocol/meta-keys.ts";
import { METHODS } from "../../src/protocol/methods.ts";
import { RequestRecord } from "../../src/protocol/request-record.ts";
import { MODERN_VERSION } from "../../src/protocol/versions.ts";
import { Sealer } from "../../src/secrets/seal.ts";
import { loadSecrets } from "../../src/secrets/secret.ts";
import { MemoryStore } from "../../src/storage/memory-store.ts";
import { Health } from "../../src/upstream/health.ts";
import { onCleanUp } from "./cleanup.js";
import { load } from "./config-files.js";
import { Feed } from "./feed.js";

const plain = (object) => decode(object.toJson());
const CAPABILITIES = { tools: { listChanged: true }, prompts: {}, resources: { subscribe: true } };

export function callerNamed(subject) {
  return { principal: principalOf("test", subject), issuer: "test", subject, scopes: [], claims: {} };
}

/** A server whose `methods` take params and the Call, and give a result or `{ error }`. Its lists default to empty. */
export class MemoryUpstream {
  state = "ready";
  separate = false;
  retryPatienceMs = 0;
  discovery = JsonObject.of({ capabilities: CAPABILITIES, ttlMs: 0, cacheScope: "private" });
  /** Each call that has reached it. */
  calls = [];
  refused = new Set();
  watched = [];
  #started = Promise.resolve();

  constructor(methods = {}) {
    this.methods = { "server/discover": () => plain(this.discovery), ...methods };
  }

  /** Holds every call until the function that it gives is called. */
  starting() {
    this.state = "starting";
    let release;
    this.#started = new Promise((resolve) => {
      release = resolve;
    });
    return () => {
      this.state = "ready";
      release();
      this.events.ready();
    };
  }

  async retry() {}

  send(call) {
    const answer = async () => {
      await this.#started;
      call.onDispatch?.();
      this.calls.push(call);
      const { listing } = METHODS.get(call.method);
      const given = await this.methods[call.method]?.(plain(call.params), call);
      const result = { resultType: "complete", ...(listing && { ttlMs: 0, [listing.field]: [] }), ...given };
      const reply = { kind: result.error ? "error" : "result", body: JsonObject.of(result.error ?? result) };
      return { reply, worker: "only" };
    };
    return new Promise((resolve, reject) => {
      call.cancellation.onCancel(reject);
      answer().then(resolve, reject);
    });
  }

  watch(_principal, uris) {
    this.watched.push(uris);
    return () => this.watched.splice(this.watched.indexOf(uris), 1);
  }

  refusals = async (_call, uris) => new Set(uris.filter((uri) => this.refused.has(uri)));
  keyOf = ({ principal }) => (this.separate ? principal : "");
  holds = (worker) => worker === "only";
  status = () => ({ state: this.state, faults: [], workers: [] });
  health = new Health(() => {});
  exchangeToken = async () => undefined;
  warmUp() {}
  evict() {}
  reconfigure() {}
  async close() {}
}

class MemoryResponder {
  record = new RequestRecord("test", undefined);
  cancellation = new Cancellation();
  canStream = true;
  /** Notifications and questions. */
  messages = new Feed("the stream");

  constructor(id) {
    this.id = id;
  }

  notify = (method, params) => this.messages.push({ method, params: plain(params) });

  ask(id, method, params) {
    this.messages.push({ id: decode(id), method, params: plain(params) });
  }

  beginSession(id) {
    this.session = id;
  }

  reply({ kind, body }) {
    this[kind] = plain(body);
  }

  beginStream() {}
  acknowledge() {}
}

/**
 * Serves `upstreams` as a palette. `settings` are more keys of its file, and an upstream's `entry` more of its own.
 * `guards` are those of features. Search is there, for the `disclosure` that turns it on.
 */
export function serveInMemory(upstreams, settings = {}, guards = []) {
  const settingsOf = (servers) => {
    const entries = Object.entries(servers).map(([name, { entry }]) => [name, { command: "unused", ...entry }]);
    return load({ file: { mcpServers: Object.fromEntries(entries), ...settings } }).settings;
  };
  const warnings = [];
  const log = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message), child: () => log };
  const secrets = loadSecrets({ secret: "s".repeat(32) });
  const store = new MemoryStore();
  const hop = new HopSender(new Sealer(secrets, "hop"), undefined, log);
  const all = { ...upstreams };
  const createUpstream = ({ name }, _limits, _log, events) => Object.assign(all[name], { events });
  const first = settingsOf(upstreams);
  const gateway = new Gateway(first, {
    address: new PublicAddress(first),
    secrets,
    store,
    hop,
    log,
    createUpstream,
  });
  gateway.extend(guards, [new ToolSearch(() => gateway.routes.settings.disclosure === "search")]);
  onCleanUp(() => gateway.close());
  const edge = new Edge({
    ...{ secrets, store, hop, modernOnly: false, limits: () => first.limits, requireOpen() {} },
    gateway,
  });

  /** Gives the Responder at once. Its `done` settles with itself, and then it has a `result`, `error` or `refusal`. */
  const post = (message, options) => postText(encode({ jsonrpc: "2.0", ...message }), options);
  /** The same, for bytes, and it throws if they are no message. `adapt` may change the Responder first. */
  const postText = (text, { subject = "ann", endpoint, headers = {}, adapt } = {}) => {
    const mirrors = { headers: new Map(Object.entries(headers)), required: false };
    const parsed = readMessage(parseEnvelope(text, first.limits.nesting), mirrors.headers);
    const responder = new MemoryResponder(parsed.id);
    adapt?.(responder);
    responder.done = edge.serve({ responder, caller: callerNamed(subject), endpoint, mirrors }, parsed).then(
      () => responder,
      (refusal) => Object.assign(responder, { refusal }),
    );
    return responder;
  };
  /** The same, for a modern request. */
  const open = (method, params = {}, { capabilities = {}, meta, ...options } = {}) => {
    const _meta = { [Meta.VERSION]: MODERN_VERSION, [Meta.CAPABILITIES]: capabilities, ...meta };
    const name = params[METHODS.get(method).nameKey];
    const headers = { "mcp-protocol-version": MODERN_VERSION, "mcp-method": method, ...(name && { "mcp-name": name }) };
    return post({ id: 1, method, params: { ...params, _meta } }, { headers, ...options });
  };
  const request = (...args) => open(...args).done;
  const reload = (servers) => {
    Object.assign(all, servers);
    gateway.reconfigure(settingsOf(servers));
  };
  return { post, postText, open, request, reload, warnings, store, edge, limits: first.limits };
}

/** The `tools/list` of a server with these tools. Each is a name, or an entry. */
export const listing = (...tools) => ({
  "tools/list": () => ({
    tools: tools.map((tool) => ({
      inputSchema: { type: "object" },
      ...(typeof tool === "string" ? { name: tool } : tool),
    })),
  }),
});
