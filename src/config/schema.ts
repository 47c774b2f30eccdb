import * as z from "zod";
import type { FeatureSettings, RemoteEntries } from "./feature-settings.js";
import { amounts, times } from "./limits-schema.js";
import { serverDefaults, serverKeys } from "./server-schema.js";
import { config, coreKeys } from "./top-level-schema.js";
import { type Description, describeKeys, group, type Shape, setting, usageOf } from "./values.js";

/** These have no flag, which any user could read in the process list, and no key, since servers can read the file. */
const CORE_VARIABLES = {
  GATEHOUSE_SECRET:
    "The root of all seals and embedded tokens: 32 bytes or more, the same on every replica. Without it, one is made in GATEHOUSE_HOME.",
  GATEHOUSE_PREVIOUS_SECRET: "The secret before a rotation. It still opens tokens and seals, but makes none.",
  GATEHOUSE_SECRET_FILE: "A file that holds the secret, in place of GATEHOUSE_SECRET. A final newline is dropped.",
  GATEHOUSE_PREVIOUS_SECRET_FILE: "A file that holds the previous secret.",
  GATEHOUSE_HOME:
    "The folder for the gateway's own files: its configuration, secrets, ledger, logs and control socket. By default ~/.gatehouse.",
  GATEHOUSE_SENTINEL_PASSWORD:
    "The password of the sentinels that --redis-url names. The one in the URL is that of Redis.",
  GATEHOUSE_SENTINEL_PASSWORD_FILE: "A file that holds that password.",
  GATEHOUSE_INTROSPECTION_SECRET: "The client secret for token introspection. It wins over introspection.clientSecret.",
  GATEHOUSE_INTROSPECTION_SECRET_FILE: "A file that holds that client secret.",
};

/** Every setting of the core and the features. Flags, variables, help and the reference page all come from here. */
export interface Schema {
  readonly features: readonly FeatureSettings[];
  /** The top-level keys of the file. */
  readonly file: Shape;
  /** Those, and `config`. */
  readonly options: Shape;
  /** The top-level keys that hold for each server whose entry does not have them. */
  readonly serverDefaults: Shape;
  readonly server: Shape;
  /** Undefined when no feature serves entries with a URL. */
  readonly remote: (RemoteEntries & { readonly shape: Shape }) | undefined;
  readonly limits: Shape;
  /** Those of the limits that are times. */
  readonly timeLimits: Shape;
  /** What each variable with no flag is for. */
  readonly variables: Readonly<Record<string, string>>;
  /** The settings that have a flag and a variable. */
  readonly flags: readonly Description[];
}

/** A top-level key as it stands in a server's entry, where it has no flag and no default of its own. */
function overriding([key, type]: [string, z.ZodType]): [string, z.ZodType] {
  const { flag, repeatable, ...usage } = usageOf(type);
  const optional = type instanceof z.ZodPrefault ? z.optional(type.def.innerType) : type;
  return [key, setting(optional, type.description ?? "", { ...usage, otherwise: "the top-level setting" })];
}

export function composeSchema(features: readonly FeatureSettings[]): Schema {
  const all = <Part extends keyof FeatureSettings>(part: Part): NonNullable<FeatureSettings[Part]> =>
    Object.assign({}, ...features.map((feature) => feature[part]));
  const defaults: Shape = { ...serverDefaults, ...all("serverDefaults") };
  const overrides = Object.entries(defaults).filter(([key]) => !(key in serverKeys));
  const server: Shape = {
    ...serverKeys,
    ...Object.fromEntries(overrides.map(overriding)),
    ...all("serverKeys"),
    ...all("rawServerKeys"),
  };
  const common = Object.fromEntries(Object.entries(server).filter(([, type]) => !usageOf(type).local));
  const kind = features.find((feature) => feature.remote)?.remote;
  const remote = kind && { ...kind, shape: { ...common, ...kind.keys } };
  const entry = remote ? z.union([group(server), group(remote.shape)]) : group(server);
  const timeLimits = { ...times, ...all("timeLimits") };
  const limits = { ...amounts, ...all("limits"), ...timeLimits };
  const file = {
    mcpServers: setting(z.record(z.string(), entry).optional(), "The servers, by name."),
    ...coreKeys,
    ...defaults,
    ...all("keys"),
    limits: setting(group(limits).optional(), "Set a limit, such as requestsPerMinute=600.", {
      flag: "<name=value>",
      repeatable: true,
    }),
  };
  const options = { config, ...file };
  const flags = describeKeys(options).filter(({ flag }) => flag);
  const variables = { ...CORE_VARIABLES, ...all("variables") };
  return { features, file, options, serverDefaults: defaults, server, remote, limits, timeLimits, variables, flags };
}
