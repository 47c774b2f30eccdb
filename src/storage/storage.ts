import type { Settings } from "../config/settings.js";
import type { Log } from "../protocol/log.js";
import { FileLedger } from "./ledger/file-ledger.js";
import type { Ledger } from "./ledger/ledger.js";
import type { Store } from "./store.js";

export type StorageSettings = Pick<Settings, "home"> & Partial<Pick<Settings, "redisUrl" | "publicUrl">>;

export interface Storage {
  readonly store: Store;
  readonly ledger: Ledger;
  close(): Promise<void>;
}

/** The store and the ledger: both in Redis, or in memory and in the home. */
export async function openStorage(settings: StorageSettings, log: Log): Promise<Storage> {
  const { store, ledger } = await open(settings, log);
  return { store, ledger, close: () => ledger.close().then(() => store.close()) };
}

async function open({ home, redisUrl, publicUrl }: StorageSettings, log: Log): Promise<Omit<Storage, "close">> {
  if (redisUrl === undefined) {
    const { MemoryStore } = await import("./memory-store.js");
    return { store: new MemoryStore(), ledger: new FileLedger(home) };
  }
  const [{ RedisStore }, { RedisLedger }] = await Promise.all([
    import("./redis-store.js"),
    import("./ledger/redis-ledger.js"),
  ]);
  const store = await RedisStore.connect(redisUrl, publicUrl ?? "", log);
  return { store, ledger: new RedisLedger(store) };
}
