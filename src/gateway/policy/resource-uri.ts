// The gateway cannot know how a server reads a URI. So an allow rule must hold for every reading, and a deny rule for any.
import { compileGlob, type Glob } from "./glob.js";

export const MAX_URI_LENGTH = 8192;

const PERCENT = 0x25;
const DOT_SEGMENT = /(?:^|[/:=?#])\s*\.\.?\s*(?:$|[/?#;&])/;
const PLAIN = /^\/?[\w-]+(?:[./ ][\w-]+)*$/;
const CONTROL = /\p{Cc}/u;
/** No language stacks more marks than this (UAX 15), and the time to normalize them grows as their square. */
const STACKED_MARKS = /[\p{M}\uff9e\uff9f]{31}/u;

/** Whether a URI might lead outside what its text seems to name. No allow rule matches such a one. */
export function isEvasive(uri: string): boolean {
  if (uri.length > MAX_URI_LENGTH) return true;
  const text = decoded(uri);
  return DOT_SEGMENT.test(text) || CONTROL.test(text);
}

/** `*.md` must not let in `secret.key?.md`, so the part before any query has to match by itself too. */
export function compileAllowedUri(pattern: string): Glob {
  const whole = compileGlob(pattern);
  const path = compileGlob(before(pattern, /[?#]/));
  return (uri) => whole(uri) && path(before(uri, /[?#]/));
}

/** The result is to be tried on each of a URI's `readingsOf`. */
export function compileDeniedUri(pattern: string): Glob {
  const forms = [pattern, parsed(pattern)].map(folded);
  const globs = [...new Set([pattern, ...forms, ...forms.map(withoutFinalSlash)])].map(compileGlob);
  return (reading) => globs.some((glob) => glob(reading));
}

/** Most arguments are words or paths like this, which have no other reading but for their case. */
export function isPlain(text: string): boolean {
  return PLAIN.test(text);
}

/** What a server might take a URI to mean. */
export function readingsOf(uri: string): string[] {
  if (isPlain(uri)) return uri === uri.toLowerCase() ? [uri] : [uri, uri.toLowerCase()];
  const readings = new Set([uri]);
  for (const spelling of new Set([uri, parsed(uri), parsed(decoded(uri))])) {
    // A server may cut before or after it decodes.
    for (const part of cuts(spelling)) {
      for (const reading of cuts(folded(part))) readings.add(reading).add(withoutFinalSlash(reading));
    }
  }
  return [...readings];
}

function cuts(uri: string): Set<string> {
  return new Set([uri, before(uri, /#/), before(uri, /[?#]/), before(uri, /[?#;]/)]);
}

function before(text: string, delimiter: RegExp): string {
  const at = text.search(delimiter);
  return at < 0 ? text : text.slice(0, at);
}

function withoutFinalSlash(uri: string): string {
  return uri.replace(/(?<!\*)\/$/, "");
}

/** As a URL parser sees it: no default port, no user, no `localhost` in a file URL. */
function parsed(uri: string): string {
  if (!URL.canParse(uri)) return uri;
  const url = new URL(uri);
  url.username = "";
  url.password = "";
  return url.href;
}

/** Common file systems ignore case and doubled slashes, and Windows and DNS ignore a dot that ends a name. */
function folded(uri: string): string {
  return decoded(uri)
    .trim()
    .toLowerCase()
    .replace(/(?<![. *])[. ]+(?=[/:]|$)/g, "")
    .replace(/\/+/g, "/");
}

/** Undoes percent-encoding of any depth in one pass, and drops the tabs and line breaks that URL parsers drop. */
function decoded(uri: string): string {
  if (!/[^!-$&-[\]-~]/.test(uri)) return uri;
  const bytes = Buffer.from(normalized(uri));
  let length = 0;
  for (const byte of bytes) {
    bytes[length++] = byte;
    for (;;) {
      const last = bytes[length - 1];
      if (last === 0x09 || last === 0x0a || last === 0x0d) length--;
      if (bytes[length - 3] !== PERCENT) break;
      const digits = bytes.toString("latin1", length - 2, length);
      if (!/^[\da-f]{2}$/i.test(digits)) break;
      length -= 2;
      bytes[length - 1] = Number.parseInt(digits, 16);
    }
  }
  return normalized(bytes.toString("utf8", 0, length)).replaceAll("\\", "/");
}

/** Text that cannot be normalized quickly becomes a control character, which makes it evasive. */
function normalized(text: string): string {
  return STACKED_MARKS.test(text) ? "\0" : text.normalize("NFKC");
}
