import { JsonObject } from "../../../src/json/json-object.ts";
import { ownCall } from "../../../src/protocol/call.ts";
import { Pools } from "../../../src/upstream/pool/pools.ts";
import { onCleanUp } from "../../support/cleanup.js";
import { Feed } from "../../support/feed.js";
import { ALL_QUESTIONS } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";

const { settings } = loadSettings({ flags: {}, env: {}, command: ["server"] });

const SILENT = { debug() {}, info() {}, warn() {}, error() {}, child: () => SILENT };

/** One shared process, with no gateway around it. */
export function startPool({ command, args }, { limits } = {}) {
  const changes = new Feed("the pool's changes");
  const server = { ...settings.servers[0], command, args, isolation: "shared" };
  const allLimits = { ...settings.limits, listTimeoutMs: 50_000, ...limits };
  const events = { changed: (change) => changes.push(change), ready() {}, lost() {}, questionRefused() {} };
  const pool = new Pools(() => {}).create(server, () => allLimits, SILENT, events);
  onCleanUp(() => pool.close());

  const callOf = (principal, params) => ownCall({ principal, claims: {} }, "tools/call", JsonObject.of(params));
  const send = async (name, args = {}, { principal = "ann", ...more } = {}) => {
    const call = callOf(principal, { name, arguments: args });
    return (await pool.send({ ...call, capabilities: JsonObject.of(ALL_QUESTIONS), ...more })).reply;
  };
  const value = async (...given) => (await send(...given)).body.parsed("structuredContent");
  const pid = async (principal) => (await value("pid", {}, { principal })).pid;
  const refusals = async (principal, uris) => [...(await pool.refusals(callOf(principal, {}), uris))];
  return { pool, changes, send, value, pid, refusals };
}
