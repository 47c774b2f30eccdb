import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "./cleanup.js";
import { officialClient } from "./official-clients.js";
import { freePort, projectPath, runProcess, startProcess } from "./processes.js";
import { legacyClient, modernClient } from "./raw-clients.js";

export const ERAS = ["modern", "legacy"];

const MAIN = projectPath("dist/cli/main.js");

export const newSecret = () => randomBytes(32).toString("hex");

/** Saves an object as JSON, or text as it is. The rename keeps a watcher from reading half a file. */
export function writeConfig(config, path = join(tempDir(), "gatehouse.json")) {
  const isText = typeof config === "string" || Buffer.isBuffer(config);
  writeFileSync(`${path}.new`, isText ? config : JSON.stringify(config, null, 2));
  renameSync(`${path}.new`, path);
  return path;
}

/** The arguments that serve one server: its variables, `--` and its command. */
export function serverArgs({ command, args = [], env = {} }) {
  return [...Object.entries(env).flatMap(([name, value]) => ["--env", `${name}=${value}`]), "--", command, ...args];
}

const envFor = ({ home, secret, env }) => ({ GATEHOUSE_HOME: home, GATEHOUSE_SECRET: secret ?? undefined, ...env });

/** Runs `gatehouse ARGS` to its end, in a home of its own unless one is given. */
export function runGatehouse(args, { home = tempDir(), secret, env, ...options } = {}) {
  return runProcess(process.execPath, [MAIN, ...args], { ...options, env: envFor({ home, secret, env }) });
}

/** Makes a token of the embedded issuer, without the cost of a process. */
export async function makeToken({ secret, home, audience, subject = "alice", scopes = [], ttlMs = 3_600_000 }) {
  if (!secret) return (await import("./ledger.js")).recordedToken({ home, audience, subject, scopes, ttlMs });
  const { loadSecrets } = await import("../../src/secrets/secret.ts");
  const { mintToken } = await import("../../src/auth/issuers/embedded-issuer.ts");
  return mintToken(loadSecrets({ secret, home }), { subject, scopes, ttlMs, audience });
}

const routeOf = (server) => (server === undefined ? "/mcp" : `/servers/${encodeURIComponent(server)}/mcp`);

class Gateway {
  #options;

  constructor(options, running, { port, adminPort }) {
    const { flags, publicUrl, home, secret, configFile } = options;
    const { pid, log, exited, signal, stop } = running;
    this.#options = options;
    Object.assign(this, { process: running, pid, log, exited, signal, stop, port, home, secret, configFile });
    this.origin = `${flags.includes("--tls-cert") ? "https" : "http"}://127.0.0.1:${port}`;
    this.url = this.urlOf();
    this.publicUrl = publicUrl ?? this.origin;
    this.adminOrigin = adminPort ? `http://127.0.0.1:${adminPort}` : undefined;
  }

  /** The endpoint of one server of a palette. */
  urlOf(server) {
    return this.origin + routeOf(server);
  }

  /** Takes `subject`, `scopes`, `ttlMs`, and `audience` or the `server` whose route the token is for. */
  token({ server, ...claims } = {}) {
    return makeToken({ secret: this.secret, home: this.home, audience: this.publicUrl + routeOf(server), ...claims });
  }

  async #aim({ subject, scopes, ttlMs, audience, server, url = this.urlOf(server), ...options } = {}) {
    const claims = { subject, scopes, ttlMs, server, ...(audience && { audience }) };
    return [url, { ...options, token: "token" in options ? options.token : await this.token(claims) }];
  }

  /** A raw client with a token, initialized if it is legacy. Takes the options of `token()` and of the client. */
  async client(era = "modern", options = {}) {
    const aim = await this.#aim(options);
    return era === "modern" ? modernClient(...aim) : legacyClient(...aim).initialize();
  }

  /** The era's official client, connected. */
  async official(era = "modern", options = {}) {
    return officialClient(era, ...(await this.#aim(options)));
  }

  writeConfig(config) {
    writeConfig(config, this.configFile);
  }

  /** Stops this process if it still runs, and resolves with a new gateway on the same port, home and secret. */
  async restart(changes) {
    await this.stop();
    return startGateway({ ...this.#options, port: this.port, ...changes });
  }
}

/** Most tests are about one unconfined pool that all callers share, with two workers of a lone modern fixture. */
function assumedFlags({ defaults, flags, env = {}, configFile, server }) {
  const file = configFile && existsSync(configFile) ? readFileSync(configFile, "utf8") : "";
  const inFile = (key) => new RegExp(`^ {0,2}"?${key}"? *[:=]`, "m").test(file);
  const names = (key) => flags.includes(`--${key}`) || `GATEHOUSE_${key.toUpperCase()}` in env || inFile(key);
  if (defaults) return [];
  const sandbox = names("sandbox") ? [] : ["--sandbox", "off"];
  if (names("isolation")) return sandbox;
  const modern = server?.args?.some((word) => /^--dialect=(modern|dual)$/.test(word));
  return [...sandbox, "--isolation", "shared", ...(modern && !names("workers") ? ["--workers", "2"] : [])];
}

/**
 * Starts the built gateway and resolves once it listens. Give it a `server` or a `config` (an object or text).
 * `secret: null` leaves GATEHOUSE_SECRET unset, and `defaults: true` leaves out `--isolation shared` and `--sandbox off`.
 */
export async function startGateway({ config, ...given }) {
  const options = { flags: [], port: 0, secret: newSecret(), ...given, home: given.home ?? tempDir() };
  if (config !== undefined) options.configFile = writeConfig(config);
  const { flags, port, publicUrl, configFile, server, cwd, nodeFlags = [] } = options;
  const args = [
    ...["--port", String(port), ...assumedFlags(options), ...flags],
    ...(publicUrl ? ["--public-url", publicUrl] : []),
    ...(configFile ? ["--config", configFile] : []),
    ...(server ? serverArgs(server) : []),
  ];
  const running = startProcess(process.execPath, [...nodeFlags, MAIN, ...args], { cwd, env: envFor(options) });
  return new Gateway(options, running, await running.log.waitFor({ msg: "listening" }));
}

/** Starts gateways that share only a secret and a public URL (by default the first one's), and can reach each other. */
export async function startReplicas(count, { flags = [], ...options }) {
  const ports = await Promise.all(Array.from({ length: count }, freePort));
  const originOf = (port) => `http://127.0.0.1:${port}`;
  const shared = { secret: newSecret(), publicUrl: originOf(ports[0]), ...options };
  return Promise.all(
    ports.map((port) => startGateway({ ...shared, port, flags: [...flags, "--advertise-url", originOf(port)] })),
  );
}
