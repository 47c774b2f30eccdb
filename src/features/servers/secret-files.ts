import { existsSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import type { Entry } from "../../config/clients/translate.js";
import { absolutePath, homeConfigFile, mapText } from "../../config/located.js";
import { replaceSecrets } from "../../config/secret-values.js";
import type { ConfigEditor } from "../../owner/config-editor.js";
import { makeFolder } from "../../platform/files.js";
import { messageOf, SetupError } from "../../protocol/errors.js";
import type { Fields } from "./entries.js";

export const FILE_REFERENCE = /(?<!\$)\$\{file:([^{}]+)\}/g;
const WITH_FALLBACK = /^\$\{(?:env:)?(\w+):-([^{}]*)\}$/;

/** A name that any system takes for a file. */
function fileName(name: string): string {
  return name
    .replace(/[^\w-]/g, "_")
    .replace(/^(con|prn|aux|nul|com\d|lpt\d)$/i, "$&_")
    .slice(0, 64);
}

/** The files below `secrets/` in the home, in which `add` and `import` keep the servers' keys. */
export class SecretFiles {
  readonly #folder: string;
  readonly #made: string[] = [];

  constructor(private readonly editor: ConfigEditor) {
    this.#folder = join(editor.home, "secrets");
  }

  /** Writes a new file, and gives the placeholder that reads it. */
  keep(server: string, name: string, value: string): string {
    const first = join(this.#folder, fileName(server), fileName(name || "key"));
    for (let copy = 1; ; copy++) {
      const file = copy === 1 ? first : `${first}-${copy}`;
      try {
        makeFolder(dirname(file));
        writeFileSync(file, `${value}\n`, { flag: "wx", mode: 0o600 });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === "EEXIST" && existsSync(file)) continue;
        throw new SetupError(`cannot keep the secret in ${file} (${messageOf(error)}).`);
      }
      this.#made.push(file);
      const { home } = this.editor;
      // A relative path lets the home be moved.
      return `\${file:${this.editor.file === homeConfigFile(home) ? relative(home, file).replaceAll(sep, "/") : file}}`;
    }
  }

  /** The entry, with each secret that is written out in it moved to a file. */
  extractFrom(server: string, fields: Fields): Fields {
    return replaceSecrets(fields, ({ name, value }) => {
      const [, variable, fallback] = WITH_FALLBACK.exec(value) ?? [];
      if (variable && process.env[variable]) return `\${env:${variable}}`;
      if (fallback === undefined && /(?<!\$)\$\{/.test(value)) return value;
      return this.keep(
        server,
        name,
        (fallback ?? value).replaceAll("$${", () => "${"),
      );
    });
  }

  /** Deletes the files that this has written, but for those that the configuration now names. */
  deleteUnused(): void {
    this.delete(this.#made);
  }

  /** The files that were made for a server, of those that its entry names. */
  madeFor({ name, written }: Entry): string[] {
    return this.#namedIn(written.value).filter((file) => dirname(file) === join(this.#folder, fileName(name)));
  }

  #namedIn(value: unknown): string[] {
    const files: string[] = [];
    mapText(value, (text) => {
      for (const [, path = ""] of text.matchAll(FILE_REFERENCE))
        files.push(absolutePath(dirname(this.editor.file), path));
      return text;
    });
    return files;
  }

  /** Deletes those of the files that the configuration does not name. */
  delete(files: readonly string[]): void {
    if (files.length === 0) return;
    // In the file's text, a backslash is written twice.
    const named = this.#namedIn(this.editor.read().replaceAll("\\\\", "\\"));
    for (const file of files.filter((each) => !named.includes(each))) {
      rmSync(file, { force: true });
      const folder = dirname(file);
      if (existsSync(folder) && readdirSync(folder).length === 0) rmdirSync(folder);
    }
  }
}
