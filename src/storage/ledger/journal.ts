import { SetupError } from "../../protocol/errors.js";

export const LEDGER_VERSION = 2;

/** A record as it is stored. */
export interface Row {
  /** Absent once the record has been removed. The row stays, so that older data cannot bring the record back. */
  readonly value?: unknown;
  readonly expires?: number | undefined;
  /** Random, and new with each write. */
  readonly stamp: string;
  /** The epoch in which the record was made. */
  readonly born: number;
  readonly edits: number;
  /** It is void in every later epoch. */
  readonly perishable?: true | undefined;
}

/** By the name `KIND/KEY`. Null stands for no row. */
export type Changes = Map<string, Row | null>;

export interface News {
  /** It grows whenever the store may have lost writes. */
  readonly epoch: number;
  /** Whether `changes` is all that the store holds. It is in the first news of each epoch. */
  readonly whole: boolean;
  readonly changes: Changes;
}

/** Where a ledger's rows are kept. It is asked one thing at a time, and rejects with a LedgerError. */
export interface Journal {
  /** Whether replicas on other machines see it. */
  readonly shared: boolean;
  /** What has changed since the last read. */
  read(): Promise<News>;
  /** Writes all of `changes`, durably. It gives false and writes none if a row in `seen` may have changed unread. */
  write(changes: Changes, seen: ReadonlySet<string>): Promise<boolean>;
  /** Drops the earlier values of all rows, if it keeps any. */
  compact?(): Promise<void>;
  /** Calls `onNews` whenever there may be something to read, until the function that it gives is called. */
  watch(onNews: () => void): () => void;
}

/** Its message is for the owner, and may name a path. */
export class LedgerError extends SetupError {
  /** The content cannot be trusted. Otherwise the ledger is only out of reach. */
  readonly damaged: boolean;
  /** The write may have been stored. If so it is undone, but another replica may have seen it by then. */
  readonly uncertain: boolean;

  constructor(message: string, { damaged = false, uncertain = false } = {}) {
    super(message);
    this.damaged = damaged;
    this.uncertain = uncertain;
  }
}
