import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { say } from "../../test/fixtures/conformance/content.mjs";
import { form } from "../../test/fixtures/conformance/questions.mjs";
import { onCleanUp, tempDir } from "../../test/support/cleanup.js";
import { startCollector } from "../../test/support/collector.js";
import { ERAS, newSecret, startGateway } from "../../test/support/gateway.js";
import { get } from "../../test/support/http.js";
import { startIssuer } from "../../test/support/issuer.js";
import { freePort, startProcess } from "../../test/support/processes.js";
import { startRemote } from "../../test/support/remote.js";
import { DIALECTS, fixture } from "../../test/support/servers.js";
import { standInEngine } from "../../test/support/tunnel.js";
import { KINDS } from "./marks.mjs";

const PUBLIC_URL = "https://gateway.example";
const OTHER_AUDIENCE = "https://other.example/mcp";
const HOUR_MS = 3_600_000;
/** A remote server of each era, with each kind of credential. */
export const REMOTES = ERAS.flatMap((era) => ["headers", "file", "exchange"].map((kind) => `${era}-${kind}`));
const REMOTE_TOOLS = {
  echo: { run: () => say("ran") },
  ask: {
    run: async (_, call) => (await call.ask({ question: form("Sure?", { answer: { type: "string" } }) })) && say("ran"),
  },
};

/** Passes connections on to `tap.port` on loopback, and keeps all that crosses. */
async function startTap() {
  const tap = { port: 0, streams: [] };
  const server = createServer((near) => {
    const far = connect(tap.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      const chunks = [];
      tap.streams.push(chunks);
      from.on("data", (chunk) => chunks.push(chunk)).on("error", () => to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close());
  return Object.assign(tap, { url: `http://127.0.0.1:${server.address().port}` });
}

/** Gives a tap in front of a Redis that has just started. */
async function startRedis() {
  const tap = Object.assign(await startTap(), { port: await freePort() });
  const args = ["--bind", "127.0.0.1", "--port", String(tap.port), "--save", ""];
  const { child, exited } = startProcess("redis-server", args, { cwd: tempDir() });
  await new Promise((resolve, reject) => {
    child.stdout.on("data", (text) => text.includes("Ready to accept") && resolve());
    exited.then(() => reject(new Error("redis-server did not start. Install it, or pass --node-only.")));
  });
  return tap;
}

const textOfTap = ({ streams }) => streams.map((chunks) => Buffer.concat(chunks).toString("latin1")).join("\n");

/**
 * Four gateways, with every option on that makes them say more: `palette` and its `twin` are replicas that trust an
 * issuer, `single` serves one command with the embedded issuer and search disclosure, and `tunnelled` has the login
 * and a stand-in for cloudflared. The replicas have remote servers too. All export traces, and all but the last use
 * Redis if there is one.
 */
export class Stage {
  #servers = [];
  #remotes = new Map();
  #auditFile = join(tempDir(), "audit.jsonl");

  static async start(marks, { nodeFlags, withRedis }) {
    const stage = Object.assign(new Stage(), { marks, issuer: await startIssuer(), tap: await startTap() });
    onCleanUp(() => stage.issuer.stop());
    stage.redis = withRedis ? await startRedis() : undefined;
    stage.collector = await startCollector();
    stage.engine = await standInEngine("cloudflared");
    await stage.#startGateways(nodeFlags);
    return stage;
  }

  get gateways() {
    return [this.palette, this.twin, this.single, this.tunnelled];
  }

  /** One marked token of each kind, for a route. `form` is "JWT", "opaque" or "embedded". */
  async tokens(form, route) {
    const tokens = {};
    for (const kind of KINDS) {
      const aud = kind === "other audience" ? OTHER_AUDIENCE : PUBLIC_URL + route;
      const ttlMs = kind === "expired" ? -HOUR_MS : HOUR_MS;
      const claims = { aud, exp: Math.floor((Date.now() + ttlMs) / 1000) };
      const makers = {
        JWT: () => this.issuer.token(claims),
        opaque: () => this.issuer.opaqueToken(claims),
        embedded: () => this.single.token({ audience: aud, ttlMs }),
      };
      tokens[kind] = this.marks.add(kind, await makers[form]());
    }
    return tokens;
  }

  /** Whether the last call to a remote server brought the credential that `token`'s holder should have there. */
  hadCredential(name, token) {
    const { remote, key } = this.#remotes.get(name);
    const issued = this.issuer.exchanges.filter((form) => form.subject_token === token).map((form) => form.issued);
    const { headers } = remote.requests.all({ method: "POST" }).at(-1) ?? {};
    return (key ? [key] : issued).some((secret) => headers?.authorization === `Bearer ${secret}`);
  }

  /** Gives the text of each place. Logs are whole only once the gateways have stopped. */
  async stopAndCollect() {
    const metrics = await Promise.all(this.gateways.map(({ adminOrigin }) => get(`${adminOrigin}/metrics`)));
    await Promise.all(this.gateways.map((gateway) => gateway.stop()));
    const starts = this.#servers.flatMap((server) => server.starts());
    const join = (items, textOf) => items.map(textOf).join("\n");
    for (const { issued } of this.issuer.exchanges) this.marks.add("servers' keys", issued);
    // What a server is meant to get is taken out, so that another server's key would still be found.
    const atRemotes = [...this.#remotes.values()].map(({ remote, key }) => {
      const own = key ? [key] : this.issuer.exchanges.map(({ issued }) => issued);
      return own.reduce((text, secret) => text.replaceAll(secret, ""), JSON.stringify(remote.requests.all()));
    });
    return {
      "remote servers, their own keys aside": atRemotes.join("\n"),
      "workers' input": join(
        this.#servers.flatMap((server) => server.received()),
        ({ line }) => line,
      ),
      "workers' arguments": join(starts, ({ argv }) => argv.join(" ")),
      "workers' environment": join(starts, ({ env }) => JSON.stringify(env)),
      "gateways' logs": join(this.gateways, ({ process }) => process.stdout + process.stderr),
      "audit log": readFileSync(this.#auditFile, "utf8"),
      metrics: join(metrics, ({ text }) => text),
      "hop between replicas": textOfTap(this.tap),
      ...(this.redis && { "traffic to Redis": textOfTap(this.redis) }),
      "exported traces": join(
        this.collector.posts.all({}),
        ({ headers, body }) => JSON.stringify(headers) + body.toString("latin1"),
      ),
      "the login's ledger file": readFileSync(`${this.tunnelled.home}/ledger/journal`, "utf8"),
      "tunnel engine's arguments and environment": JSON.stringify(this.engine.runs.all({})),
      // An opaque token has to go to the introspection endpoint, and a good one to the exchange. No other may.
      "issuer, introspection and exchange aside": join(this.issuer.requests, ({ path, body }) => {
        if (path === "/token" && this.marks.countIn(body).good === 1) return path;
        return path === "/introspect" && !body.includes(".") ? path : path + body;
      }),
    };
  }

  async #remoteEntry(name) {
    const [era, kind] = name.split("-");
    const remote = await startRemote(era, { tools: REMOTE_TOOLS });
    const key = kind === "exchange" ? undefined : this.marks.add("servers' keys", newSecret());
    this.#remotes.set(name, { remote, key });
    if (!key) return { url: remote.url, tokenExchange: this.issuer.tokenExchange };
    if (kind === "headers") return { url: remote.url, headers: { Authorization: `Bearer ${key}` } };
    const folder = tempDir();
    writeFileSync(join(folder, "ann"), key);
    return { url: remote.url, headers: { Authorization: `Bearer \${file:${folder}/\${caller.subject}}` } };
  }

  #server(dialect) {
    this.#servers.push(fixture(dialect));
    return this.#servers.at(-1);
  }

  async #startGateways(nodeFlags) {
    const { clientSecret, ...introspection } = this.issuer.introspection;
    const traced = { OTEL_EXPORTER_OTLP_ENDPOINT: this.collector.url };
    const env = { ...traced, GATEHOUSE_REDIS_URL: this.redis?.url.replace("http:", "redis:") };
    const common = { nodeFlags, env, publicUrl: PUBLIC_URL, secret: this.marks.add("secrets", newSecret()) };
    const flags = ["--log-level", "debug", "--audit-file", this.#auditFile, "--admin-port", "0"];
    flags.push("--forward-caller", "--workers", "1", "--limit", "requestsPerMinute=100000");
    // These workers start on a request, with something of its token in their environment.
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the gateway fills it in.
    const personal = { isolation: "principal", env: { WHO: "${caller.subject}" } };
    const mcpServers = Object.fromEntries(DIALECTS.map((name) => [name, { ...this.#server(name), ...personal }]));
    for (const name of REMOTES) mcpServers[name] = await this.#remoteEntry(name);
    const replica = {
      ...common,
      config: { issuer: this.issuer.url, introspection, mcpServers, remoteServers: true },
      env: { ...env, GATEHOUSE_INTROSPECTION_SECRET: this.marks.add("secrets", clientSecret) },
      flags: [...flags, "--advertise-url", this.tap.url],
    };
    [this.palette, this.twin, this.single, this.tunnelled] = await Promise.all([
      startGateway(replica),
      startGateway(replica),
      startGateway({
        ...common,
        server: this.#server("modern"),
        flags: [...flags, "--disclosure", "search", "--login"],
      }),
      startGateway({
        ...common,
        publicUrl: undefined,
        server: this.#server("modern"),
        env: { ...traced, ...this.engine.env },
        flags: [...flags, "--tunnel", "cloudflare", "--sandbox", "off"],
      }),
    ]);
    await this.tunnelled.log.waitFor({ msg: "the tunnel is up" });
    this.tap.port = this.palette.port;
  }
}
