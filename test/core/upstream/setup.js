import { JsonObject } from "../../../src/json/json-object.ts";
import { ownCall } from "../../../src/protocol/call.ts";
import { IsolationMemory } from "../../../src/upstream/pool/isolation-memory.ts";
import { Pool } from "../../../src/upstream/pool/pool.ts";
import { onCleanUp, tempDir } from "../../support/cleanup.js";
import { Feed } from "../../support/feed.js";
import { ALL_QUESTIONS } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";

const { settings } = loadSettings({ flags: {}, env: {}, command: ["server"] });

export const specOf = ({ command, args }, more) => ({ ...settings.servers[0], command, args, workers: 1, ...more });

/** A pool of real processes, with no gateway around it. */
export function startPool(server, { spec, limits, home = tempDir() } = {}) {
  const log = new Feed("the pool's log");
  const changes = new Feed("the pool's changes");
  const writer = (level) => (fields, msg) => log.push({ level, ...fields, msg });
  const logger = { debug: writer("debug"), info: writer("info"), warn: writer("warn"), error: writer("error") };
  logger.child = () => logger;
  const allLimits = { ...settings.limits, listTimeoutMs: 50_000, ...limits };
  const events = { changed: (change) => changes.push(change) };
  const pool = new Pool(specOf(server, spec), () => allLimits, logger, events, new IsolationMemory(home, logger));
  onCleanUp(() => pool.close());
  pool.warmUp();

  const send = async (name, args = {}, { principal = "ann", ...more } = {}) => {
    const call = ownCall({ principal, claims: {} }, "tools/call", JsonObject.of({ name, arguments: args }));
    return (await pool.send({ ...call, capabilities: JsonObject.of(ALL_QUESTIONS), ...more })).reply;
  };
  const value = async (...given) => (await send(...given)).body.parsed("structuredContent");
  const pid = async (principal) => (await value("pid", {}, { principal })).pid;
  return { pool, limits: allLimits, log, changes, send, value, pid };
}
