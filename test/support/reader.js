// Follows a page of the manual as its reader would, typing each command as it stands there.
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "./cleanup.js";
import { OAuthClient } from "./login.js";
import { projectPath, runProcess, startProcess } from "./processes.js";
import { modernClient } from "./raw-clients.js";

const FILE_LANGUAGES = ["json", "jsonc"];

function blocksOf(page) {
  const text = readFileSync(projectPath(page), "utf8").replaceAll("\r\n", "\n");
  return [...text.matchAll(/^ *```(\w+)\n(.*?)^ *```/gms)].map(([, language, body]) => ({ language, body }));
}

/** Each line of each block that is for `shell`. For sh, that is any that names a language and is not a file. */
export function commandsOf(page, shell = "sh") {
  return blocksOf(page)
    .filter(
      ({ language }) => !FILE_LANGUAGES.includes(language) && (language === "powershell") === (shell === "powershell"),
    )
    .flatMap(({ body }) => body.trim().split("\n"))
    .map((line) => line.replace(/ +# .*/, ""));
}

/** A folder for the PATH that holds the built `gatehouse`. */
export function installedCommand() {
  const folder = tempDir();
  const script = `#!/bin/sh\nexec '${process.execPath}' '${projectPath("dist/cli/main.js")}' "$@"\n`;
  writeFileSync(join(folder, "gatehouse"), script, { mode: 0o755 });
  return folder;
}

/** A home in which `npx` finds the project's servers, and asks no registry. */
export function homeWithServers() {
  const home = tempDir();
  symlinkSync(projectPath("node_modules"), join(home, "node_modules"));
  return { cwd: home, env: { HOME: home, npm_config_offline: "true", npm_config_update_notifier: "false" } };
}

/** The test fails unless it takes every command of the page, in order. `words` replaces ports and the like. */
export class Reader {
  #commands;

  constructor(page, { cwd = projectPath("."), env, path = [], words = {}, commands = commandsOf(page) } = {}) {
    Object.assign(this, { page, cwd, words });
    this.env = { ...env, PATH: [...path, env?.PATH ?? process.env.PATH].join(delimiter) };
    this.#commands = commands;
    onTestFinished(() => expect(this.#commands, `commands of ${page} that were not run`).toEqual([]));
  }

  /** Gives the next command, which must hold `part`. */
  take(part, words) {
    expect(this.#commands[0], `the next command of ${this.page}`).toContain(part);
    return Object.entries({ ...this.words, ...words }).reduce(
      (line, [word, value]) => line.replaceAll(word, value),
      this.#commands.shift(),
    );
  }

  /** Runs the next command, which must end with the status `code`, and gives its output. */
  async run(part, { words, code = 0 } = {}) {
    const line = this.take(part, words);
    const [, variable] = /^export (\w+)=/.exec(line) ?? [];
    const ended = await runProcess("sh", ["-c", variable ? `${line}; printf %s "$${variable}"` : line], this);
    expect(ended.code, `${line}\n${ended.stdout}${ended.stderr}`).toBe(code);
    if (variable) this.env[variable] = ended.stdout;
    return ended.stdout;
  }

  /** Starts the next command, which keeps running. */
  start(part, { env } = {}) {
    const line = `exec env ${this.take(part).replace(/ &$/, "")}`;
    return startProcess("sh", ["-c", line], { cwd: this.cwd, env: { ...this.env, ...env } });
  }

  /** Saves the file that the page shows, at a path from the working folder. */
  save(path) {
    const [file] = blocksOf(this.page).filter(({ language }) => FILE_LANGUAGES.includes(language));
    writeFileSync(join(this.cwd, path), file.body);
  }
}

/** Signs a client in with a code, and gives it. */
export async function signedIn(origin, code) {
  const { access_token: token } = await (await OAuthClient.register({ origin })).signIn(code);
  return modernClient(`${origin}/mcp`, { token });
}
