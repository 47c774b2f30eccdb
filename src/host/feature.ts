import type { Command } from "commander";
import type { FeatureSettings } from "../config/feature-settings.js";
import type { Settings } from "../config/settings.js";
import type { ErrorEntry } from "../protocol/error-catalogue.js";
import type { Launcher } from "../upstream/stdio/confinement.js";
import type { Extension, Finding } from "./extension.js";
import type { Cli, Host, OfflineHost } from "./host.js";

/** The headings of `gatehouse --help`. */
export const HELP_TOPICS = ["Set up", "Give access", "Decide", "Look"] as const;

/** What `features/<name>/index.ts` exports. That file is always loaded, so it imports the rest on demand. */
export interface Feature {
  readonly settings?: FeatureSettings;
  /** Its entries of the error catalogue. */
  readonly errors?: Readonly<Record<string, ErrorEntry>>;
  /** Its subcommands, by name. */
  readonly commands?: Readonly<Record<string, (cli: Cli) => Promise<Command>>>;
  /** Their line in `gatehouse --help`. `about` has at most 50 characters. */
  readonly help?: { readonly topic: (typeof HELP_TOPICS)[number]; readonly about: string };
  /** It is asked once, so a feature that a reload can turn on is enabled wherever there is a file to reload. */
  enabled?(settings: Settings): boolean;
  /** Runs before the gateway listens. */
  start?(host: Host): Promise<Extension>;
  /** Runs for a command that finds no gateway. Of what it gives, `actions`, `connector` and `close` are used. */
  offline?(host: OfflineHost): Promise<Extension>;
  /** Confines the servers that a command starts with no gateway. */
  launcher?(): Promise<Launcher>;
  /** Its checks for `gatehouse doctor`. It is asked whether or not it is enabled, and changes nothing. */
  diagnose?(settings: Settings): Promise<readonly Finding[]>;
}
