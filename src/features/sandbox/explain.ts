import { basename } from "node:path";
import type { ServerSettings } from "../../config/settings.js";
import { holds, tracePath } from "../../platform/paths.js";
import { findProgram } from "../../platform/programs.js";
import type { ServerFault } from "../../upstream/connector.js";
import { pathsNamedBy } from "./exposure.js";
import { filesOfProgram, systemFiles } from "./programs.js";
import type { Sandbox, SandboxLists } from "./read-settings.js";

/** Commands that fetch the package which they run. */
const FETCHES = /^(?:npx|pnpx|bunx|uvx|pipx|(?:pnpm|yarn) dlx|npm (?:exec|x)|bun x|uv (?:run|tool)|deno run)(?: |$)/;
const NEEDS_SETUID = /^\/snap\/|\/(?:sudo|doas|pkexec|snap|flatpak|distrobox|toolbox)$/;
const NAMED_PATHS = 3;

/** Adds to a failed start what the sandbox has probably kept from the server. */
export function explainFailure(fault: ServerFault, server: ServerSettings, { lists, hidden }: Sandbox): ServerFault {
  const because = (cause: string, remedy: string): ServerFault => ({
    problem: `${fault.problem}, probably because ${cause}`,
    remedy,
  });
  const program = findProgram(server.command, { cwd: server.cwd });
  if (NEEDS_SETUID.test(program ?? ""))
    return because(
      "its command needs privileges that no sandbox has",
      'Install it another way, or set "sandbox": "off".',
    );
  const given = [...(program ? [tracePath(program)] : []), ...pathsNamedBy(server)];
  const unseen = given.find(({ real, exists }) => exists && hidden.some((path) => holds(tracePath(path).real, real)));
  if (unseen)
    return because(
      `its sandbox hides ${JSON.stringify(unseen.real)}, as one of the gateway's own files`,
      "Give it a copy outside the gateway's home.",
    );
  if (!lists) return fault;

  const offline = !lists.network && FETCHES.test([basename(server.command), ...server.args].join(" "));
  const named = unlistedPaths(server, lists, program)
    .slice(0, NAMED_PATHS)
    .map((path) => JSON.stringify(path));
  const lacks = [
    ...(offline ? [["has no network", 'Set "network": true in its sandbox.']] : []),
    ...(named.length > 0
      ? [[`does not list ${named.join(" or ")}`, "Add that to sandbox.read or sandbox.write."]]
      : []),
  ];
  if (lacks.length > 0)
    return because(
      `its sandbox ${lacks.map(([what]) => what).join(" and ")}`,
      lacks.map(([, remedy]) => remedy).join(" "),
    );
  const where = "in a sandbox that has only what sandbox.read, sandbox.write and sandbox.network give it";
  return { ...fault, problem: `${fault.problem}, ${where}` };
}

function unlistedPaths(
  { args, cwd }: ServerSettings,
  { read, write }: SandboxLists,
  program: string | undefined,
): string[] {
  try {
    const own = program ? filesOfProgram(program, {}, () => false) : [];
    const shown = [...read, ...write, ...systemFiles(), ...own].map((path) => tracePath(path).real);
    const named = pathsNamedBy({ args, cwd, env: {} }).flatMap(({ real, exists }) => (exists ? real : []));
    return [...new Set(named)].filter((path) => !shown.some((folder) => holds(folder, path)));
  } catch {
    // The start may have failed for want of file descriptors.
    return [];
  }
}
