import { homedir } from "node:os";
import { basename, dirname, join, sep } from "node:path";
import { tracePath } from "../platform/paths.js";
import { workspaceOf } from "./client-files.js";
import { readText } from "./config-file.js";
import { absolutePath, type Diagnostics, homeOf, isRecord, type Located } from "./located.js";
import { isOwnVariable } from "./names.js";
import type { CallerClaim, CallerFile, EnvPart } from "./settings.js";

const PLACEHOLDER = /(\$\$\{|\$\{file:(?:[^{}]|\$\{[^{}]*\})*\}|\$\{[^{}]*\}|\$\{)/;
const CALLER_PLACEHOLDER = /(\$\{caller\.[^{}]*\})/;
const VARIABLE = /^(?:env:)?([A-Za-z_][\w()]*)(?::-(.*))?$/s;

/** A secret that is kept in a file, as Docker, Kubernetes and systemd keep them. */
export function readSecretFile(path: string, namedAt: Located | string, diagnostics: Diagnostics): string | undefined {
  return readText(path, namedAt, diagnostics)?.replace(/\r?\n$/, "");
}

/** Fills in `${…}`, in one pass. Each method gives undefined for a value that it could not fill. */
export class Substitution {
  /** Every file that was named for its content, and every folder of callers' own files. */
  readonly files = new Set<string>();
  #serversOwn: ReadonlySet<string> = new Set();

  /** With `lenient`, a value that is not to be had is left out in silence: its server will not be started. */
  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly diagnostics: Diagnostics,
    readonly lenient = false,
  ) {}

  /** Runs `read`, in which a `${NAME}` that only the server has stays as written, for the server to fill in. */
  sparing<T>(serversOwn: readonly string[], read: () => T): T {
    this.#serversOwn = new Set(serversOwn);
    const result = read();
    this.#serversOwn = new Set();
    return result;
  }

  /** Every string inside a value, filled in. */
  value(given: Located): unknown {
    const { value } = given;
    if (typeof value === "string") {
      const parts = this.parts(given);
      if (!parts || parts.every((part) => typeof part === "string")) return parts?.join("");
      return this.#refuse(
        given,
        `\${caller.…} is filled in only in "env" and "headers". Pass it to the server in a variable.`,
      );
    }
    if (Array.isArray(value)) {
      const items = value.map((_, index) => this.value(given.at(index)));
      return items.includes(undefined) ? undefined : items;
    }
    if (!isRecord(value)) return value;
    const entries = [...given.members()].map(([key, member]) => [key, this.value(member)]);
    return entries.some(([, member]) => member === undefined) ? undefined : Object.fromEntries(entries);
  }

  /** A variable's value, with gaps for the caller. `callerOnly` is for text that a shell has already expanded. */
  parts(given: Located, callerOnly = false): EnvPart[] | undefined {
    const pieces = String(given.value).split(callerOnly ? CALLER_PLACEHOLDER : PLACEHOLDER);
    const parts = pieces.map((piece, index) => (index % 2 ? this.#fill(piece, given) : piece));
    if (!parts.every((part) => part !== undefined)) return undefined;
    return parts.every((part) => typeof part === "string") ? [parts.join("")] : parts.filter((part) => part !== "");
  }

  has(name: string): boolean {
    return typeof this.env[name] === "string";
  }

  variable(name: string, given: Located, fallback?: string): string | undefined {
    if (isOwnVariable(name))
      return this.#refuse(
        given,
        `${name} is the gateway's own, and is never passed on. Use a variable with another name.`,
      );
    const value = this.has(name) ? this.env[name] : undefined;
    if (fallback !== undefined) return value || fallback;
    return (
      value ??
      this.#lacking(given, `The variable ${name} is not set. Set it where the gateway starts, or write the value here.`)
    );
  }

  #fill(placeholder: string, given: Located): EnvPart | undefined {
    if (placeholder === "$${") return "${";
    const inside = placeholder.slice(2, -1);
    if (inside === "caller.subject") return { caller: "subject" };
    if (/^caller\.claims\../.test(inside)) return { caller: "claim", name: inside.slice("caller.claims.".length) };
    if (inside.startsWith("caller."))
      return this.#refuse(
        given,
        `The caller has only \${caller.subject} and \${caller.claims.NAME}. Write one of those.`,
      );
    if (/^file:[^-]/.test(inside)) return this.#file(given.with(inside.slice("file:".length)));
    if (this.#serversOwn.has(inside) && !this.has(inside)) return placeholder;
    if (inside === "userHome") return homedir();
    if (inside === "pathSeparator" || inside === "/") return sep;
    if (inside === "workspaceFolder" || inside === "workspaceFolderBasename") {
      const folder = this.#workspace(given);
      return folder && inside === "workspaceFolderBasename" ? basename(folder) : folder;
    }
    if (placeholder === "${" && String(given.value).includes("${{"))
      return this.#lacking(
        given,
        `\${{ … }} is a secret that only Continue can look up. Put it in a variable and write \${NAME}.`,
      );
    if (/^input:[\w.-]+$/.test(inside))
      return this.#lacking(
        given,
        `${placeholder} asks an editor to prompt for a value, which a gateway cannot do. Put the value in a variable and write \${NAME}.`,
      );
    const [, name, fallback] = VARIABLE.exec(inside) ?? [];
    if (name) return this.variable(name, given, fallback);
    return this.#refuse(
      given,
      `This holds a \${ that Gatehouse cannot fill in. Write \${NAME}, \${env:NAME} or \${NAME:-default}, or $\${ for the characters themselves.`,
    );
  }

  #file(given: Located): string | CallerFile | undefined {
    const parts = this.parts(given);
    if (!parts || this.lenient) return undefined;
    const { GATEHOUSE_SECRET_FILE, GATEHOUSE_PREVIOUS_SECRET_FILE } = this.env;
    const own = [join(homeOf(this.env), "secret.json"), GATEHOUSE_SECRET_FILE, GATEHOUSE_PREVIOUS_SECRET_FILE];
    const forbidden = own.flatMap((file) => (file ? tracePath(absolutePath(process.cwd(), file)).real : []));
    if (!parts.every((part) => typeof part === "string")) return this.#callerFile(given, parts, forbidden);
    const path = absolutePath(given.origin.folder, parts.join(""));
    if (forbidden.includes(tracePath(path).real))
      return this.#refuse(given, `${path} holds the gateway's own secret, which is never passed on. Use another file.`);
    this.files.add(path);
    const text = readSecretFile(path, given, this.diagnostics);
    return text?.includes("\0") ? this.#refuse(given, `${path} holds a NUL character. Save it as UTF-8 text.`) : text;
  }

  #callerFile(given: Located, parts: readonly EnvPart[], forbidden: string[]): CallerFile | undefined {
    if (parts.some((part) => typeof part === "object" && "file" in part))
      return this.#refuse(given, `The path of a \${file:…} cannot come from a caller's file.`);
    const firstGap = parts.findIndex((part) => typeof part !== "string");
    // With a stand-in for the caller, so that a last slash is kept.
    const start = absolutePath(given.origin.folder, `${parts.slice(0, firstGap).join("")}_`);
    this.files.add(dirname(start));
    return { file: [start.slice(0, -1), ...(parts.slice(firstGap) as (string | CallerClaim)[])], forbidden };
  }

  #workspace(given: Located): string | undefined {
    const workspace = workspaceOf(given.origin.folder);
    if (workspace === undefined)
      return this.#lacking(
        given,
        `\${workspaceFolder} has no meaning in a file outside a project. Write the folder's path.`,
      );
    this.diagnostics.notice(undefined, `\${workspaceFolder} is taken to be ${workspace}.`);
    return workspace;
  }

  #lacking(given: Located, message: string): undefined {
    return this.lenient ? undefined : this.#refuse(given, message);
  }

  #refuse(given: Located, message: string): undefined {
    this.diagnostics.error(given, message);
    return undefined;
  }
}
