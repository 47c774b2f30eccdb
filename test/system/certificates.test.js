import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, test } from "vitest";
import { fixture, get, runGatehouse, startGateway, tempDir } from "../support/index.js";
import { run } from "./programs.js";

const DAY_MS = 24 * 3_600_000;
const KEYS = { ec: ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], rsa: ["rsa:2048"] };
const AUTHORITY = `[ca]
default_ca = self
[self]
database = issued
serial = serial
new_certs_dir = .
default_md = sha256
policy = names
[names]
commonName = supplied
`;

/** A certificate that lasts 100 days, of which `daysLeft` are left. */
async function issue(name, { daysLeft = 99, type = "ec" } = {}) {
  const cwd = tempDir();
  const endsAt = Math.floor((Date.now() + daysLeft * DAY_MS) / 1000) * 1000;
  const spelt = (time) => `${new Date(time).toISOString().slice(0, 19).replace(/\D/g, "")}Z`;
  writeFileSync(join(cwd, "issued"), "");
  writeFileSync(join(cwd, "self.cnf"), AUTHORITY);
  const request = ["req", "-new", "-nodes", "-subj", `/CN=${name}`, "-keyout", "key.pem", "-out", "csr.pem"];
  await run("openssl", [...request, "-newkey", ...KEYS[type]], { cwd });
  const sign = ["ca", "-config", "self.cnf", "-batch", "-selfsign", "-rand_serial", "-keyfile", "key.pem"];
  const dates = ["-startdate", spelt(endsAt - 100 * DAY_MS), "-enddate", spelt(endsAt)];
  await run("openssl", [...sign, ...dates, "-in", "csr.pem", "-out", "cert.pem"], { cwd });
  return { cert: join(cwd, "cert.pem"), key: join(cwd, "key.pem"), endsAt };
}

function serve({ cert, key }, server = fixture()) {
  return startGateway({ server, flags: ["--tls-cert", cert, "--tls-key", key, "--admin-port", "0"] });
}

async function nameShown({ port }) {
  const socket = connect({ host: "127.0.0.1", port, rejectUnauthorized: false });
  await once(socket, "secureConnect");
  const { subject } = socket.getPeerCertificate();
  socket.destroy();
  return subject.CN;
}

const verdictOf = async ({ home }) => JSON.parse((await runGatehouse(["status", "--json"], { home })).stdout).verdict;

test("a renewal is served at once, a broken pair changes nothing, and no call is dropped", async () => {
  const [served, renewed, server] = [await issue("first"), await issue("second", { type: "rsa" }), fixture()];
  const gateway = await serve(served, server);
  const held = (await gateway.client("modern", { transport: { rejectUnauthorized: false } })).call("hold");
  await server.reached("hold");

  copyFileSync(renewed.cert, served.cert);
  expect(await nameShown(gateway)).toBe("first");
  expect(await verdictOf(gateway)).toMatchObject({ level: "warning", text: expect.stringContaining("earlier one") });
  rmSync(served.key);
  expect(await nameShown(gateway)).toBe("first");
  copyFileSync(renewed.key, served.key);
  expect(await nameShown(gateway)).toBe("second");
  expect((await verdictOf(gateway)).level).toBe("ok");
  writeFileSync(served.cert, readFileSync(served.cert).subarray(0, -100));
  expect(await nameShown(gateway)).toBe("second");

  server.open("hold");
  expect((await held).result).toBeDefined();
});

test.each([
  [11, "ok"],
  [9, "warning"],
  [-1, "failing"],
])("with %i of its 100 days left, the verdict is %s, and the metric has its end", async (daysLeft, level) => {
  const certificate = await issue("gateway", { daysLeft });
  const gateway = await serve(certificate);
  await (await gateway.client("modern", { transport: { rejectUnauthorized: false } })).call("pid");

  expect((await verdictOf(gateway)).level).toBe(level);
  const { text } = await get(`${gateway.adminOrigin}/metrics`);
  expect(text).toContain(`\ngatehouse_tls_expiry_seconds ${certificate.endsAt / 1000}\n`);
});
