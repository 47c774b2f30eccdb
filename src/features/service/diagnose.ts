import { existsSync } from "node:fs";
import type { Settings } from "../../config/settings.js";
import type { Finding } from "../../host/extension.js";
import { sameFile } from "../../platform/paths.js";
import { findProgram } from "../../platform/programs.js";
import { shellCommand } from "../../platform/shell.js";
import { messageOf, quote } from "../../protocol/errors.js";
import { PRODUCT } from "../../protocol/product.js";
import { readRecord, recordFile, type ServiceRecord } from "./record.js";
import { serviceGateway } from "./running.js";

const topic = "service";
const RECORD_AGAIN = "Record this shell's Node and PATH with: gatehouse up";

export async function diagnose({ home, servers, configFile = "" }: Settings): Promise<Finding[]> {
  if (!existsSync(recordFile(home))) return [{ topic, text: "None is installed. `gatehouse up` installs one." }];
  let record: ServiceRecord;
  try {
    record = readRecord(home);
  } catch (error) {
    return [{ topic, text: "Its record cannot be read.", remedy: messageOf(error) }];
  }
  const { node, main, env } = record;
  const commands = servers
    .filter((server) => !("PATH" in server.env) && findProgram(server.command))
    .map(({ command }) => command);
  const stale = [
    ...[node, main].filter((path) => !existsSync(path)).map((path) => `It runs ${path}, which is gone.`),
    ...[...new Set(commands)]
      .filter((command) => !findProgram(command, { env }))
      .map((command) => `${quote(command)} is not on its PATH.`),
  ];
  const served = env.GATEHOUSE_CONFIG ?? configFile;
  const checkOther = `It serves another file. To check that: ${shellCommand(["gatehouse", "doctor", "--config", served])}`;
  return [
    await checkRunning(home),
    ...(sameFile(served, configFile) ? [] : [{ topic, text: checkOther }]),
    ...stale.map((text) => ({ topic, text, remedy: RECORD_AGAIN })),
  ];
}

async function checkRunning(home: string): Promise<Finding> {
  const status = await (await serviceGateway(home))?.ask("status");
  if (!status)
    return {
      topic,
      text: "It is installed, but does not run.",
      remedy: "See why with `gatehouse logs`, and then run: gatehouse restart",
    };
  const outdated = status.version !== PRODUCT.version;
  return {
    topic,
    text: `It runs ${status.version}, at ${status.url}`,
    remedy: outdated ? `Move it to ${PRODUCT.version} with: gatehouse up` : undefined,
  };
}
