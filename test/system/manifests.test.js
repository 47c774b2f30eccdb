import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { newSecret, projectPath, writeConfig } from "../support/index.js";
import { loadSettings } from "../support/settings.js";
import { startApiServer } from "./kubernetes.js";
import { run, startRedis } from "./programs.js";

/** Three waits of 2 s: for a worker to read the end of its input, and after each signal. */
const WORKERS_END_MS = 6000;
const ISSUER = "https://id.example.com";

/** What the gateway makes of a container's variables. Nothing is started, so no address in them is used. */
function settingsOf(variables, configText) {
  const env = {
    GATEHOUSE_HOST: "0.0.0.0",
    GATEHOUSE_PORT: "8080",
    ...variables,
    GATEHOUSE_CONFIG: writeConfig(configText),
  };
  const { settings, notices } = loadSettings({ flags: {}, command: ["node", "server.mjs"], env });
  expect(notices).toEqual([]);
  expect(settings.servers).toMatchObject([{ isolation: "shared", workers: 2 }]);
  expect(settings.policy.length).toBeGreaterThan(0);
  expect(settings.issuers).toMatchObject([{ url: ISSUER }]);
  expect(settings.adminHost).toBe("0.0.0.0");
  return { ...settings, stopMs: settings.drainDelayMs + settings.limits.drainTimeoutMs + WORKERS_END_MS };
}

/** Runs a deployment's Valkey command on loopback, and reaches it with the password that a replica is given. */
async function expectLastingAndLocked([program, ...args], redisUrl) {
  const valkey = await startRedis({ program, args });
  const cli = async (...words) => (await run("redis-cli", ["-h", "127.0.0.1", "-p", valkey.port, ...words])).stdout;
  const signedIn = (...words) => cli("--no-auth-warning", "-a", new URL(redisUrl).password, ...words);
  expect(await cli("get", "kept")).toContain("NOAUTH");
  expect(await signedIn("config", "get", "maxmemory-policy")).toContain("noeviction");
  await signedIn("set", "kept", "through a kill");
  await valkey.stop("SIGKILL");
  await valkey.start();
  expect(await signedIn("get", "kept")).toContain("through a kill");
}

describe("the Compose file", () => {
  const render = (env) =>
    run("docker-compose", ["-f", projectPath("deploy/compose.yaml"), "config", "--format", "json"], { env });

  test("has the three replicas that nginx names, each with sound settings and time to drain", async () => {
    const { services, configs } = JSON.parse(
      (await render({ GATEHOUSE_SECRET: newSecret(), VALKEY_PASSWORD: newSecret(), GATEHOUSE_ISSUER: ISSUER })).stdout,
    );
    const upstreams = new Set(readFileSync(services.nginx.volumes[0].source, "utf8").match(/(?<=server )\S+:\d+/g));
    const replicas = Object.entries(services).filter(([, { build }]) => build);
    expect(replicas.map(([name]) => `${name}:8080`)).toEqual([...upstreams]);
    expect(replicas).toHaveLength(3);

    for (const [
      name,
      {
        environment,
        build,
        stop_grace_period,
        volumes,
        ports,
        configs: [mounted],
      },
    ] of replicas) {
      expect(mounted.target).toBe(environment.GATEHOUSE_CONFIG);
      const settings = settingsOf(environment, readFileSync(configs[mounted.source].file));
      expect(ports).toMatchObject([{ host_ip: "127.0.0.1", target: settings.adminPort }]);
      expect(volumes).toMatchObject([{ source: expect.any(String), target: dirname(settings.auditFile) }]);
      expect(settings.advertiseUrl).toBe(`http://${name}:${settings.port}`);
      expect(settings.publicUrl).toBe(`http://127.0.0.1:${services.nginx.ports[0].published}`);
      expect(volumes.map(({ target }) => target)).toEqual([dirname(settings.home)]);
      expect(services).toHaveProperty(new URL(settings.redisUrl).hostname);
      expect(Number.parseInt(stop_grace_period, 10) * 1000).toBeGreaterThan(settings.stopMs);
      expect(readFileSync(`${build.context}/${build.dockerfile}`, "utf8")).toContain(` AS ${build.target}\n`);
    }
    expect(services.valkey.volumes).toMatchObject([{ type: "volume", target: "/data" }]);
    await expectLastingAndLocked(services.valkey.command, replicas[0][1].environment.GATEHOUSE_REDIS_URL);
  });

  test("is refused without a secret or a password", async () => {
    await expect(render({ VALKEY_PASSWORD: "a" })).rejects.toThrow(/GATEHOUSE_SECRET.*openssl rand/);
    await expect(render({ GATEHOUSE_SECRET: "a" })).rejects.toThrow(/VALKEY_PASSWORD.*openssl rand/);
  });
});

describe("the Kubernetes manifests", () => {
  let apply;
  let built;
  let applied;
  beforeAll(async () => {
    built = (await run("kustomize", ["build", projectPath("deploy/kubernetes")])).stdout;
    const kubectl = await startApiServer();
    await kubectl(["create", "namespace", "strict"]);
    await kubectl(["label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted"]);
    const args = ["apply", "--namespace=strict", "--dry-run=server", "--validate=strict", "--output=json", "-f", "-"];
    apply = (manifests) => kubectl(args, manifests);
    applied = await apply(built);
  }, 180_000);

  const find = (kind, name = "gatehouse") =>
    JSON.parse(applied.stdout).items.find((item) => item.kind === kind && item.metadata.name === name);

  const expand = (text, env) => text.replace(/\$\((\w+)\)/g, (unknown, name) => env[name] ?? unknown);
  const secrets = {};

  function variablesOf(container) {
    const env = container.envFrom ? { ...find("ConfigMap", container.envFrom[0].configMapRef.name).data } : {};
    for (const { name, value, valueFrom } of container.env) {
      const secret = JSON.stringify(valueFrom?.secretKeyRef);
      if (secret) secrets[secret] ??= newSecret();
      env[name] = value
        ? expand(value, env)
        : (secrets[secret] ?? { "status.podIP": "127.0.0.9" }[valueFrom.fieldRef.fieldPath]);
    }
    return env;
  }

  test("give Valkey a disk and the password that the replicas have", async () => {
    const { containers, volumes } = find("Deployment", "gatehouse-valkey").spec.template.spec;
    const [valkey] = containers;
    expect(valkey.volumeMounts).toEqual([{ name: volumes[0].name, mountPath: valkey.workingDir }]);
    expect(find("PersistentVolumeClaim", volumes[0].persistentVolumeClaim.claimName)).toBeDefined();
    const { GATEHOUSE_REDIS_URL } = variablesOf(find("Deployment").spec.template.spec.containers[0]);
    await expectLastingAndLocked(
      valkey.args.map((arg) => expand(arg, variablesOf(valkey))),
      GATEHOUSE_REDIS_URL,
    );
  });

  test("pass an API server and the restricted pod standard, where a mistake would not", async () => {
    expect(applied.stderr).toBe("");
    await expect(apply(built.replace("readinessProbe", "readynessProbe"))).rejects.toThrow(/unknown field/);
    expect((await apply(built.replace("runAsNonRoot: true", "runAsNonRoot: false"))).stderr).toContain("PodSecurity");
  });

  test("point the service, the budget and the autoscaler at the gateway's pods", () => {
    const { labels } = find("Deployment").spec.template.metadata;
    expect(find("Service").spec.selector).toEqual(labels);
    expect(find("PodDisruptionBudget").spec.selector.matchLabels).toEqual(labels);
    expect(find("NetworkPolicy", "gatehouse-valkey").spec.ingress[0].from[0].podSelector.matchLabels).toEqual(labels);
    expect(find("HorizontalPodAutoscaler").spec.scaleTargetRef).toMatchObject({
      kind: "Deployment",
      name: "gatehouse",
    });
  });

  test("give a pod sound settings, its own address, probes and time to drain", () => {
    const pod = find("Deployment").spec.template.spec;
    const [container] = pod.containers;
    const variables = variablesOf(container);
    const { name } = container.volumeMounts.find(({ mountPath }) => mountPath === dirname(variables.GATEHOUSE_CONFIG));
    const files = find("ConfigMap", pod.volumes.find((volume) => volume.name === name).configMap.name).data;
    const settings = settingsOf(variables, files[basename(variables.GATEHOUSE_CONFIG)]);
    expect(container.ports).toContainEqual(
      expect.objectContaining({ name: "metrics", containerPort: settings.adminPort }),
    );
    expect(settings.auditFile).toBe("/dev/stdout");
    expect(container.volumeMounts.map(({ mountPath }) => mountPath)).toContain(dirname(settings.home));
    expect(settings.advertiseUrl).toBe(`http://127.0.0.9:${container.ports[0].containerPort}`);
    expect(find("Service", new URL(settings.redisUrl).hostname).spec.ports[0].port).toBe(6379);
    expect(pod.terminationGracePeriodSeconds * 1000).toBeGreaterThan(settings.stopMs);
    expect(pod.enableServiceLinks).toBe(false);
    expect([container.livenessProbe.httpGet.path, container.readinessProbe.httpGet.path]).toEqual([
      "/healthz",
      "/readyz",
    ]);
  });
});
