// What `doctor` checks of the core. Each feature supplies its own checks.
import { once } from "node:events";
import { existsSync, readdirSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import type { ServerSettings, Settings } from "../../config/settings.js";
import type { Finding } from "../../host/extension.js";
import { liveSockets } from "../../owner/control-socket.js";
import { permits } from "../../platform/paths.js";
import { requirePrivateHome } from "../../platform/private-folder.js";
import { findProgram } from "../../platform/programs.js";
import { shellCommand } from "../../platform/shell.js";
import { messageOf, quote } from "../../protocol/errors.js";
import { workerEnvironment } from "../../upstream/stdio/environment.js";

const OLDEST_NODE = "20.18.1";

export function checkNode(version: string): Finding {
  const old = version.localeCompare(OLDEST_NODE, "en", { numeric: true }) < 0;
  return { topic: "node", text: `Node ${version}`, remedy: old ? `Install Node ${OLDEST_NODE} or later.` : undefined };
}

export function checkHome(home: string): Finding[] {
  const problem = (text: string, remedy: string): Finding[] => [{ topic: "home", text, remedy }];
  if (!existsSync(home)) return [{ topic: "home", text: `${home} is made when it is first needed.` }];
  const { uid } = statSync(home);
  if (!permits(home, "W_OK") || (process.getuid && uid !== process.getuid()))
    return problem(
      `${home} is another user's, or cannot be written.`,
      "Run as its owner, or point GATEHOUSE_HOME at a folder of your own.",
    );
  try {
    requirePrivateHome(home);
  } catch (error) {
    return problem(`${home} is open to other users.`, messageOf(error));
  }
  // Anything deeper is behind one of these.
  const open = checkModes("home", [home, ...readdirSync(home).map((name) => join(home, name))]);
  return open.length > 0 ? open : [{ topic: "home", text: `${home} is yours alone.` }];
}

/** Finds nothing on Windows, where modes do nothing. */
export function checkModes(topic: string, paths: readonly string[]): Finding[] {
  const open = paths.filter((path) => ((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077) !== 0);
  if (open.length === 0 || process.platform === "win32") return [];
  const remedy = `Take them away with: ${shellCommand(["chmod", "go=", ...open])}`;
  return [{ topic, text: `Other users have rights to ${open.join(", ")}.`, remedy }];
}

export function checkServer(server: ServerSettings): Finding[] {
  const { name, command, cwd, lacks } = server;
  const topic = `server ${name}`;
  if (lacks) return [{ topic, text: "It cannot start.", remedy: lacks }];
  // A remote server has no command.
  if (command === "") return [];
  if (cwd !== undefined && !existsSync(cwd))
    return [{ topic, text: `Its folder ${quote(cwd)} does not exist.`, remedy: 'Make the folder, or change "cwd".' }];
  const own = Object.entries(server.env).map(([variable, parts]) => [variable, parts.join("")]);
  const program = findProgram(command, { env: workerEnvironment(Object.fromEntries(own)), cwd });
  if (program) return [{ topic, text: program }];
  return [
    {
      topic,
      text: `The command ${quote(command)} was not found, or is not executable.`,
      remedy: "Install it, or give its full path.",
    },
  ];
}

export async function checkPort({ home, host, port }: Settings): Promise<Finding> {
  const topic = "port";
  if ((await liveSockets(home)).some((socket) => socket.port === port))
    return { topic, text: `The gateway listens on ${port}.` };
  const listener = createServer();
  try {
    await once(listener.listen(port, host === "localhost" ? "127.0.0.1" : host), "listening");
    return { topic, text: `${port} is free.` };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EADDRINUSE")
      return { topic, text: `Another program uses ${port}.`, remedy: 'Stop it, or choose another "port".' };
    return {
      topic,
      text: `Nothing can listen on ${host}, port ${port} (${code}).`,
      remedy: 'Check "host" and "port".',
    };
  } finally {
    listener.close();
  }
}
