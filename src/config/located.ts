import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { isRecord } from "../json/parse-object.js";
import { quote } from "../protocol/errors.js";

export type Path = readonly PropertyKey[];

/** Where values come from: the flags, one variable, or the file. */
export interface Origin {
  readonly kind: "flag" | "variable" | "file";
  /** What relative paths start from. */
  readonly folder: string;
  readonly file?: string;
  describe(path: Path): string;
}

export function formatPath(path: Path): string {
  const step = (key: PropertyKey): string => {
    if (typeof key !== "string") return `[${String(key)}]`;
    return /^[\w$-]{1,64}$/.test(key) ? `.${key}` : `[${quote(key)}]`;
  };
  return path.map(step).join("").replace(/^\./, "");
}

export function absolutePath(folder: string, path: string): string {
  return resolve(folder, path.replace(/^~(?=$|[\\/])/, homedir));
}

/** Where the secret, the ledger and the control sockets are. */
export function homeOf(env: NodeJS.ProcessEnv): string {
  return absolutePath(process.cwd(), env.GATEHOUSE_HOME || "~/.gatehouse");
}

/** The file that the gateway serves when it is given no other, and no command. */
export function homeConfigFile(home: string): string {
  return join(home, "config.json");
}

/** A value with each text in it changed. */
export function mapText<Value>(value: Value, change: (text: string) => string): Value {
  if (typeof value === "string") return change(value) as Value;
  if (Array.isArray(value)) return value.map((item) => mapText(item, change)) as Value;
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, mapText(member, change)])) as Value;
}

/** A value as the user gave it, not yet checked, with the place where it stands. */
export class Located {
  constructor(
    readonly value: unknown,
    readonly origin: Origin,
    readonly path: Path = [],
  ) {}

  get place(): string {
    return this.origin.describe(this.path);
  }

  at(...path: Path): Located {
    const value = path.reduce<unknown>((inner, key) => Object(inner)[key], this.value);
    return new Located(value, this.origin, [...this.path, ...path]);
  }

  with(value: unknown): Located {
    return new Located(value, this.origin, this.path);
  }

  /** The members of an object; nothing for any other value. */
  members(): Map<string, Located> {
    const entries = isRecord(this.value) ? Object.entries(this.value) : [];
    return new Map(entries.filter(([, value]) => value !== undefined).map(([key]) => [key, this.at(key)]));
  }
}
