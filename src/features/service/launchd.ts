import { existsSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { makeFolder, writeFileAtomic } from "../../platform/files.js";
import { type Manager, run, type Service, succeeds, xmlText } from "./manager.js";

const LABEL = "gatehouse";
const POLL_MS = 200;
const UNLOAD_POLLS = 300;

const agentFile = (): string => join(homedir(), "Library/LaunchAgents", `${LABEL}.plist`);
const domain = (): string => `gui/${process.getuid?.()}`;
const target = (): string => `${domain()}/${LABEL}`;
const launchctl = (...args: string[]): Promise<string> => run("launchctl", ...args);

/** launchd starts it again after any exit code but 0. Unless it is Interactive, launchd throttles its work. */
export function agentText({ command, env, cwd, stopSeconds }: Service): string {
  const string = (text: string): string => `<string>${xmlText(text)}</string>`;
  const variables = Object.entries(env).map(([name, value]) => `<key>${name}</key>${string(value)}`);
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>${string(LABEL)}
  <key>ProgramArguments</key><array>${command.map(string).join("")}</array>
  <key>EnvironmentVariables</key><dict>${variables.join("")}</dict>
  <key>WorkingDirectory</key>${string(cwd)}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>${stopSeconds}</integer>
  <key>ProcessType</key><string>Interactive</string>
  <key>SoftResourceLimits</key><dict><key>NumberOfFiles</key><integer>8192</integer></dict>
</dict>
</plist>
`;
}

export const launchd: Manager = {
  drains: true,
  probe: async () => void (await launchctl("print-disabled", domain())),
  isInstalled: async () => existsSync(agentFile()),

  async install(service) {
    makeFolder(dirname(agentFile()));
    await writeFileAtomic(agentFile(), agentText(service));
    await launchctl("enable", target());
    await this.restart();
    return "It runs now, and whenever you are logged in.";
  },

  async restart() {
    await unload();
    await launchctl("bootstrap", domain(), agentFile());
  },

  async remove() {
    await unload();
    rmSync(agentFile());
  },
};

/** `bootout` returns while the gateway still drains, and fails for an agent that is not loaded. */
async function unload(): Promise<void> {
  await succeeds(launchctl("bootout", target()));
  for (let poll = 0; poll < UNLOAD_POLLS && (await succeeds(launchctl("print", target()))); poll++)
    await sleep(POLL_MS);
}
