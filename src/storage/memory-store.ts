import { LRUCache } from "lru-cache";
import { type ClusterEvent, ENTRY_OVERHEAD, type SessionFields, type Store, sessionSize, type Tally } from "./store.js";

const COUNTER_CHARACTERS = 8 * 1024 * 1024;
const SESSION_CHARACTERS = 16 * 1024 * 1024;
const NO_FIELDS: SessionFields = new Map();

/** The store of a replica that stands alone. */
export class MemoryStore implements Store {
  readonly shared = false;
  readonly #listeners: ((event: ClusterEvent) => void)[] = [];
  readonly #counters = new LRUCache<string, { count: number; resetsAt: number }>({
    maxSize: COUNTER_CHARACTERS,
    sizeCalculation: (_counter, key) => key.length + ENTRY_OVERHEAD,
  });
  readonly #sessions = new LRUCache<string, SessionFields>({
    maxSize: SESSION_CHARACTERS,
    sizeCalculation: sessionSize,
    dispose: (_fields, session, reason) => reason === "evict" && this.onEvicted?.(session),
  });

  /** `onEvicted` hears of each session that is dropped to make room. */
  constructor(readonly onEvicted?: (session: string) => void) {}

  async count(key: string, windowMs: number): Promise<Tally> {
    const now = performance.now();
    let counter = this.#counters.get(key);
    if (!counter || counter.resetsAt <= now) {
      counter = { count: 0, resetsAt: now + windowMs };
      this.#counters.set(key, counter);
    }
    return { count: ++counter.count, resetsInMs: counter.resetsAt - now };
  }

  async readSession(session: string): Promise<SessionFields> {
    return this.#sessions.get(session) ?? NO_FIELDS;
  }

  async writeSession(session: string, field: string, value: string | null): Promise<void> {
    this.publish({ type: "session", session, field, value });
  }

  dropSession(session: string): void {
    this.#sessions.delete(session);
  }

  /** Replaces a session's fields at once, and then tells subscribers of each difference. */
  restoreSession(session: string, fields: SessionFields): void {
    const old = this.#sessions.get(session) ?? NO_FIELDS;
    this.#sessions.set(session, fields);
    for (const field of new Set([...old.keys(), ...fields.keys()])) {
      if (old.get(field) !== fields.get(field))
        this.#tell({ type: "session", session, field, value: fields.get(field) ?? null });
    }
  }

  publish(event: ClusterEvent): void {
    if (event.type === "session") {
      const fields = new Map(this.#sessions.get(event.session));
      if (event.value === null) fields.delete(event.field);
      else fields.set(event.field, event.value);
      this.#sessions.set(event.session, fields);
    }
    this.#tell(event);
  }

  subscribe(listener: (event: ClusterEvent) => void): void {
    this.#listeners.push(listener);
  }

  async close(): Promise<void> {
    this.#listeners.length = 0;
  }

  #tell(event: ClusterEvent): void {
    for (const listener of this.#listeners) listener(event);
  }
}
