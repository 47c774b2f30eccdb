import { isDeepStrictEqual } from "node:util";
import { projectOf } from "./clients/places.js";
import { checkCrossRules, checkReplicas } from "./cross-rules.js";
import { Diagnostics } from "./diagnostics.js";
import type { Reading } from "./feature-settings.js";
import { type Fields, type ReadContext, readFields, strictMembers } from "./fields.js";
import { type Layer, type Layers, mergeLayers, readLayers, type Sources, valuesOf } from "./layers.js";
import { absolutePath, homeOf } from "./located.js";
import { readIntrospection, readPolicy } from "./read-policy.js";
import type { Schema } from "./schema.js";
import { holdsSecret } from "./secret-values.js";
import { LONE_SERVER, readServers } from "./servers.js";
import { type Limits, RESHAPED, type Settings } from "./settings.js";
import { Substitution } from "./substitution.js";
import { coreKeys } from "./top-level-schema.js";
import { usageOf } from "./values.js";

export type { Sources };

export interface Loaded {
  readonly settings: Settings;
  readonly notices: string[];
  /** On a reload, the settings that have changed but take effect only after a restart. */
  readonly waiting: string[];
}

/** What is known of the files follows each reload, as the servers do. */
const ABOUT_FILES = ["configHoldsSecret", "companionFiles", "logFiles", "secretFiles", "servers"];

// The keys left out here have readers of their own.
const { policy, introspection, ...PLAIN } = coreKeys;

function readPlain(merged: Layer, schema: Schema, context: ReadContext): Fields<typeof PLAIN> {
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
  return readFields(Object.assign({}, PLAIN, ...schema.features.map(({ keys }) => keys)), given, context);
}

function limitName(key: string, { timeLimits }: Schema): keyof Limits {
  return (key in timeLimits ? `${key}Ms` : key) as keyof Limits;
}

/** Each limit comes from the strongest layer that sets it. After an error, some may be missing. */
function readLimits(layers: readonly Layer[], schema: Schema, context: ReadContext): Limits {
  const shape = schema.limits;
  const members = new Map(
    valuesOf(layers, "limits")
      .reverse()
      .flatMap((given) => [...strictMembers(shape, given, context.diagnostics)]),
  );
  const fields = Object.entries(readFields(shape, members, context));
  const limits = Object.fromEntries(fields.map(([key, value]) => [limitName(key, schema), value])) as Limits;
  if (limits.bufferedBytes < 2 * limits.requestBytes) {
    context.diagnostics.error(
      members.get("bufferedBytes"),
      `bufferedBytes must be at least twice requestBytes, which is ${limits.requestBytes} bytes. Raise the one or lower the other.`,
    );
  }
  return limits;
}

/** The variable `name`, or the content of the file that `name` with `_FILE` points to. */
function readSecret(name: string, { env, diagnostics, substitution }: Reading): string | undefined {
  const file = env[`${name}_FILE`];
  if (!file) return env[name];
  const path = absolutePath(process.cwd(), file);
  if (!env[name]) return substitution.fileText(path, `${name}_FILE`);
  substitution.files.add(path);
  diagnostics.notice(`${name}_FILE`, `Skipped: ${name} is set too, and wins. Unset one of the two.`);
  return env[name];
}

/** All but the servers. A value with an error is missing, and the settings are then never returned. */
function readTopLevel({ schema, command = [] }: Sources, found: Layers, reading: Reading): Settings {
  const { given, env } = reading;
  const { layers, entries, file, companionFiles } = found;
  const plain = readPlain(given, schema, reading);
  const pathAt = (key: "tlsCert" | "tlsKey"): string | undefined =>
    plain[key] && absolutePath(given.get(key)?.origin.folder ?? "", plain[key]);
  const [certFile, keyFile] = [pathAt("tlsCert"), pathAt("tlsKey")];
  const issuers = given.has("issuer") ? plain.issuer : [];
  const tunnelled = Object.entries(plain).some(([key, value]) => value && usageOf(schema.file[key]).tunnels);
  const mergesServers = entries !== undefined && command.length === 0;
  const names = entries?.length ? entries.map(({ name }) => name) : [LONE_SERVER];
  const introspectionSecret = readSecret("GATEHOUSE_INTROSPECTION_SECRET", reading);
  const reshaped: readonly string[] = RESHAPED;
  const asGiven = Object.fromEntries(Object.entries(plain).filter(([key]) => !reshaped.includes(key)));

  const settings: Settings = {
    ...(asGiven as unknown as Settings),
    host: plain.host ?? "localhost",
    tunnelled,
    auth: !plain.noAuth,
    compress: plain.compress ?? (tunnelled && !plain.noCompress),
    issuers: issuers ?? [],
    introspection: readIntrospection(given.get("introspection"), issuers, introspectionSecret, reading),
    audiences: plain.audience ?? [],
    revoked: { tokens: plain.revoked?.tokens ?? [], subjects: plain.revoked?.subjects ?? [] },
    home: homeOf(env),
    secret: readSecret("GATEHOUSE_SECRET", reading),
    secretPath: env.GATEHOUSE_SECRET_FILE && absolutePath(process.cwd(), env.GATEHOUSE_SECRET_FILE),
    previousSecret: readSecret("GATEHOUSE_PREVIOUS_SECRET", reading) || undefined,
    previousSecretPath:
      env.GATEHOUSE_PREVIOUS_SECRET_FILE && absolutePath(process.cwd(), env.GATEHOUSE_PREVIOUS_SECRET_FILE),
    sentinelPassword: readSecret("GATEHOUSE_SENTINEL_PASSWORD", reading) || undefined,
    allowHosts: plain.allowHost ?? [],
    allowOrigins: plain.allowOrigin ?? [],
    drainDelayMs: plain.drainDelay ?? 0,
    tls: certFile && keyFile ? { certFile, keyFile } : undefined,
    configFile: file?.origin.file,
    project: file && projectOf(file.origin),
    configHoldsSecret: holdsSecret(file?.value),
    companionFiles,
    secretFiles: [],
    logFiles: [],
    watch: !plain.noWatch,
    mergesServers,
    servers: [],
    policy: readPolicy(given.get("policy"), issuers, names, reading),
    limits: readLimits(layers, schema, reading),
  };
  for (const feature of schema.features) Object.assign(settings, feature.derive?.(settings, reading));
  checkCrossRules(settings, given, reading.diagnostics);
  return settings;
}

/** The running settings, with those of the next ones that a reload applies. */
function reloaded(running: Settings, next: Settings, schema: Schema): Settings {
  const applied = Object.entries(next).filter(([key]) => usageOf(schema.file[key]).reload || ABOUT_FILES.includes(key));
  const fixed = Object.keys(schema.limits)
    .filter((key) => usageOf(schema.limits[key]).reload === false)
    .map((key) => [limitName(key, schema), running.limits[limitName(key, schema)]]);
  return { ...running, ...Object.fromEntries(applied), limits: { ...next.limits, ...Object.fromEntries(fixed) } };
}

/**
 * Merges flags, variables and the file, in that order of strength. Throws one SettingsError that lists every mistake.
 * On a reload, the settings that need a restart stay as they are `running`.
 */
export function loadSettings(sources: Sources, running?: Settings): Loaded {
  const diagnostics = new Diagnostics();
  const context = { diagnostics, substitution: new Substitution(sources.env, diagnostics) };
  const found = readLayers(sources, context);
  const reading = { ...context, env: sources.env, given: mergeLayers(found.layers, diagnostics) };
  const next = readTopLevel(sources, found, reading);
  const inForce = running ? reloaded(running, next, sources.schema) : next;
  const servers = readServers(sources, found, inForce, reading);
  if (!sources.serversOptional && !sources.servesNobody) checkReplicas({ ...inForce, servers }, diagnostics);
  if (diagnostics.failed) throw diagnostics.toError();
  const keys = Object.keys(next) as (keyof Settings)[];
  return {
    settings: { ...inForce, servers, secretFiles: [...context.substitution.files] },
    notices: diagnostics.notices,
    waiting: keys.filter((key) => !isDeepStrictEqual(next[key], inForce[key])),
  };
}
