import type { ServerSettings } from "../../config/settings.js";
import type { Caller } from "../../protocol/caller.js";
import type { Log } from "../../protocol/log.js";
import type { Profile } from "../../upstream/dialects/dialect.js";
import { overloaded } from "../../upstream/errors.js";
import type { Interests } from "../../upstream/interests.js";
import { type Ending, REVOKED } from "../../upstream/transport.js";
import type { EvictionReason, UpstreamEvents } from "../../upstream/upstream.js";
import type { Credential } from "./credentials.js";
import type { RemoteEndpoint } from "./endpoint.js";
import { unreachable } from "./failures.js";
import { RemoteSession } from "./session.js";

/** The key of the gateway's own session. */
export const OWN = "";
const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 10_000;

export interface RemoteEvents extends UpstreamEvents {
  /** `problem` completes "The server …". */
  failed(problem: string): void;
}

/** The place of one principal's session, or of the gateway's own. It outlasts the session, to remember a failure. */
export interface Slot {
  readonly key: string;
  readonly owner: string | undefined;
  /** Who used it last. */
  caller?: Caller | undefined;
  session?: RemoteSession | undefined;
  /** Present while the session opens. It never rejects. */
  opening?: Promise<void> | undefined;
  /** Why the last session did not open. Completes "The server …". */
  failure?: string | undefined;
  failures: number;
  backoffUntil: number;
}

/** Opens, replaces and ends the sessions with one remote server, for as long as its settings stay the same. */
export class RemoteSessions {
  readonly slots = new Map<string, Slot>();
  /** With those that only finish their calls. */
  readonly all = new Map<string, RemoteSession>();
  readonly #closing = new Set<Promise<void>>();

  constructor(
    readonly spec: ServerSettings,
    readonly endpoint: RemoteEndpoint,
    /** What the server last said of itself. */
    public profile: Profile | undefined,
    readonly host: {
      readonly log: Log;
      readonly events: RemoteEvents;
      readonly interests: Interests;
      readonly evictions: Record<EvictionReason, number>;
    },
  ) {}

  slot(key: string, owner: string | undefined): Slot {
    let slot = this.slots.get(key);
    if (!slot) {
      slot = { key, owner, failures: 0, backoffUntil: 0 };
      this.slots.set(key, slot);
    }
    return slot;
  }

  /** Settles when the slot has a session that is ready, and rejects with a 503 if it cannot have one now. */
  async open(slot: Slot, credential: Credential): Promise<void> {
    if (!slot.session && slot.backoffUntil <= performance.now()) {
      this.#makeRoom();
      slot.opening = this.#open(slot, credential);
    }
    await slot.opening;
    if (slot.failure === undefined) return;
    const retryAfterSeconds = Math.max(1, Math.ceil((slot.backoffUntil - performance.now()) / 1000));
    throw unreachable(this.spec.name, slot.failure, retryAfterSeconds);
  }

  /** Has a slot's session follow the resources that its principals listen to. */
  subscribe({ session, owner }: Slot): void {
    const shared = owner === undefined;
    // The gateway's own session with a legacy server hears only of its lists.
    const uris =
      shared && session?.profile?.dialect === "legacy" ? new Set<string>() : this.host.interests.of(owner).uris;
    session?.dialect?.watch(uris);
  }

  /** The slot's session takes no new call, and `closeRetired` ends it when those that it has are over. */
  retire(slot: Slot): void {
    const { session } = slot;
    slot.session = slot.opening = undefined;
    if (session?.profile) this.host.events.lost(slot.owner);
    else if (session) this.end(session);
  }

  evict(slot: Slot, reason: EvictionReason): void {
    const { session, owner } = slot;
    if (!session) return;
    this.host.evictions[reason]++;
    this.host.log.info({ worker: session.id, owner, reason }, "a session with the server is ended");
    this.retire(slot);
    this.end(session, reason === "revoked" ? REVOKED : undefined);
  }

  end(session: RemoteSession, ending?: Ending): void {
    this.all.delete(session.id);
    const closing = session.close(ending).finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  closeRetired(isDone: (session: RemoteSession) => boolean): void {
    const current = new Set([...this.slots.values()].map(({ session }) => session));
    for (const session of this.all.values()) if (!current.has(session) && isDone(session)) this.end(session);
  }

  async close(): Promise<void> {
    for (const session of this.all.values()) this.end(session);
    await Promise.all(this.#closing);
    await this.endpoint.close();
  }

  async #open(slot: Slot, credential: Credential): Promise<void> {
    const { spec, endpoint } = this;
    const { log, events } = this.host;
    const { owner } = slot;
    const session: RemoteSession = new RemoteSession({
      ...{ spec, endpoint, owner, log },
      events: {
        changed: events.changed,
        questionRefused: events.questionRefused,
        mirroredParams: events.mirroredParams,
        outdated: () => slot.session === session && this.retire(slot),
        unreachable: () => this.#recheckServer(),
        interrupted: () => events.lost(owner),
      },
    });
    slot.session = session;
    this.all.set(session.id, session);
    const failure = await session.open(credential, this.profile);
    if (slot.session !== session) return;
    slot.opening = undefined;
    if (failure !== undefined) return this.#failed(slot, failure);
    Object.assign(slot, { failure, failures: 0 });
    this.profile = session.profile;
    log.info(
      { worker: session.id, owner, dialect: this.profile?.dialect, version: this.profile?.version },
      "session ready",
    );
    this.subscribe(slot);
    events.ready();
  }

  #failed(slot: Slot, problem: string): void {
    const { log, events } = this.host;
    if (problem !== slot.failure) log.error({ owner: slot.owner }, `no session could be opened: the server ${problem}`);
    this.retire(slot);
    slot.failure = problem;
    slot.backoffUntil = performance.now() + Math.min(FIRST_DELAY_MS * 2 ** slot.failures++, LONGEST_DELAY_MS);
    events.failed(problem);
  }

  /** A new handshake shows whether the server is down. Principals keep their sessions, which may hold their work. */
  #recheckServer(): void {
    const own = this.slots.get(OWN);
    if (own && !own.opening) this.retire(own);
  }

  #makeRoom(): void {
    const { sessionsPerServer } = this.endpoint.limits();
    if (this.all.size >= sessionsPerServer) this.closeRetired(({ idle }) => idle);
    const owned = (): Slot[] => [...this.slots.values()].filter(({ owner, session }) => owner !== undefined && session);
    if (this.all.size < sessionsPerServer || owned().length < sessionsPerServer) return;
    const [longestIdle] = owned()
      .filter(({ session }) => session?.idle)
      .sort((a, b) => (a.session as RemoteSession).lastUsedAt - (b.session as RemoteSession).lastUsedAt);
    if (!longestIdle)
      throw overloaded(this.spec, `has ${sessionsPerServer} sessions and none is idle (limits.sessionsPerServer)`);
    this.evict(longestIdle, "room");
  }
}
