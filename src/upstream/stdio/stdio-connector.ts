import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Limits, ServerSettings } from "../../config/settings.js";
import { findProgram } from "../../platform/programs.js";
import { quote } from "../../protocol/errors.js";
import { fillValues } from "../caller-values.js";
import { type Connector, type ServerFault, StartError } from "../connector.js";
import { maskerFor } from "../server-secrets.js";
import type { Launcher } from "./confinement.js";
import { dependsOnCaller, workerEnvironment } from "./environment.js";
import { launchPlain } from "./launcher.js";
import { StdioTransport } from "./stdio-transport.js";

const READ_STDERR =
  "Read what it wrote to stderr, or try it with `gatehouse check`. It may lack an argument or a variable.";
const NO_LAUNCHER: ServerFault = {
  problem: "needs a sandbox, and this gateway has none",
  remedy: "Restart the gateway, or run the server without a sandbox.",
  needsOwner: true,
};

/** Runs a server's command, inside whatever the launcher confines it in. */
export function stdioConnector(
  server: ServerSettings,
  limits: () => Limits,
  launcher: Launcher | undefined,
): Connector {
  const { command, args, cwd, env, unsetEnv, lacks } = server;
  const confinement = launcher?.(server);
  const refusal = lacks ? lacking(lacks) : server.confined && !confinement ? NO_LAUNCHER : undefined;
  return {
    opens: "process",
    identity: { command, args, cwd, env, unsetEnv },
    confinement: refusal ?? confinement?.identity,
    personal: dependsOnCaller(server) || confinement?.personal === true,
    identityOf: (caller) => JSON.stringify(fillValues(server, env, caller)),
    check: () => refusal ?? missingFile(server) ?? confinement?.check?.(),
    async connect({ caller, output }) {
      const fault = refusal ?? missingFile(server);
      if (fault) throw new StartError(fault);
      const spawn = confinement ? await confinement.prepare(caller?.principal) : launchPlain;
      const launch = { server, env: workerEnvironment(fillValues(server, env, caller), unsetEnv) };
      output.masker = maskerFor(server, launch.env, caller);
      return {
        open: (receiver) =>
          new StdioTransport({ spawn, launch, maxLineBytes: () => limits().messageBytes, output }, receiver),
        explain: ({ problem }) => {
          const failure = { problem, remedy: READ_STDERR };
          return confinement?.explain?.(failure) ?? failure;
        },
      };
    },
  };
}

function lacking(cause: string): ServerFault {
  return {
    problem: `lacks a value that its entry needs. ${cause.replace(/\.$/, "")}`,
    remedy: "Then reload the gateway.",
    needsOwner: true,
  };
}

function missingFile({ command, cwd = process.cwd(), env }: ServerSettings): ServerFault | undefined {
  if (!existsSync(cwd))
    return {
      problem: `has the cwd ${quote(cwd)}, which does not exist`,
      remedy: "Make that folder, or correct `cwd`.",
    };
  const paths = Object.entries(env).filter(([name]) => /^PATH(?:EXT)?$/i.test(name));
  if (paths.some(([, parts]) => parts.some((part) => typeof part !== "string"))) return undefined;
  const own = Object.fromEntries(paths.map(([name, parts]) => [name, parts.join("")]));
  if (findProgram(command, { env: workerEnvironment(own), cwd })) return undefined;
  const exists = /[/\\]/.test(command) && existsSync(resolve(cwd, command));
  return {
    problem: `needs the command ${quote(command)}, which ${exists ? "is not executable" : "was not found"}`,
    remedy: exists
      ? "Make it executable, or name the program that runs it."
      : "Install the program, or give its full path. The gateway's `PATH` may not be your shell's.",
  };
}
