import { LRUCache } from "lru-cache";
import type { Limits } from "../config/limits-schema.js";
import { JsonObject } from "../json/json-object.js";
import { type Call, ownCall } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { Code } from "../protocol/error-catalogue.js";
import { GatewayError, quote } from "../protocol/errors.js";
import { KINDS, type Kind, type Listing } from "../protocol/methods.js";
import { errorCode, type Reply } from "../protocol/reply.js";
import type { Served, Upstream } from "../upstream/upstream.js";
import { Catalog, type CatalogEntries, type IndexPart } from "./catalog.js";
import { allPages, causeOf, itemsIn, type Pages, ServerError } from "./pages.js";

const KEPT_CATALOGS = 256;
const NOTHING: Pages = { items: [], results: [] };
/** Time enough for a healthy server to answer, and too little for an agent to give up. */
export const BRIEF_WAIT_MS = 200;

interface ListedServer {
  readonly name: string;
  readonly upstream: Upstream;
  readonly personal: boolean;
  limits(): Limits;
  identify(call: Call): Call;
  send(call: Call): Promise<Served>;
}

/** Tells the listeners, or only `owner`'s, that there is more to list. */
export type Announce = (kinds: readonly Kind[], owner?: string) => void;

/** How the last attempt at one list went, whoever made it. */
export interface ListOutcome {
  readonly at: number;
  readonly error?: unknown;
}

/** Asks one server for its lists, keeps their index, and knows how long the server is worth waiting for. */
export class ServerLists {
  readonly outcomes = new Map<Listing, ListOutcome>();
  readonly #catalogs = new LRUCache<string, Catalog>({ max: KEPT_CATALOGS });
  /** When the start that lists wait for began. */
  #startedAt = Number.NEGATIVE_INFINITY;
  /** Whether a palette has had to do without the server since a worker last came up. */
  #missed = false;

  constructor(
    readonly server: ListedServer,
    readonly announce: Announce,
  ) {}

  /** Whether the workers that all callers share have yet to come up. */
  get down(): boolean {
    const { separate, state } = this.server.upstream;
    return !separate && (state === "starting" || state === "failing");
  }

  catalog(caller: Caller): Catalog {
    const group = this.server.upstream.keyOf(caller);
    const key = group === "" && this.server.personal ? caller.principal : group;
    let catalog = this.#catalogs.get(key);
    if (!catalog) {
      catalog = new Catalog(key === "" ? undefined : caller.principal);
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
    this.outcomes.clear();
  }

  /** The server is starting with the gateway, or on demand. Lists give such a start one `listTimeout` in all. */
  awaitStart(): void {
    this.#startedAt = performance.now();
  }

  workerReady(): void {
    if (this.#missed) this.announce(KINDS);
    this.#missed = false;
    for (const [listing, { error }] of this.outcomes)
      if (error instanceof GatewayError && error.reason === "server_unavailable") this.outcomes.delete(listing);
  }

  /** How long a palette waits for this server's list, or with no `listing`, for a worker. */
  patienceMs(caller: Caller, listing?: Listing): number {
    const { listTimeoutMs } = this.server.limits();
    const catalog = this.catalog(caller);
    if (listing && catalog.part(listing).late) return 0;
    const since = this.server.upstream.separate ? catalog.queuedAt : this.down ? this.#startedAt : undefined;
    const left = since === undefined ? listTimeoutMs : Math.max(0, since + listTimeoutMs - performance.now());
    // Some servers hang on one list and answer the rest.
    return catalog.late ? Math.min(left, BRIEF_WAIT_MS) : left;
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
      .run(this.server.identify(call), part.version, (own) => this.#loadPage(own, part))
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
  all({ caller, capabilities, clientInfo, meta, cancellation }: Call, listing: Listing): Promise<Pages> {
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
    });
    return part.lists.run(call, part.version, (own) => this.#load(own, catalog, part));
  }

  /** The index of a list, as it is now, for a call that cannot be sent without it. */
  async refresh(call: Call, listing: Listing): Promise<CatalogEntries> {
    const part = this.catalog(call.caller).part(listing);
    try {
      await this.all({ ...call, meta: JsonObject.EMPTY }, listing);
    } catch (error) {
      const refusal = error instanceof GatewayError && (error.status === 503 || error.fault === "caller");
      if (refusal || call.cancellation.reason) throw error;
      // As the call's own error, the list's would say that the call has run.
      const problem = `The server ${quote(this.server.name)} could not list its ${listing.kind}: ${causeOf(error)}`;
      throw new GatewayError("server_unavailable", problem);
    }
    return part.lastKnown ?? new Map();
  }

  async #loadPage(call: Call, part: IndexPart): Promise<Served> {
    const { version, listing } = part;
    const served = await this.server.send(call);
    const { kind, body } = served.reply;
    if (kind === "error") return served;
    // The client now knows these schemas, so the index must not go on checking against older ones.
    if (call.params.has("cursor") || body.has("nextCursor")) part.version++;
    else part.record(itemsIn(body, listing), version);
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
    try {
      const pages = await allPages(
        { ...call, onDispatch },
        listing,
        async (page) => (await this.server.send(page)).reply,
      ).catch((error: unknown) => {
        if (error instanceof ServerError && this.#lacks(listing, error.reply)) return NOTHING;
        throw error;
      });
      part.record(pages.items, version);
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
    this.outcomes.set(listing, { at: performance.now(), error });
  }

  #answered(catalog: Catalog, part: IndexPart): void {
    this.outcomes.set(part.listing, { at: performance.now() });
    if (part.leftOut) this.announce([part.listing.kind], catalog.principal);
    catalog.late = part.late = part.leftOut = false;
  }

  /** Whether an error only says that the server has no such list. */
  #lacks(listing: Listing, error: Reply): boolean {
    return !error.outage && (!this.#declares(listing) || errorCode(error) === Code.METHOD_NOT_FOUND);
  }

  /** True too while the server has yet to say. */
  #declares({ kind, extension }: Listing): boolean {
    const capabilities = this.server.upstream.discovery?.object("capabilities");
    if (!capabilities) return true;
    return extension ? capabilities.object("extensions")?.has(extension) === true : capabilities.has(kind);
  }
}

export function tooSlow(server: string): GatewayError {
  return new GatewayError(
    "server_unavailable",
    `The server ${quote(server)} did not answer in time (limits.listTimeout).`,
  );
}
