// Which of the values that a server is given are its secrets.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { isCallerFile, isCredentialHeader, isPath, isSecretName } from "../config/secret-values.js";
import type { EnvPart, ServerSettings } from "../config/settings.js";
import type { Caller } from "../protocol/caller.js";
import { fillValues } from "./caller-values.js";
import { Masker, markerOf, type Secret, SHORT_CHARACTERS } from "./masker.js";

const PROXY_VARIABLE = /proxy$/i;
const AUTH_SCHEME = /^[a-z][\w-]* +(?=\S+$)/i;
/** People leave `/`, `?` and `#` unescaped in a password. After a port, a drive or a `[`, they end the host. */
const URL_PASSWORD =
  /(?<=:\/\/)(?!\[)([^\s:/]*:)([^\s/?#]+|(?!\d+\b|\/)[^\s@]+)(@[\w.[-]*)|([?&;]password=)([^\s&;#]+)/gi;

/** The variables of a process or the headers of a request, filled in. */
type Values = Readonly<Record<string, string>>;

/** For a server that is given `values`. Those that differ by caller were filled in for `caller`. */
export function maskerFor(server: ServerSettings, values: Values, caller?: Caller): Masker {
  const fromFiles = Object.entries(templatesOf(server)).flatMap(([name, parts]) =>
    parts
      .filter((part) => caller && isCallerFile(part))
      .map((part) => ({ name, value: fillValues(server, { text: [part] }, caller).text ?? "" })),
  );
  return new Masker(secretsIn(server, values, fromFiles));
}

/** All that may stand for one of a server's secrets, for any caller. */
export function markersOf(server: ServerSettings): string[] {
  const templates = Object.entries(templatesOf(server));
  const isText = (part: EnvPart): part is string => typeof part === "string";
  const known = Object.fromEntries(templates.map(([name, parts]) => [name, parts.filter(isText).join("")]));
  const secrets = secretsIn(server, server.headers ? known : { ...inheritedProxies(), ...known }, []);
  const names = new Set([
    ...secrets.filter(({ value, between }) => between || value.length >= SHORT_CHARACTERS).map(({ name }) => name),
    // What these will hold is not known yet.
    ...templates.filter(([, parts]) => !parts.every(isText)).map(([name]) => name),
    ...(server.headers ? [spelled(server, "authorization")] : []),
  ]);
  return [...names].map(markerOf);
}

function inheritedProxies(): Values {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => PROXY_VARIABLE.test(name))) as Values;
}

function templatesOf({ headers, env }: ServerSettings): ServerSettings["env"] {
  return headers ?? env;
}

function secretsIn(server: ServerSettings, values: Values, fromFiles: readonly Secret[]): Secret[] {
  const named = Object.entries(values).flatMap(([name, value]) => {
    if (server.headers) return credentialsIn(name, value).map((each) => ({ name, value: each }));
    return isSecretName(name) ? [{ name, value }] : [];
  });
  const whole = [...named, ...fromFiles, ...server.secrets]
    .map(({ name, value }) => ({ name, value: value.trim() }))
    .filter(({ value }) => value !== "" && !isPath(value) && !existsSync(resolve(server.cwd ?? "", value)));
  const passwords = Object.entries(values).flatMap(([name, value]) =>
    // A proxy's URL may lack its scheme.
    [...(PROXY_VARIABLE.test(name) ? `://${value}` : value).matchAll(URL_PASSWORD)].map(
      ([, user, password, host = "", parameter, given]): Secret => ({
        name,
        value: password ?? given ?? "",
        between: [user ?? parameter ?? "", host],
      }),
    ),
  );
  return [...whole, ...passwords].map((secret) => ({ ...secret, name: spelled(server, secret.name) }));
}

function credentialsIn(header: string, value: string): string[] {
  if (!isCredentialHeader(header)) return [];
  if (/^cookie$/i.test(header)) return value.split(";").map((cookie) => cookie.slice(cookie.indexOf("=") + 1));
  return [value.replace(AUTH_SCHEME, "")];
}

/** Headers are sent in lower case, and a marker names one as the server's entry does. */
function spelled({ headers }: ServerSettings, name: string): string {
  if (!headers) return name;
  return [...Object.keys(headers), "Authorization"].find((written) => written.toLowerCase() === name) ?? name;
}
