import { JsonObject } from "../../json/json-object.js";
import { decodeString, encode } from "../../json/json-text.js";
import { Meta } from "../../protocol/meta-keys.js";
import { ACKNOWLEDGED, CANCELLED, KINDS, listsFilter } from "../../protocol/methods.js";
import type { DialectHost } from "./dialect.js";
import { ownPayload } from "./modern-framing.js";
import type { Framing } from "./running-calls.js";
import { ownNumber } from "./server-lines.js";

const RELISTEN_MS = 1000;
const LONGEST_RELISTEN_MS = 30_000;
const BATCH_BYTES = 256 * 1024;
const SMALL_BATCH = 8;
const EVERY_LIST = listsFilter(KINDS);

interface Listen {
  readonly id: number;
  readonly uris: readonly string[];
}

/**
 * The `subscriptions/listen` requests that stand for all of the gateway's listeners in one modern server.
 * Mostly there is one. Each change sends a whole request again, so only a small one takes more URIs.
 */
export class ModernSubscriptions {
  readonly #batches = new Set<Batch>();
  /** The requests whose notifications are passed on, by their id. */
  readonly #heard = new Map<number, Batch>();
  #newest: Batch | undefined;
  readonly #batchOf = new Map<string, Batch>();

  constructor(
    readonly host: DialectHost,
    readonly frame: Framing,
  ) {}

  watch(added: readonly string[], removed: readonly string[]): void {
    const changed = new Set<Batch>();
    if (this.#batches.size === 0) changed.add(this.#addBatch(EVERY_LIST));
    for (const uri of removed) {
      const batch = this.#batchOf.get(uri);
      this.#batchOf.delete(uri);
      if (batch?.remove(uri)) changed.add(batch);
    }
    const room = Math.min(BATCH_BYTES, this.host.limits().messageBytes / 4);
    for (const uri of added) {
      if (this.#batchOf.has(uri)) continue;
      let batch = this.#newest as Batch;
      if (batch.bytes >= room || !(changed.has(batch) || batch.small) || !this.#batches.has(batch))
        batch = this.#addBatch({});
      this.#batchOf.set(uri, batch);
      batch.add(uri);
      changed.add(batch);
    }
    for (const batch of changed) {
      batch.listen();
      if (!batch.needed) this.#batches.delete(batch);
    }
  }

  async refusals(uris: readonly string[]): Promise<string[]> {
    const doubted = uris.filter((uri) => this.#batchOf.get(uri)?.refused.delete(uri));
    for (const batch of this.#batchesOf(doubted)) batch.listen();
    for (const batch of this.#batchesOf(uris)) await batch.answered();
    return uris.filter((uri) => this.#batchOf.get(uri)?.refused.has(uri));
  }

  /** Says whether a notification may be passed on. One that names no subscription may. */
  notification(method: string, params: JsonObject): boolean {
    const id = ownNumber(
      method === CANCELLED ? params.get("requestId") : params.object("_meta")?.get(Meta.SUBSCRIPTION_ID),
    );
    const batch = this.#heard.get(id);
    if (method === CANCELLED) batch?.ended(id);
    if (method === ACKNOWLEDGED) {
      const meant = Number.isNaN(id) ? [...this.#batches].find(({ waiting }) => waiting) : batch;
      meant?.acknowledged(id, params.object("notifications"));
    }
    return Number.isNaN(id) || batch !== undefined;
  }

  close(): void {
    for (const batch of this.#batches) batch.close();
  }

  #addBatch(lists: object): Batch {
    const batch = new Batch(this.host, this.frame, lists, this.#heard);
    this.#batches.add(batch);
    this.#newest = batch;
    return batch;
  }

  #batchesOf(uris: readonly string[]): Set<Batch> {
    return new Set(uris.flatMap((uri) => this.#batchOf.get(uri) ?? []));
  }
}

/** One listen request, which is replaced whenever its URIs change. */
class Batch {
  bytes = 0;
  /** These are left out from then on, so that one caller's bad URI does not cost the others their updates. */
  readonly refused = new Set<string>();
  readonly #uris = new Set<string>();
  /** The last request that the server took. It is heard until the next is acknowledged, so that nothing falls between. */
  #standing: Listen | undefined;
  #pending: Listen | undefined;
  #waiters: (() => void)[] = [];
  #relisten: NodeJS.Timeout | undefined;
  #failures = 0;

  constructor(
    readonly host: DialectHost,
    readonly frame: Framing,
    readonly lists: object,
    readonly heard: Map<number, Batch>,
  ) {}

  get needed(): boolean {
    return this.lists === EVERY_LIST || this.#uris.size > 0;
  }

  get small(): boolean {
    return this.#uris.size < SMALL_BATCH;
  }

  get waiting(): boolean {
    return this.#pending !== undefined;
  }

  add(uri: string): void {
    this.#uris.add(uri);
    this.bytes += encode(uri).length;
  }

  /** Says whether to listen anew. A large request stands until half of it is unwanted, and nobody hears that part. */
  remove(uri: string): boolean {
    this.#uris.delete(uri);
    this.refused.delete(uri);
    this.bytes -= encode(uri).length;
    return this.small || 2 * this.#uris.size <= ((this.#pending ?? this.#standing)?.uris.length ?? 0);
  }

  async answered(): Promise<void> {
    if (this.#pending) await new Promise<void>((resolve) => this.#waiters.push(resolve));
  }

  listen(): void {
    clearTimeout(this.#relisten);
    this.#cancel(this.#pending);
    const uris = [...this.#uris].filter((uri) => !this.refused.has(uri));
    if (uris.length === 0 && this.lists !== EVERY_LIST) {
      this.#cancel(this.#standing);
      this.close();
      return;
    }
    const { connection } = this.host;
    const id = connection.nextId();
    this.#pending = { id, uris };
    this.heard.set(id, this);
    const notifications = { ...this.lists, ...(uris.length > 0 && { resourceSubscriptions: uris }) };
    connection.request(id, "subscriptions/listen", ownPayload(this.frame, JsonObject.of({ notifications })), {
      settle: (outcome) => {
        if (outcome instanceof Error) {
          // Over HTTP, one stream can break while the rest goes on.
          if (!connection.ending) this.ended(id, Math.min(RELISTEN_MS * 2 ** this.#failures++, LONGEST_RELISTEN_MS));
        } else if (outcome.kind === "result" || id !== this.#pending?.id) this.ended(id);
        else this.#turnedDown(uris, outcome.body);
      },
    });
  }

  /** `filter` is the part of the request that the server honours. */
  acknowledged(id: number, filter: JsonObject | undefined): void {
    const pending = this.#pending;
    if (!pending || id === this.#standing?.id) return;
    const granted = new Set(filter?.items("resourceSubscriptions")?.map(decodeString));
    for (const uri of filter ? pending.uris : []) if (!granted.has(uri)) this.refused.add(uri);
    this.#cancel(this.#standing);
    this.#standing = pending;
    this.#failures = 0;
    this.#settle();
  }

  ended(id: number, delayMs = RELISTEN_MS): void {
    if (id !== (this.#pending ?? this.#standing)?.id) return;
    this.#cancel(this.#pending);
    this.#settle();
    clearTimeout(this.#relisten);
    this.#relisten = setTimeout(() => this.listen(), delayMs);
  }

  close(): void {
    clearTimeout(this.#relisten);
    this.#standing = undefined;
    this.#settle();
  }

  /** The error does not say which URI was at fault, so all that were new count as refused. */
  #turnedDown(uris: readonly string[], error: JsonObject): void {
    this.host.connection.output.record("warn", "the server refused subscriptions/listen", error.toJson());
    const known = new Set(this.#standing?.uris);
    const added = uris.filter((uri) => !known.has(uri));
    for (const uri of added) this.refused.add(uri);
    this.#settle();
    if (added.length > 0 && !this.#standing) this.listen();
  }

  #cancel(listen: Listen | undefined): void {
    if (!listen) return;
    this.heard.delete(listen.id);
    this.host.connection.cancel(listen.id, "The subscription has changed.");
  }

  #settle(): void {
    if (this.#pending && this.#pending !== this.#standing) this.heard.delete(this.#pending.id);
    this.#pending = undefined;
    for (const resolve of this.#waiters.splice(0)) resolve();
  }
}
