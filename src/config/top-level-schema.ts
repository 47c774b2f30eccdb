import * as z from "zod";
import { access } from "./access-schema.js";
import { deployment, listener } from "./network-schema.js";
import { ask, ruleSchema } from "./policy-schema.js";
import { choice, setting, text, toggle } from "./values.js";

const FILE_VERSION = 1;

const version = z.union([z.number(), z.string()]).refine(
  // Other programs write "1.0" or "0.2.0" here.
  (value) => String(value) === String(FILE_VERSION) || /^[01](\.\d+)+$/.test(String(value)),
  `This release reads version ${FILE_VERSION} only. Upgrade Gatehouse, or write the file for that version.`,
);

/** The core's top-level keys, but for those whose members depend on the features. */
export const coreKeys = {
  $schema: setting(z.string().optional(), "Where an editor finds the JSON Schema."),
  version: setting(version.optional(), "The version of the file's format.", { otherwise: String(FILE_VERSION) }),
  ...listener,
  ...access,
  policy: setting(z.array(ruleSchema).optional(), "Rules for who may use what. An empty list allows nothing.", {
    otherwise: "a valid token may use everything",
    reload: true,
  }),
  ask,
  ...deployment,
  logLevel: setting(
    choice("debug", "info", "warn", "error", "silent").prefault("info"),
    "debug, info, warn, error or silent.",
    { flag: "<level>" },
  ),
  noWatch: setting(toggle.prefault(false), "Reload only on gatehouse reload or SIGHUP, and not when a file changes.", {
    flag: true,
  }),
};

export const config = setting(text.optional(), "Read servers and settings from this JSON, TOML or YAML file.", {
  flag: "<file>",
  otherwise: "config.json in GATEHOUSE_HOME",
});
