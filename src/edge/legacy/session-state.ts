import { LRUCache } from "lru-cache";
import { GatewayError } from "../../protocol/errors.js";
import { type SessionFields, type Store, sessionSize } from "../../storage/store.js";

/** For all the sessions of one principal. It holds ten thousand that have set a log level. */
const SHARE_CHARACTERS = 2 * 1024 * 1024;
const KEPT_SHARES = 10_000;

/**
 * What legacy sessions have set, in the store that all callers share. Clients seldom end a session, so past their
 * share a principal loses the state of their own longest unused ones, and never pushes out another's.
 */
export class SessionState {
  /** For each principal, the sessions that they have written to on this replica, by size. */
  readonly #shares = new LRUCache<string, LRUCache<string, number>>({ max: KEPT_SHARES });

  constructor(readonly store: Store) {}

  read(principal: string, session: string): Promise<SessionFields> {
    // This marks the session as used.
    this.#shares.get(principal)?.get(session);
    return this.store.readSession(session);
  }

  /** Null removes the field. */
  async write(principal: string, session: string, field: string, value: string | null): Promise<void> {
    const fields = new Map(await this.store.readSession(session));
    if (value === null) fields.delete(field);
    else fields.set(field, value);
    const size = sessionSize(fields);
    if (size > SHARE_CHARACTERS && value !== null) {
      const problem = `The URIs that this session follows would take more than ${SHARE_CHARACTERS} bytes.`;
      throw new GatewayError("quota_exceeded", problem, { remedy: "Follow fewer resources." });
    }
    const counted = Math.min(size, SHARE_CHARACTERS);
    this.#shareOf(principal).set(session, counted);
    await this.store.writeSession(session, field, value);
    // Writes that came at once may have pushed the session out before its own had reached the store.
    if (!this.#shares.get(principal)?.has(session)) this.store.dropSession(session);
  }

  #shareOf(principal: string): LRUCache<string, number> {
    const share =
      this.#shares.get(principal) ??
      new LRUCache<string, number>({
        maxSize: SHARE_CHARACTERS,
        sizeCalculation: (size) => size,
        dispose: (_size, session, reason) => reason === "evict" && this.store.dropSession(session),
      });
    this.#shares.set(principal, share);
    return share;
  }
}
