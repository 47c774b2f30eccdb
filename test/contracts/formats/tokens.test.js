// Users keep these across upgrades. Add a fixture for a new version; never remake an old one.
import { copyFileSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readRevocations, revocationFile } from "../../../src/auth/tokens/revocation-file.ts";
import { Sealer } from "../../../src/secrets/seal.ts";
import { loadSecrets, secretFile } from "../../../src/secrets/secret.ts";
import { authenticatorForTest, temporaryFolder } from "../../core/auth/setup.js";

const fixture = (name) => new URL(`../../fixtures/formats/${name}`, import.meta.url);
const read = (name) => JSON.parse(readFileSync(fixture(name), "utf8"));

function storedSecrets() {
  const home = temporaryFolder();
  copyFileSync(fixture("secret-v1.json"), secretFile(home));
  return loadSecrets({ home });
}

test("a version 1 secret file verifies a version 1 token", async () => {
  const { token, audience, subject, scopes } = read("token-v1.json");
  const { grant } = authenticatorForTest({ secrets: storedSecrets() });
  const { caller } = await grant(token, { url: audience, audiences: [] });
  expect(caller).toMatchObject({ issuer: "urn:gatehouse:embedded", subject, scopes });
});

test.each(Object.entries(read("seal-v1.json").seals))("a version 1 seal for %s opens", (purpose, seal) => {
  const { value, binding } = read("seal-v1.json");
  expect(new Sealer(storedSecrets(), purpose).open(seal, binding)).toEqual(value);
});

test("a version 1 revocation file is read", () => {
  const file = revocationFile(temporaryFolder());
  copyFileSync(fixture("revoked-v1.jsonl"), file);
  expect(readRevocations(file)).toEqual({
    ids: new Set(["lost-laptop"]),
    subjects: new Map([["eve", Date.UTC(2026, 11, 1, 9, 30)]]),
  });
});

test("a version 2 token is read-only", async () => {
  const { token, audience, subject } = read("token-v2.json");
  const { grant } = authenticatorForTest({ secrets: storedSecrets() });
  expect((await grant(token, { url: audience, audiences: [] })).caller).toMatchObject({ subject, readOnly: true });
});
