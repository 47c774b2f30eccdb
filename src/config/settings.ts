import type { introspectionSchema, issuerSchema } from "./access-schema.js";
import type { amounts, times } from "./limits-schema.js";
import type { ruleSchema } from "./policy-schema.js";
import type { serverDefaults, serverKeys } from "./server-schema.js";
import type { config, coreKeys } from "./top-level-schema.js";
import type { Checked, Written } from "./values.js";

// A key of the schema is a setting of the same name and type. Only those that are reshaped on loading stand here.

/**
 * The keys that the features declare, by feature. Each one's `settings.ts` adds a member to this interface, and its
 * derived values to `Settings` or `ServerSettings`, so that they leave the types when the feature is deleted.
 */
export interface Declared {
  core: Record<never, never>;
}

type Part = "keys" | "serverKeys" | "serverDefaults" | "rawServerKeys" | "remoteKeys" | "limits" | "timeLimits";
type Intersection<Union> = (Union extends unknown ? (each: Union) => void : never) extends (all: infer All) => void
  ? All
  : never;
type PartOf<Feature, Name extends Part> = Feature extends Record<Name, infer Keys> ? Keys : Record<never, never>;

/** The keys of one part of every feature's declaration. */
type OfFeatures<Name extends Part> = Extract<Intersection<PartOf<Declared[keyof Declared], Name>>, object>;

type Times = Checked<typeof times & OfFeatures<"timeLimits">>;

/** The name of each time ends in its unit: `listTimeoutMs`. */
export type Limits = Checked<typeof amounts & OfFeatures<"limits">> & {
  [Key in keyof Times as `${Key}Ms`]: Times[Key];
};

export type CallerClaim = { readonly caller: "subject" } | { readonly caller: "claim"; readonly name: string };

/** A file of each caller's own. */
export interface CallerFile {
  /** Its absolute path. */
  readonly file: readonly (string | CallerClaim)[];
  /** The real paths of the gateway's own secrets. */
  readonly forbidden: readonly string[];
}

/** A piece of a variable's or a header's value: text, or something that each caller's token fills in. */
export type EnvPart = string | CallerClaim | CallerFile;

/** A value that must not leave the server that it is given to. */
export interface ServerSecret {
  /** The variable or header that holds it. For one that stands elsewhere, the variable or file that it came from. */
  readonly name: string;
  readonly value: string;
}

type DefaultsShape = typeof serverDefaults & OfFeatures<"serverDefaults">;
type EntryShape = typeof serverKeys & Omit<DefaultsShape, "env"> & OfFeatures<"serverKeys">;
type Reshaped = "args" | "cwd" | "env" | "envFile" | "type" | "disabled" | "timeout" | "idle" | "audience";

export interface ServerSettings extends Omit<Checked<EntryShape>, Reshaped> {
  readonly name: string;
  /** For a server that is reached and not started. Its `command` is then empty. */
  readonly url?: string | undefined;
  /** What such a server is given in place of `env`, by name as its entry spells it. */
  readonly headers?: Readonly<Record<string, readonly EnvPart[]>> | undefined;
  readonly args: readonly string[];
  readonly cwd?: string | undefined;
  /** False when it has no `cwd`, or only that of the project whose file names it. */
  readonly explicitCwd: boolean;
  readonly env: Readonly<Record<string, readonly EnvPart[]>>;
  /** Variables that it does not inherit from the gateway. */
  readonly unsetEnv: readonly string[];
  /** What was filled in from a file, or from a variable with a secret's name. A caller's own file is read later. */
  readonly secrets: readonly ServerSecret[];
  /** Why it cannot start here, with the remedy: a variable or a file is not to be had. Its `command` is then empty. */
  readonly lacks?: string | undefined;
  /** Whether it must not start unless a launcher confines it. */
  readonly confined?: boolean | undefined;
  readonly timeoutMs: number;
  readonly idleMs?: number | undefined;
  readonly audiences: readonly string[];
}

export type IssuerSettings = Checked<typeof issuerSchema.shape>;
export type IntrospectionSettings = Checked<typeof introspectionSchema.shape> & {
  readonly issuer: string;
  readonly clientSecret: string;
};
export type RuleSettings = Checked<typeof ruleSchema.shape>;

export interface RevokedSettings {
  /** The `jti` of each revoked token. */
  readonly tokens: readonly string[];
  readonly subjects: readonly string[];
}

/** Keys of the core that become a setting of another name or form. */
export const RESHAPED = [
  ...(["$schema", "version", "tlsCert", "tlsKey", "allowHost", "allowOrigin", "issuer", "audience"] as const),
  ...(["noAuth", "introspection", "revoked", "drainDelay", "noWatch", "noCompress"] as const),
];

/** Flags, environment and file, merged and checked. Paths are absolute, and base URLs have no trailing slash. */
export interface Settings extends Omit<Checked<typeof coreKeys & OfFeatures<"keys">>, (typeof RESHAPED)[number]> {
  /** Whether a tunnel stands between the clients and the listener. */
  readonly tunnelled: boolean;
  readonly auth: boolean;
  readonly compress: boolean;
  /** Empty when the embedded issuer is in use. */
  readonly issuers: readonly IssuerSettings[];
  readonly introspection?: IntrospectionSettings | undefined;
  readonly audiences: readonly string[];
  readonly revoked: RevokedSettings;
  readonly home: string;
  readonly secret?: string | undefined;
  /** Where GATEHOUSE_SECRET_FILE says that it is. */
  readonly secretPath?: string | undefined;
  /** Still opens tokens and seals during a rotation, but makes none. */
  readonly previousSecret?: string | undefined;
  readonly previousSecretPath?: string | undefined;
  /** That of the sentinels themselves, where `redisUrl` names any. */
  readonly sentinelPassword?: string | undefined;
  /** In lower case, without a port. */
  readonly allowHosts: readonly string[];
  /** As a browser writes them in `Origin`. */
  readonly allowOrigins: readonly string[];
  readonly drainDelayMs: number;
  readonly tls?: { readonly certFile: string; readonly keyFile: string } | undefined;
  readonly configFile?: string | undefined;
  /** The project's folder, if that file is a project's own, as `.mcp.json` is. */
  readonly project?: string | undefined;
  /** Whether that file holds a key or a password as literal text. */
  readonly configHoldsSecret: boolean;
  /** The files, present or not, in which that file's client keeps more of what it forbids. */
  readonly companionFiles: readonly string[];
  /** The files, present or not, that values were to be read from, and the folders of callers' own files. */
  readonly secretFiles: readonly string[];
  /** The files that features append to. No server may open them. */
  readonly logFiles: readonly string[];
  /** Whether a service manager runs this gateway, so that nobody reads its standard error. */
  readonly isService?: boolean;
  readonly watch: boolean;
  /** True when the servers come from `mcpServers` and `/mcp` merges them; false for one command. */
  readonly mergesServers: boolean;
  readonly servers: readonly ServerSettings[];
  readonly limits: Limits;
}

type EntryOptions =
  | Written<EntryShape & OfFeatures<"rawServerKeys">>
  | (Partial<Written<Omit<EntryShape, "type">>> & Written<OfFeatures<"remoteKeys">>);

/** What a program may pass to the gateway: the keys of the file, and `config` for a file's path. */
export interface Options
  extends Written<{ config: typeof config } & typeof coreKeys & DefaultsShape & OfFeatures<"keys">> {
  mcpServers?: Record<string, EntryOptions> | undefined;
  limits?: Written<typeof amounts & typeof times & OfFeatures<"limits"> & OfFeatures<"timeLimits">> | undefined;
  /** @deprecated Write `mcpServers`. */
  servers?: Record<string, EntryOptions> | undefined;
  /** @deprecated Write `noAuth`. */
  auth?: boolean | undefined;
  /** @deprecated Write `noWatch`. */
  watch?: boolean | undefined;
}
