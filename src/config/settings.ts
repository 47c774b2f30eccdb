import type { TokenExchangeSettings } from "../features/remote/settings.js";
import type { Sandbox } from "../features/sandbox/settings.js";
import type { introspectionSchema, issuerSchema } from "./access-schema.js";
import type { Limits } from "./limits-schema.js";
import type { ruleSchema } from "./policy-schema.js";
import type { fileSchema } from "./schema.js";
import type { serverDefaults, serverSchema } from "./server-schema.js";
import type { Checked } from "./values.js";

// A key of the schema is a setting of the same name and type. Only those that are reshaped on loading stand here.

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

export interface RemoteSettings {
  readonly url: string;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, readonly EnvPart[]>>;
  readonly tokenExchange: TokenExchangeSettings | undefined;
}

type ServerKeys = Checked<Omit<typeof serverSchema.shape, keyof typeof serverDefaults> & typeof serverDefaults>;

export interface ServerSettings
  extends Omit<
    ServerKeys,
    | "args"
    | "cwd"
    | "env"
    | "envFile"
    | "type"
    | "disabled"
    | "timeout"
    | "idle"
    | "audience"
    | "sandbox"
    | "sandboxEnabled"
  > {
  readonly name: string;
  readonly args: readonly string[];
  readonly cwd?: string | undefined;
  readonly env: Readonly<Record<string, readonly EnvPart[]>>;
  readonly timeoutMs: number;
  readonly idleMs?: number | undefined;
  readonly audiences: readonly string[];
  readonly sandbox?: Sandbox | undefined;
  /** Present for a server at a URL, whose `command` is empty. */
  readonly remote?: RemoteSettings;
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

/** Keys that become a setting of another name or form, or are passed on to the servers. */
export const RESHAPED = [
  ...([
    "$schema",
    "version",
    "mcpServers",
    "servers",
    "limits",
    "tlsCert",
    "tlsKey",
    "allowHost",
    "allowOrigin",
  ] as const),
  ...(["issuer", "audience", "noAuth", "introspection", "revoked", "drainDelay", "auditFile", "noWatch"] as const),
  "noCompress" as const,
];

/** Flags, environment and file, merged and checked. Paths are absolute, and base URLs have no trailing slash. */
export interface Settings
  extends Omit<Checked<typeof fileSchema.shape>, (typeof RESHAPED)[number] | keyof typeof serverDefaults> {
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
  /** In lower case, without a port. */
  readonly allowHosts: readonly string[];
  /** As a browser writes them in `Origin`. */
  readonly allowOrigins: readonly string[];
  readonly drainDelayMs: number;
  readonly tls?: { readonly certFile: string; readonly keyFile: string } | undefined;
  readonly configFile?: string | undefined;
  /** The other files that settings were read from. */
  readonly secretFiles: readonly string[];
  readonly watch: boolean;
  /** True when the servers come from `mcpServers` and `/mcp` merges them; false for one command. */
  readonly palette: boolean;
  readonly servers: readonly ServerSettings[];
  readonly limits: Limits;
}
