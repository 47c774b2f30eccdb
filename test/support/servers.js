// Each server here is `{ command, args, env? }`: an entry of `mcpServers`, or the `server` of startGateway.
import { closeSync, mkdirSync, openSync, readSync, rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { onCleanUp, tempDir } from "./cleanup.js";
import { Feed, lineSplitter, parseOrUndefined } from "./feed.js";
import { projectPath } from "./processes.js";

export const DIALECTS = ["modern", "legacy", "nexus"];

function toFlags(options) {
  return Object.entries(options).flatMap(([key, values]) => {
    const flag = `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    const spell = (value) =>
      value === true ? flag : `${flag}=${typeof value === "object" ? JSON.stringify(value) : value}`;
    return [values]
      .flat()
      .filter((value) => value !== undefined && value !== false)
      .map(spell);
  });
}

/** Follows a file of JSON lines, such as a fixture's journal or an audit log. It is created if need be. */
export function followJsonLines(path, enrich = (entry) => entry) {
  const file = openSync(path, "a+");
  const buffer = Buffer.alloc(1 << 16);
  const decoder = new StringDecoder();
  const take = lineSplitter((line) => feed.push(enrich(JSON.parse(line))));
  let position = 0;
  let following = true;
  const catchUp = () => {
    while (following) {
      const length = readSync(file, buffer, 0, buffer.length, position);
      if (length === 0) return;
      position += length;
      take(decoder.write(buffer.subarray(0, length)));
    }
  };
  const feed = new Feed(path, catchUp);
  const watcher = watch(path, catchUp);
  onCleanUp(() => {
    following = false;
    watcher.close();
    closeSync(file);
    feed.end();
  });
  return feed;
}

/** A line that the server read also shows its message's fields: `id`, `method`, `params`, `result`, `error`. */
const withMessage = (entry) => (entry.event === "line" ? { ...parseOrUndefined(entry.line), ...entry } : entry);

class Fixture {
  #gates;
  #journal;

  constructor(dialect, options) {
    const stateDir = tempDir();
    this.#gates = join(stateDir, "gates");
    mkdirSync(this.#gates);
    this.#journal = followJsonLines(join(stateDir, "journal.jsonl"), withMessage);
    // The only own fields, so that `{ ...fixture, workers: 1 }` is a valid entry of a configuration file.
    this.command = process.execPath;
    this.args = [projectPath("test/fixtures/server.mjs"), ...toFlags({ dialect, stateDir, ...options })];
  }

  /** What all of this server's processes did, in order. */
  get journal() {
    return this.#journal;
  }

  starts() {
    return this.#journal.all({ event: "start" });
  }

  received(pattern) {
    return this.#journal.all({ event: "line", ...pattern });
  }

  calls(name = () => true) {
    return this.received({ method: "tools/call", params: { name } });
  }

  /** Resolves once `count` calls have come to the gate, with the journal entry of the last. */
  async reached(gate, count = 1) {
    return (await this.#journal.waitForCount(count, { event: "waiting", gate })).at(-1);
  }

  open(gate) {
    writeFileSync(join(this.#gates, encodeURIComponent(gate)), "");
  }

  close(gate) {
    rmSync(join(this.#gates, encodeURIComponent(gate)), { force: true });
  }

  /** Starts or stops the NEXUS model's workspace. */
  setWorkspace(running) {
    if (running) this.close("no-workspace");
    else this.open("no-workspace");
  }
}

/** The test server. `options` are its flags in camel case; an array repeats a flag. */
export const fixture = (dialect = "modern", options = {}) => new Fixture(dialect, options);

/** The same server as the child of a shell. The second command keeps the shell from replacing itself. */
export const underShell = ({ command, args }) => ({
  command: "sh",
  args: ["-c", '"$@"; exit $?', "sh", command, ...args],
});

const reference = (name, ...args) => ({
  command: process.execPath,
  args: [projectPath(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});

export const everythingServer = () => reference("everything", "stdio");
export const filesystemServer = (directory = tempDir()) => reference("filesystem", directory);
export const thinkingServer = () => reference("sequential-thinking");
export const memoryServer = () => ({
  ...reference("memory"),
  env: { MEMORY_FILE_PATH: join(tempDir(), "memory.jsonl") },
});
