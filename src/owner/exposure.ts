import { dirname } from "node:path";
import { absolutePath } from "../config/located.js";
import type { ServerSettings, Settings } from "../config/settings.js";
import { holds, permits, tracePath } from "../platform/paths.js";
import { quote } from "../protocol/errors.js";
import { secretFile } from "../secrets/secret.js";

/** What parts a path from its neighbours in `--root=A`, `A,B` and a container's `A:B`. */
const BETWEEN_PATHS = /[=,;:]/;

/** Where a secret from a variable can be read back. */
const VARIABLES = process.platform === "linux" && "/proc/self/environ";

type Guarded = ReturnType<typeof guardedFiles>[number][0];

/** A way from a server to one of the gateway's files. */
export interface Exposure {
  readonly server: ServerSettings;
  readonly what: Guarded;
  /** Whether the server can only replace a link on the file's path, which no sandbox prevents. */
  readonly byLink: boolean;
  /** A sentence with no full stop. */
  readonly cause: string;
}

/** Goes by the paths that servers are given, since nothing tells what else they open. */
export function exposuresOf(settings: Settings): Exposure[] {
  const home = tracePath(settings.home).real;
  const files = guardedFiles(settings).flatMap(([what, file]) => (file ? { what, ...tracePath(file) } : []));
  return settings.servers.flatMap((server) => {
    const { name, sandbox } = server;
    const folders = sandbox?.lists?.write.map((path) => tracePath(path).real) ?? pathsGivenTo(server);
    const holderOf = (path: string): string | undefined =>
      sandbox && path !== home && holds(home, path) ? undefined : folders.find((folder) => holds(folder, path));
    return files.flatMap(({ what, real, links }): Exposure[] => {
      const folder = sandbox ? undefined : holderOf(real);
      const who = `the server ${quote(name)}`;
      if (folder)
        return [{ server, what, byLink: false, cause: `${who} is given ${quote(folder)}, which holds ${what}` }];
      const link = links.find(({ path }) => !holds("/proc", path) && holderOf(path) && permits(dirname(path), "W_OK"));
      if (!link) return [];
      return [
        {
          server,
          what,
          byLink: true,
          cause: `${who} can replace the link ${quote(link.path)}, which leads to ${what}`,
        },
      ];
    });
  });
}

function guardedFiles({ secret, secretPath, home, configFile, secretFiles, tls, logFiles, auth }: Settings) {
  return [
    ["the secret", secretPath || (secret === undefined ? secretFile(home) : VARIABLES)],
    ["the configuration", configFile],
    ["the TLS key", tls?.keyFile],
    ...logFiles.map((file) => ["the audit log", file] as const),
    ["the revocations", auth && home],
    ...secretFiles.filter((file) => file !== secretPath).map((file) => ["a file of keys", file] as const),
  ] as const;
}

function pathsGivenTo({ args, env, cwd }: ServerSettings): string[] {
  const values = Object.values(env)
    .filter((parts) => parts.every((part) => typeof part === "string"))
    .map((parts) => parts.join(""));
  const texts = [...args, ...values, cwd ?? ""].flatMap((text) => [text, ...text.split(BETWEEN_PATHS)]);
  return (
    [...new Set(texts)]
      .filter((text) => text !== "")
      .map((text) => tracePath(absolutePath(cwd ?? "", text)))
      // Most arguments are not paths at all.
      .flatMap(({ real, exists }) => (exists ? real : []))
  );
}
