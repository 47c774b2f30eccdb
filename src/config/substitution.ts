import { homedir } from "node:os";
import { basename, dirname, join, sep } from "node:path";
import { isRecord } from "../json/parse-object.js";
import { tracePath } from "../platform/paths.js";
import { messageOf } from "../protocol/errors.js";
import { readText } from "./config-file.js";
import { type Diagnostics, isPassingFault, type Place } from "./diagnostics.js";
import { absolutePath, homeOf, type Located } from "./located.js";
import { isOwnVariable } from "./names.js";
import { isCallerFile, isSecretName } from "./secret-values.js";
import type { CallerClaim, CallerFile, EnvPart, ServerSecret } from "./settings.js";

const PLACEHOLDER = /(\$\$\{|\$\{file:(?:[^{}]|\$\{[^{}]*\})*\}|\$\{[^{}]*\}|\$\{)/;
const CALLER_PLACEHOLDER = /(\$\{caller\.[^{}]*\})/;
const VARIABLE = /^(?:env:)?([A-Za-z_][\w()]*)(?::-(.*))?$/s;

/** Text that comes through a substitution unchanged. */
export function asWritten(text: string): string {
  return text.replaceAll("${", () => "$${");
}

/** Fills in `${…}`, in one pass. Each method gives undefined for a value that it could not fill. */
export class Substitution {
  /** The values that came from a file, or from a variable with a secret's name. */
  readonly secrets: ServerSecret[] = [];
  /** For one server's substitution, what was not to be had. */
  readonly lacks: { readonly where: Place; readonly message: string }[] = [];
  #serversOwn: ReadonlySet<string> = new Set();

  /** `files` gathers every file that is named for its content, and every folder of callers' own files. */
  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly diagnostics: Diagnostics,
    readonly files = new Set<string>(),
    private readonly isServers = false,
  ) {}

  /** One in which a variable or file that is not to be had is no error, but stops that server alone. */
  forServer(): Substitution {
    return new Substitution(this.env, this.diagnostics, this.files, true);
  }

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

  /** A variable that a text names with no default, and that is set to nothing. */
  blankIn({ value }: Located): string | undefined {
    const named = typeof value === "string" ? [...value.matchAll(/\$\{(?:env:)?(\w+)\}/g)] : [];
    return named.map(([, name = ""]) => name).find((name) => this.env[name] === "");
  }

  variable(name: string, given: Located, fallback?: string): string | undefined {
    if (isOwnVariable(name))
      return this.#refuse(
        given,
        `${name} is the gateway's own, and is never passed on. Use a variable with another name.`,
      );
    const value = this.has(name) ? this.env[name] : undefined;
    if (value && isSecretName(name)) this.#noteSecret(given, name, value);
    if (fallback !== undefined) return value || fallback;
    return (
      value ??
      this.lack(given, `The variable ${name} is not set. Set it where the gateway starts, or write the value here.`)
    );
  }

  /** A file's text without its final newline, which is how Docker, Kubernetes and systemd keep a secret. */
  fileText(path: string, where: Place): string | undefined {
    this.files.add(path);
    try {
      return readText(path).replace(/\r?\n$/, "");
    } catch (error) {
      // The reload is then tried again, and the server goes on as it is.
      if (isPassingFault(error)) return void this.diagnostics.error(where, messageOf(error), error);
      return this.lack(where, messageOf(error));
    }
  }

  lack(where: Place, message: string): undefined {
    if (!this.isServers) return this.#refuse(where, message);
    this.lacks.push({ where, message });
    return undefined;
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
    // Where there is a project, the file's translation has already put it in.
    if (/^workspace(Folder|FolderBasename|Path)$/.test(inside))
      return this.lack(given, `${placeholder} has no meaning in a file outside a project. Write the folder's path.`);
    if (placeholder === "${" && String(given.value).includes("${{"))
      return this.lack(
        given,
        `\${{ … }} is a secret that only Continue can look up. Put it in a variable and write \${NAME}.`,
      );
    if (/^input:[\w.-]+$/.test(inside))
      return this.lack(
        given,
        `${placeholder} asks an editor to prompt for a value, which a gateway cannot do. Put the value in a variable and write \${NAME}.`,
      );
    if (/^(command:|config:|workspaceFolder:|user_config\.)[^-]/.test(inside))
      return this.lack(
        given,
        `${placeholder} is a value that only its own client can look up. Put it in a variable and write \${NAME}.`,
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
    if (!parts) return undefined;
    const { GATEHOUSE_SECRET_FILE, GATEHOUSE_PREVIOUS_SECRET_FILE } = this.env;
    const own = [join(homeOf(this.env), "secret.json"), GATEHOUSE_SECRET_FILE, GATEHOUSE_PREVIOUS_SECRET_FILE];
    const forbidden = own.flatMap((file) => (file ? tracePath(absolutePath(process.cwd(), file)).real : []));
    if (!parts.every((part) => typeof part === "string")) return this.#callerFile(given, parts, forbidden);
    const path = absolutePath(given.origin.folder, parts.join(""));
    if (forbidden.includes(tracePath(path).real))
      return this.#refuse(given, `${path} holds the gateway's own secret, which is never passed on. Use another file.`);
    const text = this.fileText(path, given);
    if (text?.includes("\0")) return this.lack(given, `${path} holds a NUL character. Save it as UTF-8 text.`);
    if (text) this.#noteSecret(given, basename(path), text);
    return text;
  }

  #callerFile(given: Located, parts: readonly EnvPart[], forbidden: string[]): CallerFile | undefined {
    if (parts.some(isCallerFile))
      return this.#refuse(given, `The path of a \${file:…} cannot come from a caller's file.`);
    const firstGap = parts.findIndex((part) => typeof part !== "string");
    // With a stand-in for the caller, so that a last slash is kept.
    const start = absolutePath(given.origin.folder, `${parts.slice(0, firstGap).join("")}_`);
    this.files.add(dirname(start));
    return { file: [start.slice(0, -1), ...(parts.slice(firstGap) as (string | CallerClaim)[])], forbidden };
  }

  #noteSecret({ path }: Located, source: string, value: string): void {
    const holder = ["env", "headers"].includes(String(path.at(-2))) ? path.at(-1) : undefined;
    this.secrets.push({ name: typeof holder === "string" ? holder : source, value });
  }

  #refuse(where: Place, message: string): undefined {
    this.diagnostics.error(where, message);
    return undefined;
  }
}
