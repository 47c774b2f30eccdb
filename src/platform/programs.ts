import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { join, posix, win32 } from "node:path";
import crossSpawn from "cross-spawn";
import { permits } from "./paths.js";

const WINDOWS_PROGRAM = /\.(?:com|exe|bat|cmd)$/i;
const SHEBANG_BYTES = 256;
const SHEBANG = /^#!\s*(\S+)(?:[ \t]+(?:-\S+[ \t]+)*(\S+))?/;

/** The environment and folder in which a command would run. They default to this process's own. */
export interface Place {
  readonly env?: NodeJS.ProcessEnv | undefined;
  readonly cwd?: string | undefined;
}

/** The files that a command may name, in order. Windows itself would try the current folder before the PATH. */
export function programCandidates(
  command: string,
  { env = process.env, cwd = process.cwd() }: Place,
  platform = process.platform,
): string[] {
  if (platform !== "win32") {
    const folders = command.includes("/") ? [""] : (env.PATH ?? "/bin:/usr/bin").split(":");
    return folders.map((folder) => posix.resolve(cwd, folder, command));
  }
  const list = (variable: string): string[] | undefined =>
    Object.entries(env)
      .find(([name]) => name.toUpperCase() === variable)?.[1]
      ?.replaceAll('"', "")
      .split(";");
  const extensions = list("PATHEXT")?.filter(Boolean) ?? [".COM", ".EXE", ".BAT", ".CMD"];
  const folders = /[\\/]/.test(command) ? [cwd] : (list("PATH") ?? []).filter(win32.isAbsolute);
  const named = (suffix: string): string[] => folders.map((folder) => win32.resolve(folder, command + suffix));
  const extended = folders.flatMap((folder) => extensions.map((suffix) => win32.resolve(folder, command + suffix)));
  // Beside npx.cmd lies a shell script named npx, which Windows cannot run.
  return WINDOWS_PROGRAM.test(command) ? named("") : [...extended, ...named("")];
}

export function findProgram(command: string, place: Place = {}): string | undefined {
  return programCandidates(command, place).find((file) => permits(file, "X_OK") && statSync(file).isFile());
}

/** What a script's first line names, such as `["/usr/bin/env", "node"]`. */
export function shebangOf(file: string): [interpreter?: string, argument?: string] {
  const start = Buffer.alloc(SHEBANG_BYTES);
  const descriptor = openSync(file, "r");
  try {
    const line = start.toString("utf8", 0, readSync(descriptor, start));
    return (SHEBANG.exec(line)?.slice(1) ?? []) as [string?, string?];
  } finally {
    closeSync(descriptor);
  }
}

/** Node's `spawn`, which on Windows also runs `.cmd` files and scripts, and never looks in the current folder. */
export function spawnProgram(command: string, args: readonly string[], options: SpawnOptions & Place): ChildProcess {
  if (process.platform !== "win32") return spawn(command, args, options);
  const [program, ...script] = windowsCommand(command, options);
  // No file lies below another file, so this fails as a missing program does.
  if (program === undefined) return spawn(join(process.execPath, "missing"), options);
  // The variable keeps cmd.exe, and what it starts, from looking in the current folder too.
  const env = { ...(options.env ?? process.env), NoDefaultCurrentDirectoryInExePath: "1" };
  return crossSpawn(program, [...script, ...args], { windowsHide: true, ...options, env });
}

/** cross-spawn would find a script's interpreter by itself, but in the current folder first. */
function windowsCommand(command: string, place: Place): string[] {
  const file = findProgram(command, place);
  if (file === undefined) return [];
  const [interpreter, argument] = WINDOWS_PROGRAM.test(file) ? [] : shebangOf(file);
  if (interpreter === undefined) return [file];
  const program = findProgram(posix.basename(interpreter.endsWith("/env") ? (argument ?? "") : interpreter), place);
  return program === undefined ? [] : [program, file];
}

/** One of Windows' own programs, such as `icacls.exe`. */
export function systemProgram(name: string): string {
  return win32.join(process.env.SystemRoot ?? "C:\\Windows", "System32", name);
}
