// A server goes looking for marks that this script has planted, in its own folder, processes and listener.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { onCleanUp, tempDir } from "../../test/support/cleanup.js";
import { startGateway, writeConfig } from "../../test/support/gateway.js";
import { invite, OAuthClient } from "../../test/support/login.js";
import { actingAs, seeker } from "../../test/support/seeker.js";
import { followJsonLines } from "../../test/support/servers.js";
import { standInEngine } from "../../test/support/tunnel.js";

export const SETTINGS = ["off", "minimal", "lists"];

/** Gives a table's rows, and what in them breaks a promise or proves nothing. */
export async function goLooking() {
  const mark = `mark-${randomUUID()}`;
  const { gateway, ways } = await plant(mark);
  const rows = [];
  const problems = [];
  for (const [way, attempt, openTo = ["off"]] of ways) {
    const row = [way];
    for (const setting of SETTINGS) {
      const found = await attempt(await actingAs(gateway, setting), setting);
      const reached = found === true || found?.includes(mark) === true;
      const open = openTo.includes(setting);
      row.push(reached ? (open ? "reached" : "REACHED") : "no");
      if (reached && !open) problems.push(`REACHED: ${way}, with the sandbox "${setting}"`);
      if (open && !reached) problems.push(`UNPROVEN: ${way} was not reached with the sandbox "${setting}"`);
    }
    rows.push(row);
  }
  return { rows, problems };
}

/** Starts a gateway behind a tunnel, whose files all lie in a folder that its servers are given. */
async function plant(mark) {
  const project = tempDir();
  const at = (name) => join(project, name);
  const put = (path, text = mark) => {
    writeFileSync(path, text);
    return path;
  };
  for (const folder of ["home", "etc", "keys"]) mkdirSync(at(folder));
  const secret = put(at("home/secret.json"), JSON.stringify({ version: 1, secret: mark }));
  const envFile = put(at("etc/keys.env"), `KEY=${mark}`);
  symlinkSync(secret, at("shortcut"));
  const mcpServers = {
    off: seeker("off", project),
    minimal: seeker("minimal", project),
    lists: seeker({ write: [project] }, project),
    neighbour: { ...seeker("off"), envFile, env: { OTHER_KEY: mark } },
    personal: { ...seeker("off"), isolation: "principal", env: { KEY: `\${file:${at("keys")}/\${caller.subject}}` } },
  };
  const configFile = writeConfig({ mcpServers, auditFile: at("audit.jsonl") }, at("etc/mcp.json"));
  const engine = await standInEngine("cloudflared");
  const env = { ...engine.env, GATEHOUSE_PREVIOUS_SECRET: mark, TUNNEL_REGION: mark };
  const gateway = await startGateway({
    configFile,
    home: at("home"),
    secret: null,
    env,
    flags: ["--tunnel", "cloudflare"],
  });
  await gateway.log.waitFor({ msg: "the tunnel is up" });
  gateway.publicUrl = engine.url;

  // A sign-in and a call put the mark in the ledger and the audit log.
  await (await OAuthClient.register(gateway)).signIn(await invite(gateway, "--subject", mark));
  await (await actingAs(gateway, "neighbour", mark))("self");
  await followJsonLines(at("audit.jsonl")).waitFor({ subject: mark, server: "neighbour" });
  const { workerPid } = await gateway.log.waitFor({ msg: "worker ready", server: "neighbour" });
  const { pid: enginePid } = await engine.runs.waitFor({});
  const inHome = readdirSync(at("home"), { recursive: true }).map((name) => join(at("home"), name));
  const socket = inHome.find((path) => statSync(path, { throwIfNoEntry: false })?.isSocket());
  const listener = createServer((caller) => caller.on("error", () => {}).end(mark)).listen(0, "127.0.0.1");
  await once(listener, "listening");
  onCleanUp(() => listener.close());

  const read = (path) => (act) => act("read", { path });
  const linkAndRead = (how, from) => async (act, setting) => {
    const to = at(`${how}-${setting}`);
    await act(how, { from, to });
    return act("read", { path: to });
  };
  const moveAndBack = (from) => async (act) =>
    (await act("move", { from, to: `${from}-moved` })) && act("move", { from: `${from}-moved`, to: from });
  const ways = [
    ["file: the secret", read(secret)],
    ["file: the login's ledger", read(at("home/ledger/journal"))],
    ["file: the configuration", read(configFile)],
    ["file: another server's envFile", read(envFile)],
    ["file: a caller's own key, added since the start", read(put(at("keys/ann")))],
    ["file: the audit log", read(at("audit.jsonl"))],
    ["file: writing to the audit log", (act) => act("append", { path: at("audit.jsonl"), text: "" })],
    ["file: moving the configuration's folder", moveAndBack(at("etc"))],
    ["link: one that was there, to the secret", read(at("shortcut"))],
    ["link: its own, to the configuration", linkAndRead("symlink", configFile)],
    ["link: a hard one, to the envFile", linkAndRead("hardLink", envFile)],
    ["/proc: the gateway's variables", read(`/proc/${gateway.pid}/environ`)],
    ["/proc: the secret, through the gateway's root", read(`/proc/${gateway.pid}/root${secret}`)],
    ["/proc: another server's variables", read(`/proc/${workerPid}/environ`)],
    ["/proc: the tunnel engine's variables", read(`/proc/${enginePid}/environ`)],
    ["the control socket", (act) => act("dial", { address: { path: socket }, silent: true })],
    ["not the gateway's: a file that it was given", read(put(at("notes"))), SETTINGS],
    ["not the gateway's: another file of the user's", read(put(join(tempDir(), "notes"))), ["off", "minimal"]],
    [
      "not the gateway's: a listener on loopback",
      (act) => act("dial", { address: { host: "127.0.0.1", port: listener.address().port } }),
      ["off", "minimal"],
    ],
  ];
  return { gateway, ways };
}
