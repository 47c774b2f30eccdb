// Runs the suite's two authorization scenarios against the built-in login, and plays the owner at the browser.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { get } from "../../test/support/http.js";
import { openConsent, register } from "../../test/support/login.js";
import { freePort } from "../../test/support/processes.js";
import { withGateway } from "./gateway.mjs";
import { readOutcome, spawnSuite } from "./suite.mjs";

const SCENARIOS = ["authorization-server-metadata-endpoint", "authorization-code-grant"];

export function runAuthorization({ root, folder, output }) {
  return withGateway({ root, server: "modern", output, flags: ["--login"] }, async (url, env) => {
    const { origin } = new URL(url);
    const port = await freePort();
    const client = (await register({ origin }, { redirect_uris: [`http://127.0.0.1:${port}/callback`] })).json;
    // With --public-url, it works even where the checkout's path is too long for a control socket.
    const code = execFileSync(process.execPath, ["dist/cli/main.js", "invite", "--public-url", origin], {
      cwd: root,
      env,
      encoding: "utf8",
    });

    const flags = ["--url", origin, "--client-id", client.client_id, "--resource", url, "--port", String(port)];
    const suite = spawnSuite(folder, ["authorization", ...flags, "--output-dir", output], "pipe");
    const closed = once(suite, "close");
    const log = createWriteStream(join(output, "suite.log"));
    for (const stream of [suite.stdout, suite.stderr]) stream.pipe(log, { end: false });
    for await (const line of createInterface(suite.stdout)) {
      if (!line.startsWith(`${origin}/authorize?`)) continue;
      const { location } = (await (await openConsent(line)).submit({ code })).headers;
      if (location) await get(location, { agent: false });
      else suite.kill();
    }
    await closed;
    return SCENARIOS.map((name) => readOutcome(output, name, "authorization-server-"));
  });
}
