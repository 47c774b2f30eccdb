// What `up` records of the shell that it was run in, since a service manager gives its services another environment.
import { existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import { absolutePath, homeConfigFile, homeOf } from "../../config/located.js";
import { parseObject } from "../../json/parse-object.js";
import { writeFileAtomic } from "../../platform/files.js";
import { SetupError } from "../../protocol/errors.js";

const VERSION = 1;
/** What the gateway needs to get through a company's proxy, to run a named tunnel and to send traces. */
const RECORDED = /_PROXY$|^NODE_USE_|CERT(S|_FILE|_DIR)?$|_CA_BUNDLE$|CA_?FILE$|^TUNNEL_TOKEN$|^OTEL_|^PATHEXT$/i;
const SECRET_VARIABLE = /^GATEHOUSE_\w*(SECRET|PASSWORD)$/;
const SECRET_FILE_VARIABLE = /^GATEHOUSE_\w*(SECRET|PASSWORD)_FILE$/;

/** The shell of a later `up` seldom has these. A previous secret is not kept, since to unset it must retire it. */
const KEPT = /^(GATEHOUSE_(CONFIG|(?!PREVIOUS_)\w+_FILE)|TUNNEL_TOKEN|OTEL_\w+)$/i;

const format = z.object({
  version: z.literal(VERSION),
  node: z.string(),
  main: z.string(),
  env: z.record(z.string(), z.string()),
});

export type ServiceRecord = z.output<typeof format>;

export function recordFile(home: string): string {
  return join(home, "service.json");
}

/** The variables that an earlier `up` recorded, and that hold until one gives them anew. */
export function keptVariables(home: string): [name: string, value: string][] {
  const env = savedRecord(home)?.env ?? {};
  // The home's own file goes with a home that has been moved.
  const usualFile = homeConfigFile(homeOf(env));
  return Object.entries(env).filter(([name, value]) => KEPT.test(name) && value !== usualFile);
}

export function recordOf(env: NodeJS.ProcessEnv, configFile: string): ServiceRecord {
  const main = fileURLToPath(new URL("../../cli/main.js", import.meta.url));
  if (/[\\/](_npx|dlx)[\\/]/.test(main))
    throw new SetupError(
      "this copy of Gatehouse lies in npx's cache, which may be emptied at any time, so it cannot be a service. Install it with npm install --global, and run gatehouse up. Nothing was saved.",
    );
  const recorded: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) {
    if (!value) continue;
    if (SECRET_VARIABLE.test(name))
      throw new SetupError(
        `the service would not have ${name}. Put it in a file and set ${name}_FILE, or unset it. Nothing was saved.`,
      );
    if (SECRET_FILE_VARIABLE.test(name)) recorded[name] = absolutePath(process.cwd(), value);
    else if (RECORDED.test(name)) recorded[name] = value;
  }
  // Homebrew deletes a release's own folder when it upgrades, and keeps this link.
  const node = process.execPath.replace(/\/Cellar\/(node[^/]*)\/[^/]+\//, "/opt/$1/");
  const folders = [...(env.PATH ?? "").split(delimiter).filter(isAbsolute), dirname(node)];
  const own = {
    PATH: [...new Set(folders)].join(delimiter),
    GATEHOUSE_HOME: homeOf(env),
    GATEHOUSE_CONFIG: configFile,
  };
  return { version: VERSION, node, main, env: { ...recorded, ...own } };
}

export function saveRecord(home: string, record: ServiceRecord): Promise<void> {
  return writeFileAtomic(recordFile(home), `${JSON.stringify(record, null, 2)}\n`);
}

function savedRecord(home: string): ServiceRecord | undefined {
  const file = recordFile(home);
  return existsSync(file) ? format.safeParse(parseObject(readFileSync(file, "utf8"))).data : undefined;
}

export function readRecord(home: string): ServiceRecord {
  const record = savedRecord(home);
  if (record) return record;
  throw new SetupError(
    `${recordFile(home)} is missing, damaged or from a later release. Write it again with: gatehouse up`,
  );
}
