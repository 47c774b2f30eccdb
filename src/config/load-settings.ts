import { sandboxOf } from "../features/sandbox/read-settings.js";
import { checkCrossRules } from "./cross-rules.js";
import { type Fields, type ReadContext, readFields, strictMembers } from "./fields.js";
import { type Layer, mergeLayers, readLayers, valuesOf } from "./layers.js";
import { type Limits, limitsSchema, times } from "./limits-schema.js";
import { absolutePath, Diagnostics, homeOf } from "./located.js";
import { readIntrospection, readPolicy } from "./read-policy.js";
import { fileSchema } from "./schema.js";
import { serverDefaults } from "./server-schema.js";
import { checkWorkers, readServers } from "./servers.js";
import { RESHAPED, type ServerSettings, type Settings } from "./settings.js";
import { readSecretFile, Substitution } from "./substitution.js";

export type { Options } from "./schema.js";

export interface Sources {
  /** By file key, and only those that the user gave: text from the command line, or typed values from a program. */
  readonly flags: Record<string, unknown>;
  /** What follows `--`. */
  readonly command?: readonly string[] | undefined;
  readonly env: NodeJS.ProcessEnv;
  /** For commands that start no server: none is needed, nor are the variables that their entries name. */
  readonly serversOptional?: boolean | undefined;
}

// The keys left out here have readers of their own.
const { $schema, mcpServers, servers, env, policy, introspection, limits, ...PLAIN } = fileSchema.shape;

function readPlain(merged: Layer, context: ReadContext): Fields<typeof PLAIN> {
  const given = new Map(merged);
  for (const key of ["port", "adminPort"]) {
    const port = given.get(key);
    if (port?.origin.kind !== "variable" || !String(port.value).startsWith("tcp://")) continue;
    context.diagnostics.error(
      port,
      "This is an address that Kubernetes sets for a Service of this name, not a port. Set enableServiceLinks: false on the pod, or set the variable yourself.",
    );
    given.delete(key);
  }
  return readFields(PLAIN, given, context);
}

/** Each limit comes from the strongest layer that sets it. After an error, some may be missing. */
function readLimits(layers: readonly Layer[], context: ReadContext): Limits {
  const { shape } = limitsSchema;
  const members = new Map(
    valuesOf(layers, "limits")
      .reverse()
      .flatMap((given) => [...strictMembers(shape, given, context.diagnostics)]),
  );
  const fields = Object.entries(readFields(shape, members, context));
  const limits = Object.fromEntries(fields.map(([key, value]) => [key in times ? `${key}Ms` : key, value])) as Limits;
  if (limits.bufferedBytes < 2 * limits.requestBytes) {
    context.diagnostics.error(
      members.get("bufferedBytes"),
      `bufferedBytes must be at least twice requestBytes, which is ${limits.requestBytes} bytes. Raise the one or lower the other.`,
    );
  }
  return limits;
}

/** The variable `name`, or the content of the file that `name` with `_FILE` points to. */
function readSecret(
  name: string,
  env: NodeJS.ProcessEnv,
  { diagnostics, substitution }: ReadContext,
): string | undefined {
  const file = env[`${name}_FILE`];
  if (!file) return env[name];
  const path = absolutePath(process.cwd(), file);
  substitution.files.add(path);
  if (!env[name]) return readSecretFile(path, `${name}_FILE`, diagnostics);
  diagnostics.notice(`${name}_FILE`, `Skipped: ${name} is set too, and wins. Unset one of the two.`);
  return env[name];
}

/** A project's .env file may well hold the tunnel's token beside the server's keys. */
function withoutTunnelToken(
  server: ServerSettings,
  env: NodeJS.ProcessEnv,
  diagnostics: Diagnostics,
): ServerSettings["env"] {
  const token = env.TUNNEL_TOKEN?.trim();
  const kept = Object.entries(server.env).filter(([name, [value]]) => {
    if (!token || typeof value !== "string" || value.trim() !== token) return true;
    diagnostics.notice(name, "Skipped: this is the tunnel's token, which no server is given.");
    return false;
  });
  return Object.fromEntries(kept);
}

/**
 * Merges flags, variables and the file, in that order of strength. Throws one SetupError that lists every mistake.
 * On a reload, the servers follow the tunnel, the TLS key, the issuers and `remoteServers` that are `running`, since
 * those stay in use.
 */
export function loadSettings(sources: Sources, running?: Settings): { settings: Settings; notices: string[] } {
  const { env, command = [], serversOptional: optional = false } = sources;
  const diagnostics = new Diagnostics();
  const context = { diagnostics, substitution: new Substitution(env, diagnostics) };
  const { layers, configFile, file } = readLayers(sources.flags, env, diagnostics);
  const given = mergeLayers(layers, diagnostics);
  const plain = readPlain(given, context);
  const pathAt = (key: string, path: string | undefined): string | undefined =>
    path && absolutePath(given.get(key)?.origin.folder ?? "", path);

  const limits = readLimits(layers, context);
  const { workersPerServer } = limits;
  checkWorkers(plain.workers, workersPerServer, given.get("workers"), diagnostics);
  const issuers = given.has("issuer") ? plain.issuer : [];
  const forServers = new Substitution(env, diagnostics, optional);
  const { palette, entries, names } = readServers(
    {
      layers,
      file,
      command,
      defaults: plain,
      workersPerServer,
      optional,
      remoteServers: (running ?? plain).remoteServers ?? false,
      issuers: running?.issuers ?? issuers ?? [],
    },
    { diagnostics, substitution: forServers },
  );
  const auth = plain.auth ?? !plain.noAuth;
  const certFile = pathAt("tlsCert", plain.tlsCert);
  const keyFile = pathAt("tlsKey", plain.tlsKey);
  const auditFile = pathAt("auditFile", plain.auditFile) ?? pathAt("audit", plain.audit?.file);

  if (plain.audit && !auditFile && !given.has("auditFile"))
    diagnostics.error(given.get("audit"), 'The audit log has no file. Add "file", or give --audit-file.');

  const reshaped: string[] = [...RESHAPED, ...Object.keys(serverDefaults)];
  // A value with an error is missing here, and then the settings are never returned.
  const asGiven = Object.fromEntries(
    Object.entries(plain).filter(([key]) => !reshaped.includes(key)),
  ) as unknown as Settings;

  const unconfined: Settings = {
    ...asGiven,
    host: plain.host ?? "localhost",
    auth,
    login: plain.login || (plain.tunnel !== undefined && auth && !given.has("issuer")),
    compress: plain.compress ?? (plain.tunnel !== undefined && !plain.noCompress),
    issuers: issuers ?? [],
    introspection: readIntrospection(
      given.get("introspection"),
      issuers,
      readSecret("GATEHOUSE_INTROSPECTION_SECRET", env, context),
      context,
    ),
    audiences: plain.audience ?? [],
    revoked: { tokens: plain.revoked?.tokens ?? [], subjects: plain.revoked?.subjects ?? [] },
    home: homeOf(env),
    secret: readSecret("GATEHOUSE_SECRET", env, context),
    secretPath: env.GATEHOUSE_SECRET_FILE && absolutePath(process.cwd(), env.GATEHOUSE_SECRET_FILE),
    previousSecret: readSecret("GATEHOUSE_PREVIOUS_SECRET", env, context) || undefined,
    allowHosts: plain.allowHost ?? [],
    allowOrigins: plain.allowOrigin ?? [],
    drainDelayMs: plain.drainDelay ?? 0,
    tls: certFile && keyFile ? { certFile, keyFile } : undefined,
    configFile,
    watch: plain.watch ?? !plain.noWatch,
    palette,
    servers: [],
    policy: readPolicy(given.get("policy"), issuers, names, context),
    audit: auditFile ? { ...plain.audit, file: auditFile } : undefined,
    limits,
    // Last, when every value has been filled in.
    secretFiles: [...new Set([...context.substitution.files, ...forServers.files])],
  };
  const inUse = running ? { ...unconfined, tunnel: running.tunnel, tls: running.tls } : unconfined;
  const servers = entries.map(({ server, sandbox }) => ({
    ...server,
    env: inUse.tunnel === "cloudflare" ? withoutTunnelToken(server, env, diagnostics) : server.env,
    sandbox: sandboxOf(sandbox, server, inUse),
  }));
  const settings = { ...unconfined, servers };
  checkCrossRules(settings, given, diagnostics);
  if (diagnostics.failed) throw diagnostics.toError();
  return { settings, notices: diagnostics.notices };
}
