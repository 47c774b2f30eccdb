import * as z from "zod";
import type { FeatureSettings } from "../../config/feature-settings.js";
import { readFields } from "../../config/fields.js";
import { isRecord } from "../../config/located.js";
import { nearest } from "../../config/spelling.js";
import { choice, group, oneOrMore, setting, text, toggle } from "../../config/values.js";
import type { GuardedFile } from "./exposure.js";
import { readSandbox, sandboxOf } from "./read-settings.js";

const MODES = ["off", "minimal"] as const;

const sandboxMode = choice(...MODES);

const sandboxListsSchema = group({
  read: setting(oneOrMore(text).optional(), "Files and folders that the server can read."),
  write: setting(oneOrMore(text).optional(), "Files and folders that it can read and change."),
  network: setting(toggle.prefault(false), "Give it the machine's whole network, loopback included."),
});

/** Other programs have a key `sandbox` too. A value that is close to one of ours is ours, so that a slip is an error. */
function isOwnSandbox(value: unknown): boolean {
  if (typeof value === "string") return value.includes("${") || nearest(value, MODES) !== undefined;
  if (!isRecord(value)) return false;
  const keys = Object.keys(sandboxListsSchema.shape);
  const members = Object.entries(value);
  return members.length === 0 || members.some(([key, member]) => nearest(key, keys) && !isRecord(member));
}

const declared = {
  keys: {
    sandbox: setting(
      sandboxMode.optional(),
      "off, or minimal to keep servers from the gateway's files and processes.",
      {
        flag: "<mode>",
        otherwise: "minimal wherever it works",
        reload: true,
        isOurs: isOwnSandbox,
      },
    ),
  },
  rawServerKeys: {
    sandbox: setting(
      z.union([sandboxListsSchema, z.string().pipe(sandboxMode)]).optional(),
      "off, minimal, or an object that lists all that it may use.",
      { otherwise: "the top-level setting", local: true, isOurs: isOwnSandbox },
    ),
    sandboxEnabled: setting(toggle.optional(), "VS Code's key. It confines the server by the nearest lists.", {
      local: true,
    }),
  },
};

export type SandboxKeys = typeof declared.rawServerKeys;

declare module "../../config/settings.js" {
  interface Declared {
    sandbox: typeof declared;
  }
  interface ServerSettings {
    /** Left out if it is `off`. */
    readonly sandbox?: Sandbox | undefined;
  }
}

export const settings: FeatureSettings = {
  ...declared,

  deriveServer(server, gateway, reading) {
    if (!reading.given.has("command")) return undefined;
    const own = readSandbox(readFields(declared.rawServerKeys, reading.given, reading), server, reading);
    const sandbox = sandboxOf(own ?? gateway.sandbox, server, gateway);
    return { sandbox, confined: sandbox?.byDefault === false };
  },
};

/** The paths are absolute. Only VS Code's rules deny any. */
export interface SandboxLists {
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly network: boolean;
  readonly denyRead: readonly string[];
  readonly denyWrite: readonly string[];
}

/** All that it takes to confine one server. */
export interface Sandbox {
  /** Left out, the sandbox is the minimal one. */
  readonly lists?: SandboxLists | undefined;
  /** Nobody asked for it, so a machine that cannot provide it may go without. */
  readonly byDefault: boolean;
  /** The gateway's own files and folders. Each is hidden, lies in one that is, or is read-only. */
  readonly guarded: readonly GuardedFile[];
  readonly hidden: readonly string[];
  readonly readOnly: readonly string[];
  /** The files of keys that were missing when the settings were read. */
  readonly absent: readonly string[];
  readonly gatewayHome: string;
  readonly logFiles: readonly string[];
  /** Sets the server apart from those of other gateways on the same home. */
  readonly identity: string;
}
