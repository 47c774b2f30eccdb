import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "jsonc-parser";
import { expect } from "vitest";
import { newSecret, projectPath, runGatehouse, startGateway, startProcess, tempDir } from "../../support/index.js";

export const KEY = "first-key-0123456789abcdef";
export const ref = (inside) => `\${${inside}}`;
export const wordsOf = ({ command, args }) => ["--", command, ...args];

/** A user with a home folder of their own, who keeps their servers in the gateway's home. */
export class Owner {
  folder = tempDir();
  home = join(this.folder, ".gatehouse");
  file = join(this.home, "config.json");
  secret = newSecret();
  env = { HOME: this.folder, XDG_CONFIG_HOME: join(this.folder, ".config"), GATEHOUSE_SANDBOX: "off" };

  /** Takes a path below the user's home folder. */
  write(path, content) {
    const file = join(this.folder, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content, null, 2));
    return file;
  }

  configure(content) {
    this.write(".gatehouse/config.json", content);
  }

  get text() {
    return existsSync(this.file) ? readFileSync(this.file, "utf8") : "";
  }

  get servers() {
    return parse(this.text, [], { allowTrailingComma: true })?.mcpServers ?? {};
  }

  /** The files in the gateway's home that hold a text. */
  holding(text) {
    const entries = existsSync(this.home) ? readdirSync(this.home, { recursive: true, withFileTypes: true }) : [];
    const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    return files.filter((file) => readFileSync(file, "utf8").includes(text));
  }

  run(args, { env, ...options } = {}) {
    const { home, secret } = this;
    return runGatehouse(args, { home, secret, cwd: this.folder, env: { ...this.env, ...env }, ...options });
  }

  /** Gives the output of a command that must succeed. */
  async ok(args, options) {
    const { code, stdout, stderr } = await this.run(args, options);
    expect({ code, stderr }).toMatchObject({ code: 0 });
    return stdout;
  }

  /** Gives the message of a command that must fail and leave the file as it was. */
  async refusal(args, options) {
    const before = this.text;
    const { code, stderr } = await this.run(args, options);
    expect([code, this.text]).toEqual([2, before]);
    return stderr;
  }

  /** Starts a command and leaves it running. With `terminal`, all that it writes is on its `stdout`. */
  start(args, { terminal } = {}) {
    const words = [process.execPath, projectPath("dist/cli/main.js"), ...args];
    const [command, ...rest] = terminal
      ? ["script", "-qec", words.map((word) => `'${word}'`).join(" "), "/dev/null"]
      : words;
    return startProcess(command, rest, {
      env: { ...this.env, GATEHOUSE_HOME: this.home, GATEHOUSE_SECRET: this.secret },
    });
  }

  serve(options) {
    return startGateway({ home: this.home, secret: this.secret, env: this.env, defaults: true, ...options });
  }
}
