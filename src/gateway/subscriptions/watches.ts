import { randomUUID } from "node:crypto";
import { encode } from "../../json/json-text.js";
import { GatewayError } from "../../protocol/errors.js";
import type { ClusterEvent, Store, Watch } from "../../storage/store.js";
import { addToCount } from "../../upstream/interests.js";
import type { Change } from "../../upstream/upstream.js";
import type { Backend } from "../backend.js";
import { MAX_URI_LENGTH } from "../policy/resource-uri.js";

/** A subscription that is deeper than this hears only of its very URI. */
const MOST_SEGMENTS = 64;
const ANNOUNCE_EVERY_MS = 30_000;
const FORGET_AFTER_MS = 3 * ANNOUNCE_EVERY_MS;
/** Of distinct URIs, for each principal. It is half of what one event between replicas can hold. */
const SHARE_BYTES = 1024 * 1024;

interface Follower {
  hear(server: string, change: Change): void;
}

/** A server's name holds no control character. */
const keyOf = (server: string, uri: string): string => `${server}\n${uri}`;

/** A URI and, longest first, each that it may be a part of. A server may report a part of what was subscribed to. */
export function wholesOf(uri: string): string[] {
  const cuts = [...uri.slice(0, MAX_URI_LENGTH + 1).matchAll(/[/#]/g)].slice(0, MOST_SEGMENTS).reverse();
  return [
    uri,
    ...cuts
      .flatMap(({ 0: mark, index }) => (mark === "/" ? [index + 1, index] : [index]))
      .map((end) => uri.slice(0, end)),
  ];
}

/** What one principal's listeners follow on this replica. */
class Share {
  readonly id = randomUUID();
  bytes = 0;
  /** For each server, how many listeners follow each URI. */
  readonly #counts = new Map<string, Map<string, number>>();

  constructor(readonly principal: string) {}

  get watches(): Watch[] {
    return [...this.#counts].map(([server, uris]) => ({ server, principal: this.principal, uris: [...uris.keys()] }));
  }

  count({ server, uris }: Watch, step: 1 | -1): void {
    const counts = this.#counts.get(server) ?? new Map<string, number>();
    for (const uri of uris) if (addToCount(counts, uri, step)) this.bytes += step * encode(uri).length;
    if (counts.size > 0) this.#counts.set(server, counts);
    else this.#counts.delete(server);
  }
}

/** Keeps workers subscribed to what listeners follow, on this replica and on those that share its store. */
export class Watches {
  /** Each watch, with the function that takes it back from its upstream. */
  readonly #applied = new Map<Watch, (() => void) | undefined>();
  readonly #shares = new Map<string, Share>();
  readonly #unannounced = new Set<Share>();
  readonly #others = new Map<string, { readonly watches: readonly Watch[]; readonly expiry: NodeJS.Timeout }>();
  /** For each server and URI, the listeners on this replica who follow it, each with its count of watches. */
  readonly #followers = new Map<string, Map<Follower, number>>();
  /** Runs only while there is something to announce. */
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(
    readonly store: Store,
    readonly replica: string,
    readonly backendOf: (server: string) => Backend | undefined,
  ) {
    if (!store.shared) return;
    store.subscribe((event) => this.#hear(event));
    store.publish({ type: "joined" });
  }

  /** Gives the function that ends the watch. It throws if the watch would take its principal past their share. */
  add(watch: Watch, follower?: Follower): () => void {
    if (watch.uris.length === 0) return () => {};
    const share = this.#shares.get(watch.principal) ?? new Share(watch.principal);
    share.count(watch, 1);
    if (share.bytes > SHARE_BYTES) {
      share.count(watch, -1);
      throw new GatewayError("quota_exceeded", `The URIs that you follow would take more than ${SHARE_BYTES} bytes.`, {
        remedy: "Follow fewer resources, or close a stream.",
      });
    }
    this.#shares.set(watch.principal, share);
    if (this.store.shared) this.#heartbeat ??= setInterval(() => this.#announceAll(), ANNOUNCE_EVERY_MS).unref();
    if (follower) this.#countFollower(watch, follower, 1);
    this.#apply(watch);
    this.#announce(share);
    return () => {
      share.count(watch, -1);
      if (share.bytes === 0) this.#shares.delete(watch.principal);
      if (this.#shares.size === 0) this.#stopHeartbeat();
      if (follower) this.#countFollower(watch, follower, -1);
      this.#withdraw(watch);
      this.#announce(share);
    };
  }

  /** Those who follow a resource, or one that it is part of. */
  followersOf(server: string, uri: string): Set<Follower> {
    return new Set(wholesOf(uri).flatMap((whole) => [...(this.#followers.get(keyOf(server, whole))?.keys() ?? [])]));
  }

  /** Hands a server that was just added the watches that name it. */
  renew(server: string): void {
    for (const watch of this.#applied.keys()) if (watch.server === server) this.#apply(watch);
  }

  close(): void {
    this.#stopHeartbeat();
    for (const { expiry } of this.#others.values()) clearTimeout(expiry);
  }

  #stopHeartbeat(): void {
    clearInterval(this.#heartbeat);
    this.#heartbeat = undefined;
  }

  #countFollower({ server, uris }: Watch, follower: Follower, step: 1 | -1): void {
    for (const key of uris.map((uri) => keyOf(server, uri))) {
      const counts = this.#followers.get(key) ?? new Map<Follower, number>();
      addToCount(counts, follower, step);
      if (counts.size > 0) this.#followers.set(key, counts);
      else this.#followers.delete(key);
    }
  }

  #apply(watch: Watch): void {
    this.#applied.set(watch, this.backendOf(watch.server)?.upstream.watch(watch.principal, watch.uris));
  }

  #withdraw(watch: Watch): void {
    this.#applied.get(watch)?.();
    this.#applied.delete(watch);
  }

  #announceAll(): void {
    for (const share of this.#shares.values()) this.#announce(share);
  }

  #announce(share: Share): void {
    if (!this.store.shared) return;
    if (this.#unannounced.size === 0) setImmediate(() => this.#publishNext());
    this.#unannounced.add(share);
  }

  /** Each share goes out as if from a replica of its own, so that no principal's can crowd out another's. */
  #publishNext(): void {
    const [share] = this.#unannounced;
    if (!share) return;
    this.#unannounced.delete(share);
    if (this.#unannounced.size > 0) setImmediate(() => this.#publishNext());
    this.store.publish({ type: "watches", replica: `${this.replica}/${share.id}`, watches: share.watches });
  }

  #hear(event: ClusterEvent): void {
    if (event.type === "joined") this.#announceAll();
    if (event.type === "watches" && !event.replica.startsWith(`${this.replica}/`))
      this.#replace(event.replica, event.watches);
  }

  #replace(sender: string, watches: readonly Watch[]): void {
    const old = this.#others.get(sender);
    this.#others.delete(sender);
    clearTimeout(old?.expiry);
    for (const watch of watches) this.#apply(watch);
    for (const watch of old?.watches ?? []) this.#withdraw(watch);
    if (watches.length === 0) return;
    this.#others.set(sender, { watches, expiry: setTimeout(() => this.#replace(sender, []), FORGET_AFTER_MS).unref() });
  }
}
