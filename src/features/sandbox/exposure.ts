// Which of the gateway's files a server can reach. It goes by the paths that the server is given, since nothing tells
// what else it opens. Where no sandbox works this is the only guard, so it holds on every system.

import { statSync } from "node:fs";
import { dirname } from "node:path";
import { absolutePath } from "../../config/located.js";
import type { ServerSettings, Settings } from "../../config/settings.js";
import { holds, holdsFile, pathsInArgument, permits, type TracedPath, tracePath } from "../../platform/paths.js";
import { quote } from "../../protocol/errors.js";
import { secretFile } from "../../secrets/secret.js";

/** Where a secret from a variable can be read back. */
const VARIABLES = process.platform === "linux" ? "/proc/self/environ" : undefined;
/** The flag of `sh -c` or `cmd /c`, after which one argument holds many words. */
const RUNS_SCRIPT = /^(?:-\w*c|\/c|-command)$/i;

type Guarded =
  "the secret" | "the gateway's home" | "the configuration" | "the TLS key" | "the audit log" | "a file of keys";

export interface GuardedFile {
  readonly what: Guarded;
  readonly path: string;
  /** Whether a caller must not even read it. */
  readonly confidential: boolean;
}

/** A way from a server to one of the gateway's files. */
export interface Exposure extends GuardedFile {
  /** Whether the server can only replace a link on the file's path, which no sandbox prevents. */
  readonly byLink: boolean;
  /** Completes "The server …". */
  readonly cause: string;
}

export function guardedFiles(settings: Settings): GuardedFile[] {
  const { secret, secretPath, home, configFile, configHoldsSecret, secretFiles, tls, logFiles } = settings;
  const files = (what: Guarded, paths: readonly (string | undefined)[], confidential = true): GuardedFile[] =>
    paths.flatMap((path) => (path ? { what, path, confidential } : []));
  return [
    ...files("the secret", [secretPath || (secret === undefined ? secretFile(home) : VARIABLES)]),
    ...files("the gateway's home", [home]),
    ...files("the configuration", [configFile], configHoldsSecret),
    ...files("the TLS key", [tls?.keyFile]),
    ...files("the audit log", logFiles, false),
    ...files(
      "a file of keys",
      secretFiles.filter((file) => file !== secretPath),
    ),
  ];
}

/** `confined` says whether the server's sandbox is in force. */
export function exposuresOf(server: ServerSettings, files: readonly GuardedFile[], confined: boolean): Exposure[] {
  const sandbox = confined ? server.sandbox : undefined;
  const given = sandbox?.lists?.write.map((path) => tracePath(path).real) ?? pathsGivenTo(server);
  const hiddenHome = sandbox && tracePath(sandbox.gatewayHome).real;
  const holderOf = (path: string): string | undefined =>
    hiddenHome && path !== hiddenHome && holds(hiddenHome, path)
      ? undefined
      : given.find((each) => holdsFile(each, path));
  return files.flatMap((file): Exposure[] => {
    const { real, exists, links } = tracePath(file.path);
    const holder = sandbox ? undefined : holderOf(real);
    if (holder) {
      // A server that is pointed at one file of keys is meant to read that, and a missing one gives nothing away.
      const isHarmless = file.what === "a file of keys" && !(exists && statSync(holder).isDirectory());
      const cause = `is given ${quote(holder)}, which holds ${file.what}`;
      return [{ ...file, confidential: file.confidential && !isHarmless, byLink: false, cause }];
    }
    const link = links.find(
      ({ path }) => !holds("/proc", path) && holderOf(dirname(path)) && permits(dirname(path), "W_OK"),
    );
    if (!link) return [];
    return [{ ...file, byLink: true, cause: `can replace the link ${quote(link.path)}, which leads to ${file.what}` }];
  });
}

/** The paths that a server's arguments and variables may name, whether or not they exist. */
export function pathsNamedBy({ args, env, cwd = "" }: Pick<ServerSettings, "args" | "env" | "cwd">): TracedPath[] {
  // What a caller fills in is a name below the text that comes before it.
  const values = Object.values(env).map((parts) =>
    parts.map((part) => (typeof part === "string" ? part : "<caller>")).join(""),
  );
  const scripts = args.filter((_, index) => RUNS_SCRIPT.test(args[index - 1] ?? ""));
  const texts = [...args, ...values, ...scripts.flatMap((script) => script.split(/\s+/))];
  // A value may be a list in JSON.
  const quoted = texts.flatMap((text) => text.match(/"[^"]+"|'[^']+'/g) ?? []).map((text) => text.slice(1, -1));
  const parts = [...texts, ...quoted].flatMap((text) => pathsInArgument(text));
  // A list may have a space after each comma, and a glob may stand for all of a folder.
  const paths = new Set(parts.flatMap((part) => [part, part.trim().replace(/[\\/]\*[\\/*]*$/, "") || part]));
  return [...paths].map((path) => tracePath(absolutePath(cwd, path)));
}

function pathsGivenTo(server: ServerSettings): string[] {
  const { cwd, explicitCwd } = server;
  const named = [...pathsNamedBy(server), ...(cwd && explicitCwd ? [tracePath(cwd)] : [])];
  // Most arguments are not paths at all.
  return named.flatMap(({ real, exists }) => (exists ? real : []));
}
