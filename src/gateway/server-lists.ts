import { LRUCache } from "lru-cache";
import type { Limits } from "../config/settings.js";
import { JsonObject } from "../json/json-object.js";
import { type Call, ownCall } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { declares } from "../protocol/capabilities.js";
import { Code } from "../protocol/error-catalogue.js";
import { GatewayError, quote } from "../protocol/errors.js";
import { KINDS, type Kind, type Listing, TOOLS } from "../protocol/methods.js";
import { errorCode, type Reply } from "../protocol/reply.js";
import type { RecordedFault } from "../upstream/health.js";
import type { Served, Upstream } from "../upstream/upstream.js";
import { Catalog, type CatalogEntries, type IndexPart, Listed } from "./catalog.js";
import { allPages, causeOf, type Item, itemsIn, type Pages, ServerError } from "./pages.js";

/** For all the catalogs of one server. A list that callers have in common counts once. */
const KEPT_BYTES = 64 * 1024 * 1024;
const CATALOG_BYTES = 4096;
/** However large their lists are, there is room for this many. */
const LEAST_CATALOGS = 256;
const NOTHING: Pages = { items: [], results: [] };
/** Time enough for a healthy server to answer, and too little for an agent to give up. */
const BRIEF_WAIT_MS = 200;
/** Time enough for most servers to start. */
const FIRST_GREETING_MS = 1000;

interface ListedServer {
  readonly name: string;
  readonly upstream: Upstream;
  readonly personal: boolean;
  readonly pinned: boolean;
  limits(): Limits;
  identify(call: Call): Call;
  send(call: Call): Promise<Served>;
}

/** Tells the listeners, or only `owner`'s, that there is more to list. */
export type Announce = (kinds: readonly Kind[], owner?: string) => void;

/** Asks one server for its lists, keeps their index, and knows how long the server is worth waiting for. */
export class ServerLists {
  /** Why the last attempt at a list failed, whoever made it. */
  readonly #failures = new Map<Listing, unknown>();
  /** Why the owner's own last look at the tools failed. */
  #surveyFailure: unknown;
  readonly #catalogs = new LRUCache<string, Catalog>({
    maxSize: KEPT_BYTES,
    sizeCalculation: ({ bytes }) => Math.min(CATALOG_BYTES + bytes, KEPT_BYTES / LEAST_CATALOGS),
  });
  /** The last list of each kind that any caller was given. */
  readonly #latest = new Map<Listing, Listed>();
  /** The lists that have failed, and have not been asked for again since. */
  readonly #toRetry = new Set<Listing>();
  /** When the start that lists wait for began. */
  #startedAt = Number.NEGATIVE_INFINITY;
  /** Whether a palette has had to do without the server since a worker last came up. */
  #missed = false;

  constructor(
    readonly server: ListedServer,
    readonly announce: Announce,
  ) {}

  /** Whether the server is trying to start, and no worker has come up. */
  get down(): boolean {
    const { personal, queued, state } = this.server.upstream;
    return !personal && !queued && (state === "starting" || state === "failing");
  }

  catalog(caller: Caller): Catalog {
    const group = this.server.upstream.keyOf(caller);
    const key = group === "" && this.server.personal ? caller.principal : group;
    let catalog = this.#catalogs.get(key);
    if (!catalog) {
      catalog = new Catalog(key, key === "" ? undefined : caller.principal);
      this.#catalogs.set(key, catalog);
    }
    return catalog;
  }

  outdate(kind: Kind | undefined, owner: string | undefined): void {
    for (const catalog of this.#catalogs.values())
      if (owner === undefined || catalog.principal === owner) catalog.outdate(kind);
  }

  clear(): void {
    this.#catalogs.clear();
    this.#latest.clear();
    for (const listing of this.#failures.keys()) this.#note(listing, undefined);
  }

  /** The server is starting with the gateway, or on demand. Lists give such a start one `listTimeout` in all. */
  awaitStart(): void {
    this.#startedAt = performance.now();
  }

  workerReady(): void {
    if (this.#missed) this.announce(KINDS);
    this.#missed = false;
    for (const [listing, error] of this.#failures)
      if (error instanceof GatewayError && error.reason === "server_unavailable") this.#note(listing, undefined);
  }

  /** Whether the last attempt at a list ended the worker. */
  crashedOn(listing: Listing): boolean {
    const error = this.#failures.get(listing);
    return error instanceof GatewayError && error.reason === "worker_crashed";
  }

  /** Takes the outcome of a list of the tools that was made for the owner. */
  noteSurvey(error: unknown): void {
    if (error instanceof ServerError && this.#lacks(TOOLS, error.reply)) return;
    // A success says nothing of a list that has failed in a caller's own process.
    const clears = !this.server.personal || this.#failures.get(TOOLS) === this.#surveyFailure;
    this.#surveyFailure = error;
    if (error !== undefined) this.#failed(TOOLS, error);
    else if (clears) this.#note(TOOLS, undefined);
  }

  /** No client may ever list again, so a server that has since answered a call gets one more try at a failed list. */
  retryFailed(caller: Caller): void {
    for (const listing of this.#toRetry) {
      this.#toRetry.delete(listing);
      this.all(ownCall(caller, listing.method), listing).catch(() => this.#toRetry.delete(listing));
    }
  }

  /** How long a palette waits for this server's list, or with no `listing`, for a worker. */
  patienceMs(caller: Caller, listing?: Listing): number {
    const { listTimeoutMs } = this.server.limits();
    const catalog = this.catalog(caller);
    if (listing && catalog.part(listing).late) return 0;
    const { separate, retryPatienceMs } = this.server.upstream;
    const since = this.down ? this.#startedAt : separate ? catalog.queuedAt : undefined;
    const leastMs = Math.min(retryPatienceMs, listTimeoutMs);
    const left = since === undefined ? listTimeoutMs : Math.max(leastMs, since + listTimeoutMs - performance.now());
    // Some servers hang on one list and answer the rest.
    return catalog.late ? Math.min(left, BRIEF_WAIT_MS) : left;
  }

  /** A legacy client reads instructions and extensions only once, and may connect as soon as the port has opened. */
  greetingPatienceMs(caller: Caller): number {
    if (this.server.upstream.discovery) return BRIEF_WAIT_MS;
    return Math.max(BRIEF_WAIT_MS, Math.min(FIRST_GREETING_MS, this.patienceMs(caller)));
  }

  /** A palette has stopped waiting, so its clients must hear when the server can answer. */
  noteLeftOut(caller: Caller, listing: Listing): void {
    const catalog = this.catalog(caller);
    const part = catalog.part(listing);
    if (this.down) this.#missed = true;
    // Otherwise the caller's own lists held it up, and that is no news for others.
    else if (part.late || catalog.late || catalog.principal !== undefined) part.leftOut = true;
  }

  /** Asks for the one page that a client wants. */
  async page(call: Call, listing: Listing): Promise<Reply> {
    const catalog = this.catalog(call.caller);
    const part = catalog.part(listing);
    const { reply, worker } = await part.pages
      .run(this.server.identify(call), part.version, (own) => this.#loadPage(own, catalog, part))
      .catch((error: unknown) => {
        this.#failed(listing, error);
        throw error;
      });
    call.record.worker = worker;
    if (reply.kind === "error") {
      // A bad cursor is the client's own mistake.
      if (!call.params.has("cursor") && !this.#lacks(listing, reply)) this.#failed(listing, new ServerError(reply));
      return reply;
    }
    this.#answered(catalog, part);
    return reply;
  }

  /** Asks for every page, and brings the index up to date. It fails `listTimeout` after a worker has taken it. */
  all(
    { caller, capabilities, clientInfo, meta, cancellation, needsOwnWorker = false }: Call,
    listing: Listing,
  ): Promise<Pages> {
    // Some servers log an error, or worse, for a method that they do not know.
    if (listing.extension && !this.#declares(listing)) return Promise.resolve(NOTHING);
    const catalog = this.catalog(caller);
    const part = catalog.part(listing);
    const call = this.server.identify({
      ...ownCall(caller, listing.method),
      capabilities,
      clientInfo,
      meta,
      cancellation,
      needsOwnWorker,
    });
    return part.lists.run(call, part.version, (own) => this.#load(own, catalog, part));
  }

  /** The index of a list, as it is now, for a call that cannot be sent without it. */
  async refresh(call: Call, listing: Listing): Promise<CatalogEntries> {
    const part = this.catalog(call.caller).part(listing);
    const since = performance.now();
    try {
      await this.all({ ...call, meta: JsonObject.EMPTY, needsOwnWorker: this.#judgesByOwnList }, listing);
    } catch (error) {
      // The list goes on without the call, so the pool does not see its caller give up.
      if (call.cancellation.reason && this.server.upstream.state !== "failing")
        this.server.upstream.health.failed(call, error, since);
      const refusal = error instanceof GatewayError && (error.status === 503 || error.fault === "caller");
      if (refusal || call.cancellation.reason) throw error;
      // As the call's own error, the list's would say that the call has run.
      const problem = `The server ${quote(this.server.name)} could not list its ${listing.kind}: ${causeOf(error)}`;
      throw new GatewayError("server_unavailable", problem);
    }
    return part.lastKnown ?? new Map();
  }

  /** A pinned tool may have changed between the start of one process and that of the next. */
  get #judgesByOwnList(): boolean {
    return this.server.pinned && this.server.upstream.separate;
  }

  #record(catalog: Catalog, part: IndexPart, items: readonly Item[], version: number, borrowed = false): void {
    const latest = this.server.personal ? this.#latest.get(part.listing) : undefined;
    const listed = latest?.equals(items) ? latest : new Listed(part.listing, items);
    const { bytes } = catalog;
    part.record(listed, version, listed !== latest);
    this.#latest.set(part.listing, listed);
    if (borrowed && this.#judgesByOwnList) part.version++;
    // The cache works out a size only for a new entry.
    if (catalog.bytes === bytes || this.#catalogs.peek(catalog.key) !== catalog) return;
    this.#catalogs.delete(catalog.key);
    this.#catalogs.set(catalog.key, catalog);
  }

  async #loadPage(call: Call, catalog: Catalog, part: IndexPart): Promise<Served> {
    const { version, listing } = part;
    const served = await this.server.send(call);
    const { kind, body } = served.reply;
    if (kind === "error") return served;
    // The client now knows these schemas, so the index must not go on checking against older ones.
    if (call.params.has("cursor") || body.has("nextCursor")) part.version++;
    else this.#record(catalog, part, itemsIn(body, listing), version, served.borrowed);
    return served;
  }

  async #load(call: Call, catalog: Catalog, part: IndexPart): Promise<Pages> {
    const { version, listing } = part;
    let deadline: NodeJS.Timeout | undefined;
    const onDispatch = (): void => {
      catalog.queuedAt = undefined;
      deadline ??= setTimeout(() => this.#miss(call, catalog, part), this.server.limits().listTimeoutMs).unref();
    };
    catalog.queuedAt ??= performance.now();
    let borrowed = false;
    const send = async (page: Call): Promise<Reply> => {
      const served = await this.server.send(page);
      borrowed ||= served.borrowed === true;
      return served.reply;
    };
    try {
      const pages = await allPages({ ...call, onDispatch }, listing, send).catch((error: unknown) => {
        if (error instanceof ServerError && this.#lacks(listing, error.reply)) return NOTHING;
        throw error;
      });
      catalog.queuedAt = undefined;
      this.#record(catalog, part, pages.items, version, borrowed);
      this.#answered(catalog, part);
      return pages;
    } catch (error) {
      this.#missed = true;
      this.#failed(listing, error);
      if (error instanceof ServerError) catalog.late = part.late = false;
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }

  #miss(call: Call, catalog: Catalog, part: IndexPart): void {
    const first = !part.late;
    catalog.late = part.late = part.leftOut = true;
    call.cancellation.cancel(tooSlow(this.server.name));
    // A client may never list again unless it hears of a change, and a first list is often the only slow one.
    if (first) this.all(ownCall(call.caller, call.method), part.listing).catch(() => {});
  }

  #failed(listing: Listing, error: unknown): void {
    if (error instanceof GatewayError && error.fault === "caller") return;
    // The record already has a better word for a server that cannot start, and for one that has no room.
    const refused = error instanceof GatewayError && error.nothingRan;
    if (!refused || (!this.down && error.reason !== "overloaded")) this.#note(listing, error);
  }

  /** Puts the outcome of a list in the server's health record. */
  #note(listing: Listing, error: unknown): void {
    const { method } = listing;
    if (error === undefined) this.#failures.delete(listing);
    else this.#failures.set(listing, error);
    this.server.upstream.health.set(`list ${method}`, error === undefined ? undefined : listFault(method, error));
    if (error === undefined || this.crashedOn(listing)) this.#toRetry.delete(listing);
    else this.#toRetry.add(listing);
  }

  #answered(catalog: Catalog, part: IndexPart): void {
    this.#note(part.listing, undefined);
    if (part.leftOut) this.announce([part.listing.kind], catalog.principal);
    catalog.late = part.late = part.leftOut = false;
  }

  /** Whether an error only says that the server has no such list. */
  #lacks(listing: Listing, error: Reply): boolean {
    return !error.outage && (!this.#declares(listing) || errorCode(error) === Code.METHOD_NOT_FOUND);
  }

  /** True too while the server has yet to say. */
  #declares(listing: Listing): boolean {
    const { discovery } = this.server.upstream;
    return !discovery?.has("capabilities") || declares(discovery, listing);
  }
}

/** A server's own message may repeat what a caller sent, so only its code is kept. */
function listFault(method: string, error: unknown): RecordedFault {
  const problem = `is missing from ${method}`;
  if (error instanceof ServerError)
    return { problem: `${problem}: it answers with the JSON-RPC error ${errorCode(error.reply)}` };
  return { problem, cause: causeOf(error) };
}

export function tooSlow(server: string): GatewayError {
  return new GatewayError(
    "server_unavailable",
    `The server ${quote(server)} did not answer in time (limits.listTimeout).`,
  );
}
