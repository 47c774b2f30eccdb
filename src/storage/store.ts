import type { Json } from "../json/json-text.js";
import type { Kind } from "../protocol/methods.js";

/** Resources of one server that a principal listens to. */
export interface Watch {
  readonly server: string;
  readonly principal: string;
  readonly uris: readonly string[];
}

export type ClusterEvent =
  | { type: "change"; server: string; kind: Kind; uri?: string | undefined; params: Json; owner?: string | undefined }
  /** All that one replica's listeners follow, so that the others' workers report it too. */
  | { type: "watches"; replica: string; watches: readonly Watch[] }
  /** A replica has joined, or joined again, and knows nothing of the others. */
  | { type: "joined" }
  /** The ledger has changed. */
  | { type: "ledger" }
  | { type: "cancel"; session: string; id: Json }
  | { type: "notice"; session: string; method: string; params: Json }
  | { type: "stream"; session: string; stream: string }
  | { type: "session"; session: string; field: string; value: string | null };

export interface Tally {
  readonly count: number;
  readonly resetsInMs: number;
}

export type SessionFields = ReadonlyMap<string, string>;

export const ENTRY_OVERHEAD = 100;

/** About what a session takes in a store. */
export function sessionSize(fields: ReadonlyMap<string, unknown>): number {
  return [...fields.keys()].reduce((size, key) => size + key.length + ENTRY_OVERHEAD, ENTRY_OVERHEAD);
}

/** What seals cannot carry. All of it is soft: no method fails, and losing it loses no call. */
export interface Store {
  /** Whether other replicas can hear this one. */
  readonly shared: boolean;
  /** How the connection to Redis fares, if there is one. */
  readonly link?: { readonly up: boolean; readonly outages: number };
  /** Adds one to a count that starts again `windowMs` after its first. */
  count(key: string, windowMs: number): Promise<Tally>;
  readSession(session: string): Promise<SessionFields>;
  /** Null removes the field. Subscribers hear of it as a "session" event. */
  writeSession(session: string, field: string, value: string | null): Promise<void>;
  /** Frees the room of a session. Nobody is told, so other replicas may keep their copies for a while. */
  dropSession(session: string): void;
  /** This replica's subscribers hear the event before this returns, and other replicas' soon after. */
  publish(event: ClusterEvent): void;
  subscribe(listener: (event: ClusterEvent) => void): void;
  close(): Promise<void>;
}
