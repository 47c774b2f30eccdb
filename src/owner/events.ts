import { EventEmitter } from "node:events";

/** An entry of the audit log that is not about a request. */
export interface AuditEntry {
  readonly event: string;
  readonly [field: string]: unknown;
}

/** Something that the owner wants to hear of at once. It never holds arguments, stderr, a code or a token. */
export interface News {
  readonly kind: string;
  readonly title: string;
  /** One plain sentence. */
  readonly text: string;
  /** Equal for the same news on any replica. */
  readonly id?: string;
  /** The place on the owner's page that it is about. */
  readonly fragment?: string;
}

/** How the core and the features tell each other what has happened, without knowing who listens. */
export class Events extends EventEmitter<{
  audit: [AuditEntry];
  news: [News];
  /** Something that a concern reads has changed. Nothing polls the verdict, so this is how a failure gets noticed. */
  health: [];
  /** A public URL that was learned after the start is ready to be given out. */
  reachable: [];
}> {}
