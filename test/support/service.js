import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { onCleanUp, tempDir } from "./cleanup.js";
import { projectPath, runProcess } from "./processes.js";

/** Puts a shell script on the PATH as `name`. */
export function writeProgram(folder, name, script) {
  writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

/** The variables of a made-up user, whose PATH starts with stand-ins for each system's service manager. */
export function userWithManager({ HOME = tempDir(), PATH = process.env.PATH, lingers = true } = {}) {
  const folder = join(HOME, "manager");
  mkdirSync(folder);
  const script = projectPath("test/fixtures/service-manager.mjs");
  for (const name of ["systemctl", "launchctl"])
    writeProgram(folder, name, `exec '${process.execPath}' '${script}' ${name} "$@"`);
  writeProgram(folder, "loginctl", `exit ${lingers ? 0 : 1}`);
  const env = { HOME, XDG_CONFIG_HOME: undefined, PATH: folder + delimiter + PATH };
  onCleanUp(() => runProcess(join(folder, "systemctl"), ["stop"], { env }));
  return env;
}
