import { existsSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { makeFolder, writeFileAtomic } from "../../platform/files.js";
import { type Manager, run, type Service, succeeds } from "./manager.js";

const UNIT = "gatehouse.service";

const unitFile = (): string => join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "systemd/user", UNIT);
const systemctl = (...args: string[]): Promise<string> => run("systemctl", "--user", ...args);

/** systemd expands % everywhere, and reads JSON's escapes within quotes. */
const literal = (text: string): string => text.replaceAll("%", "%%");
const quoted = (text: string): string => JSON.stringify(literal(text));

function unitText({ command: [node, ...args], env, cwd, stopSeconds }: Service): string {
  const words = [node, ...args.map((word) => word.replaceAll("$", "$$$$"))];
  const variables = Object.entries(env).map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`);
  return `# Written by \`gatehouse up\`, which replaces it each time. For changes: systemctl --user edit gatehouse
[Unit]
Description=Gatehouse, a gateway for MCP servers
StartLimitIntervalSec=0

[Service]
ExecStart=${words.map(quoted).join(" ")}
${variables.join("\n")}
WorkingDirectory=${literal(cwd)}
# SIGTERM goes to the gateway alone, which ends its workers when their calls are done.
KillMode=mixed
TimeoutStopSec=${stopSeconds}
# A server that runs out of memory must not take the gateway with it.
OOMPolicy=continue
Restart=on-failure
RestartSec=2
# This code means a mistake in the settings, which no restart will mend.
RestartPreventExitStatus=2

[Install]
WantedBy=default.target
`;
}

export const systemd: Manager = {
  drains: true,
  probe: async () => void (await systemctl("show", "--property=Version")),
  isInstalled: async () => existsSync(unitFile()),

  async install(service) {
    makeFolder(dirname(unitFile()));
    await writeFileAtomic(unitFile(), unitText(service));
    await systemctl("daemon-reload");
    await systemctl("enable", UNIT);
    await systemctl("restart", UNIT);
    if (await linger()) return "It runs now, and after every reboot.";
    return 'Lingering was refused, so the service ends at logout and starts again at login. To keep it running: sudo loginctl enable-linger "$USER"';
  },

  restart: async () => void (await systemctl("restart", UNIT)),

  async remove() {
    await systemctl("stop", UNIT);
    await systemctl("disable", UNIT);
    rmSync(unitFile());
    await systemctl("daemon-reload");
    // A unit that has failed stays listed without this.
    await succeeds(systemctl("reset-failed", UNIT));
  },
};

/** An administrator may have turned it on for a user who may not. */
async function linger(): Promise<boolean> {
  if (await succeeds(run("loginctl", "enable-linger", "--no-ask-password"))) return true;
  const shown = await run("loginctl", "show-user", String(process.getuid?.()), "--property=Linger").catch(() => "");
  return shown.trim() === "Linger=yes";
}
