import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Grants } from "../../../src/auth/grants.ts";
import { mintToken } from "../../../src/auth/issuers/embedded-issuer.ts";
import { ExternalIssuers } from "../../../src/auth/issuers/external-issuers.ts";
import { Authenticator } from "../../../src/auth/tokens/authenticator.ts";
import { Secrets } from "../../../src/secrets/secret.ts";
import { FileJournal } from "../../../src/storage/ledger/file-journal.ts";
import { Ledger } from "../../../src/storage/ledger/ledger.ts";
import { startIssuer } from "../../support/issuer.js";

export const aud = "https://gateway.example/mcp";
export const resource = { url: aud, audiences: [] };
export const secrets = new Secrets("the secret of these tests, 32 bytes or more");

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "gatehouse-auth-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Stops clocks and intervals, and leaves sockets alone. Gives the function that moves time on. */
export function takeClock(...more) {
  const now = Math.ceil(Date.now() / 1000) * 1000;
  vi.useFakeTimers({ now, toFake: ["Date", "performance", "setInterval", "clearInterval", ...more] });
  onTestFinished(() => vi.useRealTimers());
  return (ms) => vi.advanceTimersByTime(ms);
}

export async function issuerForTest(options) {
  const issuer = await startIssuer(options);
  onTestFinished(() => issuer.stop());
  return issuer;
}

export function authenticatorForTest(options = {}) {
  const logged = [];
  const writer = (level) => (fields, message) => logged.push({ level, ...fields, message });
  const log = Object.fromEntries(["debug", "info", "warn", "error"].map((level) => [level, writer(level)]));
  const home = temporaryFolder();
  const ledger = new Ledger(new FileJournal(home), async () => undefined);
  const grants = new Grants({ ledger }, { tokens: [], subjects: [] });
  const read = ledger.refresh();
  onTestFinished(() => ledger.close());
  const external = options.issuers && new ExternalIssuers(options, log);
  const auth = new Authenticator({ secrets, grants, issuers: [], external, log, ...options });
  onTestFinished(() => auth.close());
  const grant = async (token, to = resource) => read.then(async () => auth.authenticate(`Bearer ${await token}`, to));
  const refusal = (token, to) =>
    grant(token, to).then(
      () => undefined,
      (error) => error,
    );
  const outcome = async (token, to) => (await refusal(token, to))?.reason ?? "accepted";
  return { auth, grants, ledger, logged, grant, refusal, outcome };
}

export function mint(request = {}, from = secrets) {
  return mintToken(from, { subject: "ann", scopes: [], ttlMs: 3_600_000, audience: aud, ...request });
}

export const seconds = (fromNow) => Math.floor(Date.now() / 1000) + fromNow;
export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
