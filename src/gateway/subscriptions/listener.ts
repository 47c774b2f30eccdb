import { eachItem, JsonObject } from "../../json/json-object.js";
import { decodeString, encode, type Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { offers } from "../../protocol/capabilities.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import {
  ACKNOWLEDGED,
  KINDS,
  type Kind,
  listChanged,
  listChangedFilter,
  listsFilter,
  RESOURCE_UPDATED,
} from "../../protocol/methods.js";
import { requireTasksCapability } from "../../protocol/questions.js";
import type { Reply } from "../../protocol/reply.js";
import { RequestRecord } from "../../protocol/request-record.js";
import { invalidParams, unknownMethod } from "../../protocol/request-rules.js";
import type { Change } from "../../upstream/upstream.js";
import type { Backend } from "../backend.js";
import { fanOut } from "../fan-out.js";
import { MAX_URI_LENGTH } from "../policy/resource-uri.js";
import { ownResult } from "../results.js";
import type { RoutingTable } from "../routing-table.js";
import type { Target } from "../view.js";
import { type Watches, wholesOf } from "./watches.js";

/** Long enough for a session's stream to take the subscription over, so that the server is not asked twice. */
const HANDOVER_MS = 250;

/** For each server, its own URIs and the form in which the listener named them. */
type Followed = Map<Backend, Map<string, string>>;

interface Denial {
  readonly error: GatewayError;
  readonly server: string | undefined;
  readonly name: string | undefined;
}

/** One `subscriptions/listen`: what it asked for and may have, and the changes that match. */
export class Listener {
  #kinds: readonly Kind[] = [];
  #followed = new Map<string, ReadonlyMap<string, string>>();
  readonly #unwatch: (() => void)[] = [];
  #acknowledged = false;
  #ended = false;
  #finish: (() => void) | undefined;

  /** `routes` is asked each time, so that a reloaded policy applies to streams that are open. */
  constructor(
    readonly call: Call,
    readonly routes: () => RoutingTable,
    readonly watches: Watches,
  ) {}

  /** Acknowledges the part of the filter that will be honoured, and settles when the stream should end. */
  async run(ready?: (listener: Listener) => void): Promise<Reply> {
    const { call } = this;
    try {
      const { kinds, uris } = readFilter(call, this.routes().limits.subscriptions);
      const changing = await this.routes().viewOf(call.endpoint).changingLists(call);
      this.#kinds = kinds.filter((kind) => changing.includes(kind));
      const { accepted, denial } = await this.follow(uris);
      if (denial && accepted.length === 0 && kinds.length === 0) {
        call.record.server = denial.server;
        call.record.name = denial.name;
        throw denial.error;
      }
      call.record.reason = denial?.error.reason;
      const notifications = {
        ...listsFilter(this.#kinds),
        ...(accepted.length > 0 && { resourceSubscriptions: accepted }),
      };
      call.notify(ACKNOWLEDGED, JsonObject.of({ notifications }));
      this.#acknowledged = true;
      ready?.(this);
      await new Promise<void>((resolve, reject) => {
        this.#finish = resolve;
        if (this.#ended) resolve();
        call.cancellation.onCancel(reject);
      });
      return ownResult();
    } finally {
      this.#ended = true;
      this.#watch(new Map());
    }
  }

  /** Follows those of `uris` that exist, are allowed and can be subscribed to, in place of any before. */
  async follow(uris: readonly string[]): Promise<{ accepted: string[]; denial: Denial | undefined }> {
    const { followed, denial } = await this.#resolve(uris);
    // Asking also starts a worker for a lazy server, or for this principal.
    const answers = await fanOut(this.call, [...followed.keys()], {
      ask: (backend, own) => backend.discover(own),
      waitMs: ({ lists }) => lists.patienceMs(this.call.caller),
    });
    for (const answer of answers) {
      const discovery = "value" in answer ? answer.value : answer.backend.upstream.discovery;
      const refused = "error" in answer && answer.error instanceof GatewayError && answer.error.status === 403;
      if (refused || (discovery && !offers(discovery, "resources", "subscribe"))) followed.delete(answer.backend);
    }
    if (!this.#ended) this.#watch(followed);
    // After this, a call that causes an update cannot overtake the subscription.
    const refused = await Promise.all([...followed].map(([backend, own]) => this.#dropRefused(backend, own)));
    if (refused.includes(true) && !this.#ended) this.#watch(followed);
    const granted = new Set([...followed.values()].flatMap((own) => [...own.values()]));
    return { accepted: uris.filter((uri) => granted.has(uri)), denial };
  }

  /** With no `server`, the change is the gateway's own, such as a new policy. */
  hear(server: string | undefined, { kind, uri, params, owner }: Change): void {
    const { call } = this;
    if (!this.#acknowledged || (owner !== undefined && owner !== call.caller.principal)) return;
    if (server !== undefined && (call.endpoint ?? server) !== server) return;
    const { policy } = this.routes();
    if (uri === undefined || server === undefined) {
      const visible = server === undefined || policy.allowsAny(call.caller, server, kind);
      if (visible && this.#kinds.includes(kind)) call.notify(listChanged(kind), params);
      return;
    }
    const shown = this.#shownAs(server, uri);
    if (shown === undefined || !policy.allows(call.caller, server, kind, uri)) return;
    call.notify(RESOURCE_UPDATED, shown === uri ? params : params.with("uri", encode(shown)));
  }

  end(): void {
    this.#ended = true;
    this.#finish?.();
  }

  #shownAs(server: string, uri: string): string | undefined {
    const followed = this.#followed.get(server);
    const whole = followed?.has(uri) ? uri : wholesOf(uri).find((each) => followed?.has(each));
    return whole === undefined ? undefined : followed?.get(whole) + uri.slice(whole.length);
  }

  /** Says whether the server refused any. */
  async #dropRefused({ upstream }: Backend, own: Map<string, string>): Promise<boolean> {
    const refused = await upstream.refusals(this.call, [...own.keys()]);
    for (const uri of refused) own.delete(uri);
    return refused.size > 0;
  }

  async #resolve(uris: readonly string[]): Promise<{ followed: Followed; denial: Denial | undefined }> {
    const routes = this.routes();
    const { caller, endpoint } = this.call;
    const followed: Followed = new Map();
    let denial: Denial | undefined;
    // The call's own record has room for one name, and must not show a denied one as allowed.
    const record = new RequestRecord(this.call.record.requestId, undefined);
    const targets = await routes.viewOf(endpoint).lookUpAll({ ...this.call, record }, uris);
    for (const [index, target] of targets.entries()) {
      if (target instanceof GatewayError) {
        if (target.status === 403) denial ??= { error: target, server: undefined, name: record.name };
        continue;
      }
      const { backend, name } = target;
      const server = backend.name;
      if (routes.policy.allows(caller, server, "resources", name))
        followed.set(backend, (followed.get(backend) ?? new Map()).set(name, uris[index]));
      else denial ??= { error: routes.policy.refusalOf(caller, [server], "resources", name), server, name };
    }
    return { followed, denial };
  }

  /** The new watches begin before the old ones end, so that a URI in both is followed throughout. */
  #watch(followed: Followed): void {
    const { principal } = this.call.caller;
    const old = this.#unwatch.length;
    for (const [{ name: server }, own] of followed)
      this.#unwatch.push(this.watches.add({ server, principal, uris: [...own.keys()] }, this));
    this.#followed = new Map([...followed].map(([backend, own]) => [backend.name, own]));
    for (const unwatch of this.#unwatch.splice(0, old)) unwatch();
  }
}

/** Throws unless the server will report a resource. The caller's own stream does the following, whenever it is open. */
export async function trySubscription(call: Call, { backend, name }: Target, watches: Watches): Promise<void> {
  const { principal } = call.caller;
  const shown = call.params.string("uri") as string;
  requireShortUri(shown);
  if (!offers(await backend.discover(call), "resources", "subscribe")) throw unknownMethod(call.method);
  const unwatch = watches.add({ server: backend.name, principal, uris: [name] });
  const refused = await backend.upstream.refusals(call, [name]);
  if (refused.size === 0) return void setTimeout(unwatch, HANDOVER_MS).unref();
  unwatch();
  throw new GatewayError("params_invalid", `The server refused the subscription to ${quote(shown)}.`, {
    remedy: "Subscribe to a resource that it lists.",
  });
}

function readFilter({ params, capabilities }: Call, maxUris: number): { kinds: Kind[]; uris: string[] } {
  const filter = params.object("notifications");
  if (!filter) throw invalidParams("subscriptions/listen needs the object params.notifications.");
  if (filter.has("taskIds")) requireTasksCapability(capabilities);
  return {
    kinds: KINDS.filter((kind) => filter.get(listChangedFilter(kind)) === "true"),
    uris: readUris(filter.get("resourceSubscriptions"), maxUris),
  };
}

function readUris(list: Json | undefined, maxUris: number): string[] {
  if (list === undefined || list === "null") return [];
  const malformed = (): GatewayError => invalidParams("resourceSubscriptions is not a list of strings.");
  if (!list.startsWith("[")) throw malformed();
  const uris: string[] = [];
  for (const item of eachItem(list)) {
    const uri = decodeString(item);
    if (uri === undefined) throw malformed();
    if (uris.push(uri) > maxUris) throw tooManySubscriptions(maxUris);
    requireShortUri(uri);
  }
  return [...new Set(uris)];
}

export function tooManySubscriptions(limit: number): GatewayError {
  const remedy = "Follow fewer, or raise limits.subscriptions.";
  return new GatewayError("params_invalid", `One stream can follow ${limit} resources at most.`, { remedy });
}

/** A subscription's URI is kept, in a store that all callers share. */
export function requireShortUri(uri: string): void {
  if (uri.length > MAX_URI_LENGTH)
    throw invalidParams(`The URI of a subscription can have ${MAX_URI_LENGTH} characters at most.`);
}
