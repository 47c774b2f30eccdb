import type { Settings } from "../config/settings.js";
import type { Log } from "../protocol/log.js";
import { FileJournal } from "./ledger/file-journal.js";
import { Ledger } from "./ledger/ledger.js";
import { MemoryStore } from "./memory-store.js";
import { importFromHome, importFromRedis } from "./migrations.js";
import type { Store } from "./store.js";

export type StorageSettings = Pick<Settings, "home"> &
  Partial<Pick<Settings, "redisUrl" | "sentinelPassword" | "publicUrl">>;

export interface Storage {
  readonly store: Store;
  readonly ledger: Ledger;
  /** The home's own ledger, if `ledger` is in Redis. */
  readonly homeLedger: Ledger | undefined;
  close(): Promise<void>;
}

/** The store and the ledger: both in Redis, or in memory and in the home. It settles even if they cannot be read. */
export async function openStorage(settings: StorageSettings, log: Log, { serving = false } = {}): Promise<Storage> {
  const { home, redisUrl, sentinelPassword, publicUrl = "" } = settings;
  const atHome = new Ledger(new FileJournal(home), () => importFromHome(home, serving));
  if (redisUrl === undefined) return read({ store: new MemoryStore(), ledger: atHome, homeLedger: undefined });
  const [{ RedisStore }, { RedisJournal }] = await Promise.all([
    import("./redis-store.js"),
    import("./ledger/redis-journal.js"),
  ]);
  const store = await RedisStore.connect({ redisUrl, sentinelPassword }, publicUrl, log);
  const journal = new RedisJournal(store);
  const ledger = new Ledger(journal, () => importFromRedis(journal, store.link.channel, serving));
  return read({ store, ledger, homeLedger: atHome });
}

async function read(parts: Omit<Storage, "close">): Promise<Storage> {
  const { store, ledger, homeLedger } = parts;
  await Promise.allSettled([ledger.refresh(), homeLedger?.refresh()]);
  return { ...parts, close: () => Promise.all([ledger.close(), homeLedger?.close()]).then(() => store.close()) };
}
