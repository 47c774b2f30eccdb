import type { ReadContext } from "./fields.js";
import type { Located } from "./located.js";
import type { ServerSettings, Settings } from "./settings.js";
import type { Shape } from "./values.js";

/** What a feature's `settings.ts` exports. That file also adds its keys to the types: see `Declared`. */
export interface FeatureSettings {
  /** Top-level keys. Each becomes a member of `Settings`. */
  readonly keys?: Shape;
  /** Keys of a server's entry. Each becomes a member of `ServerSettings`. */
  readonly serverKeys?: Shape;
  /** The same, but with a top-level key that holds for each server whose entry does not have it. */
  readonly serverDefaults?: Shape;
  /** Keys of a server's entry that `deriveServer` reads itself. */
  readonly rawServerKeys?: Shape;
  /** Members of `limits`. */
  readonly limits?: Shape;
  /** Those that are times. In `Limits` their names end in `Ms`. */
  readonly timeLimits?: Shape;
  /** What each of its variables with no flag is for. */
  readonly variables?: Readonly<Record<string, string>>;
  readonly remote?: RemoteEntries;
  /**
   * Gives the settings that follow from others, and reports what does not go together. The servers are not read yet,
   * and a value with an error is missing. A reload applies a derived value if it applies the key of the same name.
   */
  derive?(settings: Settings, reading: Reading): Partial<Settings> | undefined;
  /** The same for each server, with the settings that are in force. */
  deriveServer?(server: ServerSettings, settings: Settings, reading: EntryReading): Partial<ServerSettings> | undefined;
}

/** How entries with a URL are read. They have the keys of a server that are not `local`, and these. */
export interface RemoteEntries {
  readonly keys: Shape;
  /** Why an entry is not served, if it is not. Nothing in it has been filled in. */
  whySkipped(settings: Settings, reading: EntryReading): string | undefined;
  read(server: ServerSettings, settings: Settings, reading: EntryReading): Partial<ServerSettings>;
}

export interface Reading extends ReadContext {
  /** The values as they were given, by key. Ask this whether a key is set, and name its value as a mistake's place. */
  readonly given: ReadonlyMap<string, Located>;
  readonly env: NodeJS.ProcessEnv;
}

/** Here `given` holds the keys of one server's entry. */
export interface EntryReading extends Reading {
  /** The entry as it was written, with other programs' keys. For a command after `--` it is empty. */
  readonly entry: Located;
  /** The whole file, as it was written. */
  readonly file: Located | undefined;
}
