// Add a fixture for a new version; never remake an old one.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { SignInRecords } from "../../../src/features/remote/oauth/records.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { lastingKind } from "../../../src/storage/ledger/ledger.ts";
import { openStorage } from "../../../src/storage/storage.ts";
import { gatewayFor } from "../../features/remote/setup.js";
import { onCleanUp, projectPath, tempDir } from "../../support/index.js";

const stored = JSON.parse(readFileSync(projectPath("test/fixtures/formats/remote-sign-in-v1.json"), "utf8"));

test("a stored sign-in to a remote server opens whole, and its token is sent", async () => {
  const { secret, server, signIn, demands } = stored;
  const home = tempDir();
  const { ledger, close } = await openStorage({ home }, console);
  for (const [kind, value] of Object.entries(stored.records))
    await ledger.update(lastingKind(kind), server, () => ({ value }));
  const records = new SignInRecords({ ledger, secrets: loadSecrets({ secret, home }) });
  expect([records.signIns.peek(server), records.demands.peek(server)]).toEqual([signIn, demands]);
  await close();

  // The sign-in is bound to its URL, so a proxy stands in for the server.
  const proxy = createServer();
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => proxy.close().closeAllConnections());
  const asked = once(proxy, "request");
  const env = { HTTP_PROXY: `http://127.0.0.1:${proxy.address().port}` };
  await gatewayFor({ [server]: { url: signIn.url, allowHttp: true } }, { home, secret, env });
  expect((await asked)[0].headers.authorization).toBe(`Bearer ${signIn.tokens.access}`);
});
