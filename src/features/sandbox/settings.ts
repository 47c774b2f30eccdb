import * as z from "zod";
import type { FeatureSettings } from "../../config/feature-settings.js";
import { readFields } from "../../config/fields.js";
import { nearest } from "../../config/spelling.js";
import { choice, group, oneOrMore, setting, text, toggle } from "../../config/values.js";
import { isRecord } from "../../json/parse-object.js";
import { readSandbox, type Sandbox, sandboxOf } from "./read-settings.js";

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
