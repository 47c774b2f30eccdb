import { createHash } from "node:crypto";
import type { Limits } from "../../config/limits-schema.js";
import type { ServerSettings } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import { type Caller, NOBODY } from "../../protocol/caller.js";
import { GatewayError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { METHODS } from "../../protocol/methods.js";
import { LATE, untilCancelled, withTimeout } from "../../protocol/with-timeout.js";
import { requireIssuer } from "../../upstream/caller-values.js";
import { tooManyCalls } from "../../upstream/errors.js";
import { Interests } from "../../upstream/interests.js";
import { REVOKED } from "../../upstream/transport.js";
import {
  PRINCIPAL_IDLE_MS,
  type Served,
  type Upstream,
  type UpstreamState,
  type UpstreamStatus,
} from "../../upstream/upstream.js";
import { type Credential, type Issuers, RemoteCredentials } from "./credentials.js";
import { RemoteEndpoint } from "./endpoint.js";
import { SessionLost, unreachable } from "./failures.js";
import type { RemoteSession } from "./session.js";
import { OWN, type RemoteEvents, RemoteSessions, type Slot } from "./sessions.js";
import type { RemoteSettings } from "./settings.js";

const SWEEP_MS = 1000;
/** How long a failure is remembered after its back-off, so that the next one is longer. */
const MEMORY_MS = 60_000;

/** A server at a URL. Its callers share one session, unless it is legacy or they have credentials of their own. */
export class RemoteServer implements Upstream {
  readonly interests = new Interests(() => this.#renewSubscriptions());
  readonly evictions = { isolation: 0, room: 0, idle: 0, revoked: 0 };
  #sessions: RemoteSessions;
  #credentials: RemoteCredentials;
  /** Stands for the worker of a modern server. Every replica holds it, so a retry or a poll needs no hop. */
  #anywhere: string;
  /** Those of earlier settings, until their calls are over. */
  readonly #former = new Set<RemoteSessions>();
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  /** Whether the gateway keeps a session of its own, which hears of changes and shows whether the server is up. */
  #warm = false;
  #calls = 0;
  #queued = 0;
  #closed = false;
  #drained: (() => void) | undefined;

  constructor(
    spec: ServerSettings,
    readonly limits: () => Limits,
    readonly log: Log,
    readonly events: RemoteEvents,
    readonly issuers: Issuers,
  ) {
    [this.#sessions, this.#credentials, this.#anywhere] = this.#configure(spec, undefined);
  }

  get discovery(): JsonObject | undefined {
    return this.#sessions.profile?.discovery;
  }

  get separate(): boolean {
    return this.#onlyForCallers || this.#sessions.profile?.dialect === "legacy";
  }

  get state(): UpstreamState {
    const { slots, profile } = this.#sessions;
    if (!this.#warm) return [...slots.values()].some(({ session }) => session?.profile) ? "ready" : "dormant";
    if (slots.get(OWN)?.failure !== undefined) return "failing";
    return profile ? "ready" : "starting";
  }

  get busy(): boolean {
    return this.#calls > 0 || this.#parked > 0;
  }

  status(): UpstreamStatus {
    const { spec, profile, slots } = this.#sessions;
    const current = new Set([...slots.values()].map(({ session }) => session));
    return {
      name: spec.name,
      state: this.state,
      dialect: profile?.dialect,
      version: profile?.version,
      isolation: this.separate ? "principal" : "shared",
      calls: this.#calls,
      queued: this.#queued,
      parked: this.#parked,
      restarts: 0,
      evictions: { ...this.evictions },
      failure: slots.get(OWN)?.failure,
      stderr: [],
      workers: this.#all.map((session) => ({
        id: session.id,
        pid: undefined,
        state: !current.has(session) ? "retiring" : session.profile ? "ready" : "starting",
        calls: session.load,
        owner: session.options.owner,
        stderr: [],
      })),
    };
  }

  keyOf(caller: Caller): string {
    if (caller === NOBODY && this.#credentials.shared) return OWN;
    requireIssuer(this.#sessions.spec, caller);
    return this.separate ? caller.principal + this.#credentials.identityOf(caller) : OWN;
  }

  warmUp(): void {
    this.#warm = !this.#onlyForCallers;
    if (this.#warm) void this.#reopen(this.#sessions.slot(OWN, undefined));
  }

  async send(call: Call, worker?: string): Promise<Served> {
    const holder = worker === undefined ? undefined : this.#find(worker);
    const { callsPerServer } = this.limits();
    // A retry is what ends a parked call, so those must not keep it out.
    if (this.#calls + (holder || !this.separate ? 0 : this.#parked) >= callsPerServer)
      throw tooManyCalls(this.#sessions.spec, callsPerServer);
    this.#calls++;
    try {
      return await this.#sendOnce(call, holder);
    } catch (error) {
      // A connection that the server had just closed is the usual cause for a list.
      const listed =
        METHODS.get(call.method)?.idempotent && error instanceof GatewayError && error.reason === "remote_failed";
      if (!listed && !(error instanceof SessionLost)) throw error;
      return await this.#sendOnce(call, undefined);
    } finally {
      if (--this.#calls === 0) this.#drained?.();
    }
  }

  holds(worker: string): boolean {
    return worker === this.#anywhere || this.#find(worker) !== undefined;
  }

  async exchangeToken(caller: Caller): Promise<string | undefined> {
    requireIssuer(this.#sessions.spec, caller);
    return this.#credentials.exchange(caller);
  }

  watch(principal: string, uris: readonly string[]): () => void {
    return this.interests.add(principal, uris);
  }

  refusals(principal: string, uris: readonly string[]): Promise<ReadonlySet<string>> {
    const ask = (): Promise<string[]> | undefined => {
      const owner = this.separate ? principal : undefined;
      const slot = [...this.#sessions.slots.values()].find((each) => each.owner === owner && each.session?.profile);
      return slot?.session?.dialect?.refusals(uris);
    };
    return this.interests.refusals(ask, this.limits().listTimeoutMs);
  }

  evict(matches: (principal: string) => boolean): void {
    const isMatch = (owner: string | undefined): boolean => owner !== undefined && matches(owner);
    for (const sessions of [this.#sessions, ...this.#former]) {
      for (const slot of sessions.slots.values()) {
        if (!isMatch(slot.owner)) continue;
        sessions.evict(slot, "revoked");
        sessions.slots.delete(slot.key);
      }
      for (const session of sessions.all.values()) if (isMatch(session.options.owner)) sessions.end(session, REVOKED);
    }
  }

  reconfigure(spec: ServerSettings): void {
    const old = this.#sessions;
    this.#former.add(old);
    [this.#sessions, this.#credentials, this.#anywhere] = this.#configure(spec, old);
    this.#warm = false;
    for (const slot of old.slots.values()) {
      old.retire(slot);
      this.#carryOver(slot);
    }
  }

  async close({ drain } = { drain: false }): Promise<void> {
    this.#closed = true;
    clearInterval(this.#sweeper);
    if (drain && this.#calls > 0)
      await new Promise<void>((resolve) => {
        this.#drained = resolve;
      });
    await Promise.all([this.#sessions, ...this.#former].map((sessions) => sessions.close()));
  }

  get #onlyForCallers(): boolean {
    return !this.#credentials.shared || this.#sessions.spec.isolation === "principal";
  }

  get #all(): RemoteSession[] {
    return [this.#sessions, ...this.#former].flatMap(({ all }) => [...all.values()]);
  }

  get #parked(): number {
    let parked = 0;
    for (const session of this.#sessions.all.values()) parked += session.parked;
    return parked;
  }

  #configure(spec: ServerSettings, old: RemoteSessions | undefined): [RemoteSessions, RemoteCredentials, string] {
    const remote = spec.remote as RemoteSettings;
    const same = old?.spec.remote?.url === remote.url && old.spec.dialect === spec.dialect;
    return [
      new RemoteSessions(spec, new RemoteEndpoint(remote.url, this.limits), same ? old.profile : undefined, this),
      new RemoteCredentials(spec, remote, this.issuers, this.log),
      createHash("sha256").update(remote.url).digest("hex").slice(0, 16),
    ];
  }

  #find(id: string): RemoteSession | undefined {
    return [this.#sessions, ...this.#former].find(({ all }) => all.has(id))?.all.get(id);
  }

  async #sendOnce(call: Call, holder: RemoteSession | undefined): Promise<Served> {
    const { caller } = call;
    for (;;) {
      if (this.#closed) throw unreachable(this.#sessions.spec.name, "has been stopped");
      const sessions = this.#sessions;
      const key = this.keyOf(caller);
      const credential = this.#credentials.shared ?? (await this.#credentials.of(caller, call.exchangedToken));
      // A token that was revoked during its exchange must not open a session.
      if (call.cancellation.reason) throw call.cancellation.reason;
      // A credential is for one URL, and a reload may have come between.
      if (sessions !== this.#sessions) continue;
      if (holder && !sessions.all.has(holder.id)) return this.#serve(holder, call, holder.credential);
      if (holder) return this.#serve(holder, call, credential);
      this.#warm = !this.#onlyForCallers;
      const slot = sessions.slot(key, key === OWN ? undefined : caller.principal);
      slot.caller = caller;
      if (slot.session && !slot.opening) return this.#serve(slot.session, call, credential);
      // The handshake may show that the caller needs a session of their own.
      await this.#wait(call, sessions.open(slot, credential));
    }
  }

  async #serve(session: RemoteSession, call: Call, credential: Credential): Promise<Served> {
    const worker = session.profile?.dialect === "legacy" ? session.id : this.#anywhere;
    return { reply: await session.serve(call, credential), worker };
  }

  async #wait({ cancellation }: Call, opening: Promise<void>): Promise<void> {
    const { timeoutMs } = this.#sessions.spec;
    this.#queued++;
    try {
      if ((await withTimeout(untilCancelled(opening, cancellation), timeoutMs)) === LATE)
        throw unreachable(
          this.#sessions.spec.name,
          `did not open a session within ${timeoutMs / 1000} s (its timeout)`,
        );
    } finally {
      this.#queued--;
    }
  }

  /** Opens a session that no call waits for. A failure is in the slot and the log, and the sweep tries again. */
  async #reopen(slot: Slot): Promise<void> {
    const sessions = this.#sessions;
    try {
      const credential = this.#credentials.shared ?? (await this.#credentials.of(slot.caller ?? NOBODY));
      if (sessions === this.#sessions && !this.#closed) await sessions.open(slot, credential);
    } catch {
      // Without a credential, only the caller's next call can help.
      if (slot.failure === undefined && slot.owner !== undefined && !slot.session) sessions.slots.delete(slot.key);
    }
  }

  /** Ends the sessions that are no longer needed, and replaces the lost ones that are. */
  #sweep(): void {
    const now = performance.now();
    const sessions = this.#sessions;
    if (this.#warm) sessions.slot(OWN, undefined);
    for (const slot of sessions.slots.values()) {
      const { session, owner } = slot;
      const listenedTo = this.interests.has(owner);
      const idleMs = sessions.spec.idleMs ?? (owner === undefined ? Number.POSITIVE_INFINITY : PRINCIPAL_IDLE_MS);
      if (!this.#isCurrent(slot)) {
        sessions.retire(slot);
        sessions.slots.delete(slot.key);
        this.#carryOver(slot);
      } else if (session?.idle && !listenedTo && session.lastUsedAt + idleMs < now) {
        sessions.evict(slot, "idle");
        if (owner === undefined) this.#warm = false;
      } else if (!session && (owner === undefined ? this.#warm : listenedTo && this.#hasRoom)) void this.#reopen(slot);
      else if (!session && slot.backoffUntil + MEMORY_MS < now) sessions.slots.delete(slot.key);
    }
    this.#provideForListeners();
    for (const each of [sessions, ...this.#former]) each.closeRetired(({ idle }) => idle);
    for (const former of this.#former) if (former.all.size === 0 && this.#former.delete(former)) void former.close();
  }

  /** Listeners take no room from callers, or they would displace each other for ever. */
  get #hasRoom(): boolean {
    return this.#sessions.all.size < this.limits().sessionsPerServer;
  }

  /** A secret that was changed or taken away must not go on holding a stream open. */
  #isCurrent({ key, owner, caller }: Slot): boolean {
    try {
      if (owner === undefined) return true;
      return caller ? key === this.keyOf(caller) : this.separate;
    } catch {
      return false;
    }
  }

  /** Has the sweep open a listener's next session, after their secret or the settings have changed. */
  #carryOver({ owner, caller }: Slot): void {
    if (owner === undefined || !caller || !this.interests.has(owner)) return;
    try {
      if (this.separate) this.#sessions.slot(this.keyOf(caller), owner).caller ??= caller;
    } catch {
      // They no longer have a credential.
    }
  }

  /** A principal who only listens, perhaps through another replica, makes no call that would open their session. */
  #provideForListeners(): void {
    const sessions = this.#sessions;
    if (!this.separate || !this.#credentials.shared || sessions.spec.issuer !== undefined) return;
    for (const principal of this.interests.of().principals)
      if (!sessions.slots.has(principal) && this.#hasRoom) void this.#reopen(sessions.slot(principal, principal));
  }

  #renewSubscriptions(): void {
    for (const slot of this.#sessions.slots.values()) this.#sessions.subscribe(slot);
    this.#provideForListeners();
  }
}
