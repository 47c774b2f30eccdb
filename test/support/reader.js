// Follows a page of the manual as its reader would, typing each command as it stands there.
import { readFileSync } from "node:fs";
import { delimiter } from "node:path";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "./cleanup.js";
import { OAuthClient } from "./login.js";
import { freePort, projectPath, runProcess, startProcess } from "./processes.js";
import { modernClient } from "./raw-clients.js";
import { userWithManager, writeProgram } from "./service.js";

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

/**
 * A reader's options for a new account, with the built `gatehouse`, a stand-in service manager and the given tunnel
 * engines. Its `npx` runs the project's copy of a server, and asks no registry. More programs can go in `bin`.
 */
export async function newAccount(...engines) {
  const [cwd, bin] = [tempDir(), tempDir()];
  const node = `exec '${process.execPath}'`;
  writeProgram(bin, "gatehouse", `${node} '${projectPath("dist/cli/main.js")}' "$@"`);
  writeProgram(bin, "npx", `name=$2; shift 2; ${node} '${projectPath("node_modules")}'/"$name"/dist/index.js "$@"`);
  const PATH = [bin, ...engines.map(({ folder }) => folder), process.env.PATH].join(delimiter);
  const env = { ...engines[0]?.env, ...userWithManager({ HOME: cwd, PATH }), GATEHOUSE_PORT: await freePort() };
  return { cwd, env, bin };
}

/** The test fails unless it takes every command of the page, in order. `words` replaces ports and the like. */
export class Reader {
  #commands;

  constructor(page, { cwd = projectPath("."), env, words = {}, commands = commandsOf(page) } = {}) {
    Object.assign(this, { page, cwd, words, env: { ...env } });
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

  /** Starts the next command on a terminal, where it asks questions and prints codes. */
  startOnTerminal(part) {
    return startProcess("script", ["-qec", this.take(part), "/dev/null"], this);
  }

  /** Runs a command that is not in the page's blocks, and gives its output. */
  async aside(line) {
    const ended = await runProcess("sh", ["-c", line], this);
    expect(ended.code, `${line}\n${ended.stdout}${ended.stderr}`).toBe(0);
    return ended.stdout;
  }
}

/** Signs a client in with a code, and gives it. */
export async function signedIn(origin, code) {
  const { access_token: token } = await (await OAuthClient.register({ origin })).signIn(code);
  return modernClient(`${origin}/mcp`, { token });
}
