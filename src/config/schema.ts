import * as z from "zod";
import { remoteSchema } from "../features/remote/settings.js";
import { access } from "./access-schema.js";
import { limitsSchema } from "./limits-schema.js";
import { deployment, listener } from "./network-schema.js";
import { ask, ruleSchema } from "./policy-schema.js";
import { serverDefaults, serverSchema } from "./server-schema.js";
import { choice, group, oneOrMore, setting, text, toggle } from "./values.js";

export const FILE_VERSION = 1;

const auditSchema = group({
  file: setting(text.optional(), "The file to append audit lines to.", { otherwise: "auditFile" }),
  claims: setting(oneOrMore(text).optional(), "The claims of the caller's token to add to each entry."),
  arguments: setting(toggle.optional(), "Add each call's arguments, up to 8 KiB of them. They may hold secrets.", {
    otherwise: "false",
  }),
});

const version = z.union([z.number(), z.string()]).refine(
  // Other programs write "1.0" or "0.2.0" here.
  (value) => String(value) === String(FILE_VERSION) || /^[01](\.\d+)+$/.test(String(value)),
  `This release reads version ${FILE_VERSION} only. Upgrade Gatehouse, or write the file for that version.`,
);
const servers = z.record(z.string(), z.union([serverSchema, remoteSchema])).optional();

/** Every key of the file. Flags, variables, help, the reference page and the JSON Schema all come from here. */
export const fileSchema = group({
  $schema: setting(z.string().optional(), "Where an editor finds the JSON Schema."),
  version: setting(version.optional(), "The version of the file's format.", { otherwise: String(FILE_VERSION) }),
  mcpServers: setting(servers, "The servers, by name."),
  servers: setting(servers, "VS Code's name for mcpServers."),
  remoteServers: setting(
    toggle.prefault(false),
    "Serve the file's entries that have a URL too, with the credentials that they hold.",
    { flag: true },
  ),
  ...listener,
  ...access,
  policy: setting(z.array(ruleSchema).optional(), "Rules for who may use what. An empty list allows nothing.", {
    otherwise: "a valid token may use everything",
  }),
  ask,
  ...serverDefaults,
  disclosure: setting(
    choice("full", "search").prefault("full"),
    "List every tool (full), or three that find and call the rest (search).",
    { flag: "<mode>" },
  ),
  ...deployment,
  logLevel: setting(
    choice("debug", "info", "warn", "error", "silent").prefault("info"),
    "debug, info, warn, error or silent.",
    { flag: "<level>" },
  ),
  auditFile: setting(text.optional(), "Append a line of JSON to this file for each decision.", { flag: "<file>" }),
  audit: setting(auditSchema.optional(), "The audit log's file, and what more it records."),
  limits: setting(limitsSchema.optional(), "Set a limit, such as requestsPerMinute=600.", {
    flag: "<name=value>",
    repeatable: true,
  }),
  noWatch: setting(toggle.prefault(false), "Reload the file on SIGHUP only, not whenever it changes.", { flag: true }),
  watch: setting(toggle.optional(), "The opposite of noWatch.", { otherwise: "true" }),
});

export const optionsSchema = group({
  config: setting(text.optional(), "Read servers and settings from this JSON or TOML file.", { flag: "<file>" }),
  ...fileSchema.shape,
});

/** What a program may pass to the gateway: the keys of the file, and `config` for a file's path. */
export type Options = z.input<typeof optionsSchema>;

/** These have no flag, which any user could read in the process list, and no key, since servers can read the file. */
export const ENVIRONMENT_ONLY = {
  GATEHOUSE_SECRET:
    "The root of all seals and embedded tokens: 32 bytes or more, the same on every replica. Without it, one is made in GATEHOUSE_HOME.",
  GATEHOUSE_PREVIOUS_SECRET: "The secret before a rotation. It still opens tokens and seals, but makes none.",
  GATEHOUSE_SECRET_FILE: "A file that holds the secret, in place of GATEHOUSE_SECRET. A final newline is dropped.",
  GATEHOUSE_PREVIOUS_SECRET_FILE: "A file that holds the previous secret.",
  GATEHOUSE_HOME:
    "The folder for the gateway's own files: its secret, ledger and control socket. By default ~/.gatehouse.",
  GATEHOUSE_INTROSPECTION_SECRET: "The client secret for token introspection. It wins over introspection.clientSecret.",
  GATEHOUSE_INTROSPECTION_SECRET_FILE: "A file that holds that client secret.",
  GATEHOUSE_TOKEN: "The token that the check command sends to the deployment that it is given.",
} as const;
