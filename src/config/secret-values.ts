import { existsSync } from "node:fs";
import { isRecord } from "../json/parse-object.js";
import type { CallerFile, EnvPart, ServerSecret } from "./settings.js";

// Finds the secrets that are written out in a file.

/** What leads the credential in an Authorization header. */
const SCHEME = /^(bearer|basic|token|apikey) +(?=\S)/i;
/** A value that is filled in later, in our words or a client's. */
const REFERENCE = /(?<!\$)\$\{(?![^{}]*:-[^{}])|\{(env|file):|^(\w+ )?(\$[A-Z_][A-Z\d_]*|%\w+%)$/;

/** As in `MYSQL_PASS` and `ADO_PAT`. Alone, `PWD` is a folder. */
const SHORT_SECRET_NAME = /_(pass|passwd|passphrase|pwd|pat)$/i;

/** Secrets that stand inside a longer text. Each pattern has the text before the secret, and then the secret. */
const EMBEDDED = [
  /(:\/\/[^\s/:@[]*:)([^\s/@]+|(?!\d+\b|\/)[^\s@]+)(?=@)/g,
  /((?:^|[?&; ])[\w-]{0,64}(?:key|token|secret|password)=)([^\s&;#]+)/gi,
  /(^[\w-]{0,64}(?:authorization|key|token|secret): *(?:[a-z]+ +)?)(\S+)$/gi,
  /("[\w-]{0,64}(?:key|token|secret|password)" *: *")([^"\\]+)(?=")/gi,
  /(^https?:\/\/[^?#]*\/)((?=[a-z_=-]*[\dA-Z])[\w=-]{32,})(?=[/?]|$)/g,
  /(^https?:\/\/[^?#]*\/|^|[\s=])((?:sk|gh[opsu]|github_pat|glpat|xox[abp])[-_][\w-]{16,})/g,
  /(\bBearer +)([\w.~+/=-]{8,})/g,
];

export function isSecretName(name: string): boolean {
  return /(key|token|secret|password)$/i.test(name);
}

export function isCredentialHeader(name: string): boolean {
  return isSecretName(name) || /(^|-)(auth|authorization|authentication|cookie|credentials?)$/i.test(name);
}

/** A key in base64 may start with a slash too, so an absolute path must name a file's type or a folder that exists. */
export function isPath(value: string): boolean {
  if (/^(~|\.\.?|[a-z]:)[\\/]|^\\\\\w|^\/[\w./-]+\.[a-z]\w{1,4}$/i.test(value)) return true;
  return value.startsWith("/") && existsSync(/^\/[^/]+\//.exec(value)?.[0] ?? value);
}

/** A value from a file, with what `replace` gives in the place of each secret that is written out in it. */
export function replaceSecrets<Value>(value: Value, replace: (secret: ServerSecret) => string, name = ""): Value {
  if (Array.isArray(value)) {
    // Among arguments, a flag names the one after it.
    const words = value.map((item) => (typeof item === "string" ? item : ""));
    const nameAt = (index: number): string =>
      words[index]?.startsWith("--") ? "" : (/^--?([\w-]+)$/.exec(words[index - 1] ?? "")?.[1] ?? "");
    return value.map((item, index) => replaceSecrets(item, replace, nameAt(index))) as Value;
  }
  if (isRecord(value)) {
    const entries = Object.entries(value).map(([key, member]) => [key, replaceSecrets(member, replace, key)]);
    return Object.fromEntries(entries) as Value;
  }
  if (typeof value !== "string" && !(typeof value === "number" && isSecretName(name))) return value;
  const text = String(value);
  const hide = (before: string, secret: string): string =>
    before + (REFERENCE.test(secret) || isPath(secret) ? secret : replace({ name, value: secret }));
  if (
    (isCredentialHeader(name) || SHORT_SECRET_NAME.test(name)) &&
    !REFERENCE.test(text) &&
    !/^(true|false|)$/i.test(text)
  ) {
    const scheme = SCHEME.exec(text)?.[0] ?? "";
    return hide(scheme, text.slice(scheme.length)) as Value;
  }
  return EMBEDDED.reduce(
    (rest, pattern) => rest.replace(pattern, (_, before, secret) => hide(before, secret)),
    text,
  ) as Value;
}

export function holdsSecret(value: unknown): boolean {
  let found = false;
  replaceSecrets(value, () => {
    found = true;
    return "";
  });
  return found;
}

export function isCallerFile(part: EnvPart): part is CallerFile {
  return typeof part === "object" && "file" in part;
}
