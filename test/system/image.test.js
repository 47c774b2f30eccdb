// The Dockerfile, built and run by buildah. Its base is Debian with Node 24, from .ci/install-tools. It needs root.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freePort, get, newSecret, projectPath, runProcess, startProcess, tempDir } from "../support/index.js";
import { copyFiles, expectToAdd, projectFiles } from "./checkout.js";
import { run } from "./programs.js";

let folder;
let storage;
let container;
let image;

const buildah = async (...args) => (await run("buildah", [...storage, ...args])).stdout.trim();

async function makeBase() {
  const base = await buildah("from", "scratch");
  await buildah("add", base, projectPath(".cache/debian.tar"), "/");
  await buildah("add", base, projectPath(".cache/node-24/"), "/usr/local");
  const registry = (await run("npm", ["config", "get", "registry"])).stdout.trim();
  const env = [
    "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    `npm_config_registry=${registry}`,
    "npm_config_prefer_offline=true",
  ];
  if (process.env.NODE_EXTRA_CA_CERTS) {
    await buildah("add", "--chmod", "644", base, process.env.NODE_EXTRA_CA_CERTS, "/etc/extra-ca.pem");
    env.push("NODE_EXTRA_CA_CERTS=/etc/extra-ca.pem");
  }
  await buildah("config", ...env.flatMap((pair) => ["--env", pair]), base);
  await buildah("commit", "--rm", "--disable-compression", base, "localhost/base");
}

beforeAll(async () => {
  folder = tempDir();
  const context = tempDir();
  storage = ["--storage-driver", "vfs", "--root", join(folder, "root"), "--runroot", join(folder, "run")];
  copyFiles(await projectFiles(), context);
  await makeBase();
  const downloads = join((await run("npm", ["config", "get", "cache"])).stdout.trim(), "_cacache");
  const flags = [
    "--isolation",
    "chroot",
    "--format",
    "docker",
    "--pull-never",
    "--volume",
    `${downloads}:/root/.npm/_cacache`,
  ];
  await buildah(
    "bud",
    ...flags,
    "--build-arg",
    "BASE=localhost/base",
    "--target",
    "example",
    "--tag",
    "example",
    context,
  );
  container = await buildah("from", "--pull-never", "example");
  image = JSON.parse(await buildah("inspect", container)).Docker.config;
}, 600_000);

// Several copies of Debian take longer to remove than the usual clean-up may.
afterAll(() => run("rm", ["-rf", "--one-file-system", folder]), 300_000);

/** buildah leaves out the entry point and the health check, so the tests name them. */
function inImage(command, env = {}) {
  const variables = Object.entries(env).flatMap(([name, value]) => ["--env", `${name}=${value}`]);
  return ["buildah", [...storage, "run", "--isolation", "chroot", ...variables, container, "--", ...command]];
}

test("the image holds the bundle and its licence notices, and no source or tools", async () => {
  const { stdout } = await run(...inImage(["ls", "/app", "/app/dist"]));
  expect(stdout).toContain("THIRD-PARTY-NOTICES.txt");
  expect(stdout).not.toMatch(/^(src|node_modules)$/m);
  expect(Object.keys(image.ExposedPorts)).toEqual(["8080/tcp"]);
  expect(image.Env).toContain("GATEHOUSE_PORT=8080");
});

test("the example image serves a call as an ordinary user, passes its health check, and stops on SIGTERM", async () => {
  const port = await freePort();
  const env = { GATEHOUSE_HOST: "127.0.0.1", GATEHOUSE_PORT: port, GATEHOUSE_SECRET: newSecret() };
  const exec = (...command) => runProcess(...inImage(command, env));
  const checkHealth = async () => (await exec(...image.Healthcheck.Test.slice(1))).code;
  expect(await checkHealth()).toBe(1);

  const running = startProcess(...inImage([...image.Entrypoint, ...image.Cmd], env));
  const { pid } = await running.log.waitFor({ msg: "listening" });
  await expectToAdd(running, (await exec("gatehouse", "token", "--subject", "ann")).stdout.trim());
  expect(await checkHealth()).toBe(0);
  expect((await get(`http://127.0.0.1:${port}/openapi.json`)).status).toBe(200);
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  expect(status).toMatch(/^Uid:\s+1000/m);
  // An engine signals the image's init, which is the gateway's parent.
  process.kill(Number(/^PPid:\s+(\d+)/m.exec(status)[1]));
  expect((await running.exited).code).toBe(0);
});
