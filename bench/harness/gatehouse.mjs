import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import "../../scripts/source-loader.mjs";
import { preload, ROOT, scratchFile } from "./places.mjs";
import { cleanEnv, freePort } from "./service.mjs";

const home = scratchFile("home");
const env = { GATEHOUSE_HOME: home };
const mainOf = (root) => join(root, "dist/cli/main.js");

/** Gives what the program printed. */
export async function runNode(args, variables = env) {
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { ...cleanEnv, ...variables } });
  return stdout.trim();
}

export const runGatehouse = (args, variables) => runNode([mainOf(ROOT), ...args], variables);

/** One token for each subject, without a process for each. */
async function mintedTokens(publicUrl, count) {
  const { Grants } = await import("../../src/auth/grants.ts");
  const { issueToken } = await import("../../src/owner/tokens.ts");
  const { openStorage } = await import("../../src/storage/storage.ts");
  const storage = await openStorage({ home });
  const grants = new Grants(storage, { tokens: [], subjects: [] });
  const settings = { home, publicUrl, issuers: [], servers: [] };
  const mint = async (_, n) => {
    const { token, issued } = await issueToken(settings, "bench", { subject: `user-${n}`, scopes: ["bench"] });
    await grants.record(issued.id, issued.terms, issued.expires);
    return token;
  };
  return Promise.all(Array.from({ length: count }, mint)).finally(storage.close);
}

function configFlags(config) {
  const file = scratchFile("config.json");
  writeFileSync(file, JSON.stringify(config));
  return ["--config", file];
}

/** An entry of `mcpServers`. */
export const serverEntry = ([command, ...args], workers = 1) => ({ command, args, workers });

/** How to start the gateway that is built in `root` with one `command` or a `config`, and the tokens that open it. */
export async function planGatehouse({ command, config, flags = [], principals = 1, probed = false, root = ROOT }) {
  const main = mainOf(root);
  if (!existsSync(main)) throw new Error(`${main} is missing. Run \`npm run build\` first.`);
  const port = await freePort();
  const publicUrl = `http://127.0.0.1:${port}`;
  // Another release may know neither this one's tokens nor its ledger.
  const ownToken = (_, n) =>
    runNode([main, "token", "--subject", `user-${n}`, "--scope", "bench", "--public-url", publicUrl]);
  const tokens = await (root === ROOT
    ? mintedTokens(publicUrl, principals)
    : Promise.all(Array.from({ length: principals }, ownToken)));
  const nodeFlags = probed ? ["--expose-gc", ...preload("probe.mjs")] : [];
  const servers = config ? configFlags(config) : ["--workers", "1", "--", ...command];
  // A crowd is served by the shared pool, unless the benchmark says otherwise.
  if (principals > 1 && !flags.includes("--isolation")) servers.unshift("--isolation", "shared");
  return { port, env, probed, tokens, args: [...nodeFlags, main, "--port", String(port), ...flags, ...servers] };
}
