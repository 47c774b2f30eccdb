// What the service manager runs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isPassingFault } from "../../config/diagnostics.js";
import type { Cli } from "../../host/host.js";
import { homeLogFile } from "../../log/home-logs.js";
import { createLogger } from "../../log/logger.js";
import { messageOf, SetupError } from "../../protocol/errors.js";
import { readRecord } from "./record.js";
import { NOT_STARTED } from "./running.js";
import { SERVICE_VARIABLE } from "./settings.js";

const RESTART_MS = 2000;
/** No manager starts the gateway again after this code. launchd does after any but 0. */
const MISTAKE = process.platform === "darwin" ? 0 : 2;

export async function runSupervised(cli: Cli, home: string): Promise<void> {
  try {
    const isChild = process.env[SERVICE_VARIABLE] !== undefined;
    Object.assign(process.env, readRecord(home).env, { [SERVICE_VARIABLE]: "1" });
    if (process.platform === "win32" && !isChild) await restartAfterCrashes();
    else await cli.serve({ schema: cli.schema, flags: {}, env: process.env });
  } catch (error) {
    const mistake = isMistake(error);
    const next = mistake ? "Mend that, and run: gatehouse restart" : "It is started again in a moment.";
    const log = createLogger({ level: "error", readable: false, file: homeLogFile(home, "gatehouse") });
    log.error({ cause: messageOf(error), next }, NOT_STARTED);
    process.exitCode = mistake ? MISTAKE : 1;
  }
}

/** Being offline is none: the address to listen on may come with the network. */
function isMistake(error: unknown): boolean {
  return error instanceof SetupError && !isPassingFault(error) && Object(error.cause).code !== "EADDRNOTAVAIL";
}

/** Task Scheduler does not. */
async function restartAfterCrashes(): Promise<void> {
  for (;;) {
    const [code] = await once(
      spawn(process.execPath, process.argv.slice(1), { stdio: "ignore", windowsHide: true }),
      "exit",
    );
    if (code === 0 || code === MISTAKE) return;
    await sleep(RESTART_MS);
  }
}
