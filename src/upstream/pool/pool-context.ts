import type { Limits, ServerSettings } from "../../config/settings.js";
import type { Log } from "../../protocol/log.js";
import type { Health } from "../health.js";
import type { Interests } from "../interests.js";
import type { EvictionReason, UpstreamEvents } from "../upstream.js";
import type { RestartNotices } from "./restart-notices.js";
import type { Worker } from "./worker.js";

/** What the parts of one pool share, and what outlasts a change of its connector. */
export interface PoolContext {
  /** A reload replaces it, also where the workers stay. */
  server: ServerSettings;
  limits(): Limits;
  readonly log: Log;
  readonly events: UpstreamEvents;
  readonly health: Health;
  readonly interests: Interests;
  readonly notices: RestartNotices;
  /** Every worker of which something may be left, by its id. */
  readonly workers: Map<string, Worker>;
  readonly evictions: Record<EvictionReason, number>;
  restarts: number;
  /** What the last worker to fail wrote to stderr. */
  lastStderr: readonly string[];
  /** Something happened that may give a waiting call a worker, or change how many are needed. */
  wake(): void;
  /** A worker has run out of work. */
  freed(): void;
}
