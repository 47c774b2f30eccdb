// Users keep these across upgrades. Add a fixture for a new version; never remake an old one.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Sealer } from "../../../src/secrets/seal.ts";
import { Secrets } from "../../../src/secrets/secret.ts";
import { authenticatorForTest } from "../../unit/auth/setup.js";

const fixture = (name) => new URL(`../../fixtures/formats/${name}`, import.meta.url);
const read = (name) => JSON.parse(readFileSync(fixture(name), "utf8"));

/** As if the operator had moved the secret out of the home, so that its tokens need no record. */
function storedSecrets() {
  return new Secrets(read("secret-v1.json").secret);
}

test("a version 1 token is verified", async () => {
  const { token, audience, subject, scopes } = read("token-v1.json");
  const { grant } = authenticatorForTest({ secrets: storedSecrets() });
  const { caller } = await grant(token, { url: audience, audiences: [] });
  expect(caller).toMatchObject({ issuer: "urn:gatehouse:embedded", subject, scopes });
});

test.each(Object.entries(read("seal-v1.json").seals))("a version 1 seal for %s opens", (purpose, seal) => {
  const { value, binding } = read("seal-v1.json");
  expect(new Sealer(storedSecrets(), purpose).open(seal, binding)).toEqual(value);
});

test("a version 2 token is read-only", async () => {
  const { token, audience, subject } = read("token-v2.json");
  const { grant } = authenticatorForTest({ secrets: storedSecrets() });
  expect((await grant(token, { url: audience, audiences: [] })).caller).toMatchObject({ subject, readOnly: true });
});

test("a version 3 token is limited to its servers", async () => {
  const { token, audience, subject, only } = read("token-v3.json");
  const { grant } = authenticatorForTest({ secrets: storedSecrets() });
  expect((await grant(token, { url: audience, audiences: [] })).caller).toMatchObject({ subject, only });
});
