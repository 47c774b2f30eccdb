import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect, promisify } from "node:util";
import { expect, test } from "vitest";
import { SetupError } from "../../../src/protocol/errors.ts";
import { loadSecrets, secretFile } from "../../../src/secrets/secret.ts";
import { RUN_SOURCE } from "../../support/processes.js";
import { temporaryFolder, times } from "../auth/setup.js";

const secret = "s3cret-".repeat(6);

test("the first use makes a secret that only its owner can read, and later uses find it", () => {
  const home = join(temporaryFolder(), "new", "home");
  expect(loadSecrets({ home }).keysFor("token")).toEqual(loadSecrets({ home }).keysFor("token"));
  expect(statSync(home).mode & 0o777).toBe(0o700);
  expect(statSync(secretFile(home)).mode & 0o777).toBe(0o600);
});

test("processes that start together agree on one secret", async () => {
  const home = join(temporaryFolder(), "home");
  const program = `import { loadSecrets } from "${new URL("../../../src/secrets/secret.ts", import.meta.url)}";
    while (Date.now() < ${Date.now() + 600});
    console.log(loadSecrets({ home: process.argv[1] }).keysFor("token")[0].toString("hex"));`;
  const runs = await times(4, () => promisify(execFile)(process.execPath, [...RUN_SOURCE, program, home]));
  const stored = loadSecrets({ home }).keysFor("token")[0].toString("hex");
  expect(runs.map(({ stdout }) => stdout.trim())).toEqual(Array(4).fill(stored));
  expect(readdirSync(home)).toEqual(["secret.json"]);
});

test.each([
  ["", /damaged/],
  ["null", /damaged/],
  [`{"version":1,"secret":${secret}}`, /damaged/],
  ['{"version":1,"secret":"short"}', /damaged/],
  [`{"version":2,"secret":"${secret}"}`, /later release/],
])("the secret file %j is refused, unquoted, and kept", (content, message) => {
  const home = temporaryFolder();
  writeFileSync(secretFile(home), content);
  expect(() => loadSecrets({ home })).toThrow(SetupError);
  expect(() => loadSecrets({ home })).toThrow(message);
  expect(() => loadSecrets({ home })).not.toThrow(/s3cret/);
  expect(readFileSync(secretFile(home), "utf8")).toBe(content);
});

test("a secret file saved with a BOM and CRLF gives the keys that its secret gives as a variable", () => {
  const home = temporaryFolder();
  writeFileSync(secretFile(home), `\uFEFF{"version":1,\r\n"secret":"${secret}"}\r\n`);
  expect(loadSecrets({ home }).keysFor("token")).toEqual(loadSecrets({ secret, home }).keysFor("token"));
});

test("a given secret writes nothing, and does not show when logged", () => {
  const home = join(temporaryFolder(), "home");
  const secrets = loadSecrets({ secret, home });
  expect(existsSync(home)).toBe(false);
  expect(JSON.stringify(secrets) + inspect(secrets, { showHidden: true })).not.toContain("s3cret");
});

test("a short secret and a home that cannot be made are refused with a remedy", () => {
  const file = join(temporaryFolder(), "file");
  writeFileSync(file, "");
  expect(() => loadSecrets({ secret: "short", home: file })).toThrow(/GATEHOUSE_SECRET must hold 32 bytes/);
  expect(() => loadSecrets({ secret, previousSecret: "short", home: file })).toThrow(/GATEHOUSE_PREVIOUS_SECRET/);
  expect(() => loadSecrets({ home: join(file, "home") })).toThrow(/Set GATEHOUSE_SECRET/);
});
