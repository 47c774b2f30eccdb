import type { JsonObject } from "../../json/json-object.js";
import { JsonScanner, OPEN_OBJECT } from "../../json/json-scanner.js";
import { decodeString, encode, type Json } from "../../json/json-text.js";

export const OWN_SCHEME = "gatehouse";
const SCHEME = /^[A-Za-z][A-Za-z0-9+.-]*(?=:)/;
const PAGE = "ui://";
const WRAPPED = /^(gatehouse:\/\/|ui:\/\/gatehouse\/)([\w-]+)\/(.*)$/s;
/** The start of a JSON string that is a wrapped URI. Some encoders escape slashes. */
const WRAPPED_STRING =
  /(?<!\\)"(?:gatehouse:\\?\/\\?\/([\w-]+)\\?\/(?=[A-Za-z][A-Za-z0-9+.-]*:)|ui:\\?\/\\?\/gatehouse\\?\/([\w-]+)\\?\/)/g;
const COLON = 0x3a;
/** A JSON string that is its own text. Wrapping adds nothing that would need an escape. */
const PLAIN_STRING = /^"[ !#-[\]-~]*"$/;
const LINK = encode("resource_link");

/** In lower case, or empty when the URI has none. */
export function schemeOf(uri: string): string {
  return SCHEME.exec(uri)?.[0].toLowerCase() ?? "";
}

/** Whether it names the page of an MCP App. Hosts take no other scheme for one, so it keeps its own when wrapped. */
export function isPageUri(uri: string): boolean {
  return uri.startsWith(PAGE);
}

/** The server's own URI follows unescaped, so that a wrapped template still expands. */
export function wrapUri(prefix: string, uri: string): string {
  return isPageUri(uri)
    ? `${PAGE}${OWN_SCHEME}/${prefix}/${uri.slice(PAGE.length)}`
    : `${OWN_SCHEME}://${prefix}/${uri}`;
}

export function unwrapUri(wrapped: string): { prefix: string; uri: string } | undefined {
  const [, start = "", prefix, rest] = WRAPPED.exec(wrapped) ?? [];
  return prefix === undefined || rest === undefined
    ? undefined
    : { prefix, uri: isPageUri(start) ? PAGE + rest : rest };
}

/**
 * Gives a server its own URIs back where a client passes them as arguments. Every other byte stays.
 * Another server's URI stays wrapped, since bare it could name something else here.
 */
export function withOwnUris(params: JsonObject, prefix: string | undefined): JsonObject {
  const given = params.get("arguments");
  if (prefix === undefined || !given?.includes(OWN_SCHEME)) return params;
  const scanner = new JsonScanner(given);
  const unwrapped = given.replace(
    WRAPPED_STRING,
    (wrapping: string, owner: string | undefined, pageOwner: string | undefined, start: number) => {
      scanner.position = start;
      scanner.value();
      // An unwrapped key could repeat another, after the checks have passed.
      if ((owner ?? pageOwner) !== prefix || scanner.peek() === COLON) return wrapping;
      return owner ? '"' : `"${PAGE}`;
    },
  );
  return params.with("arguments", unwrapped as Json);
}

/** A quick look at the bytes, which spares most results a second scan. */
export function mayHoldUris(result: JsonObject): boolean {
  return result.members.some(({ value }) => value.includes('"uri"'));
}

/** Rewrites the URIs of resource contents, resource links and embedded resources, in any kind of result. */
export function rewriteUris(result: JsonObject, rewrite: (uri: string) => string): JsonObject {
  const rewritten = (holder: JsonObject, key: string, read: Reader): JsonObject => {
    const items = holder.get(key);
    const changed = items && spliced(items, read, rewrite);
    return changed === undefined ? holder : holder.with(key, changed);
  };
  const all = rewritten(rewritten(rewritten(result, "contents", located), "content", block), "messages", message);
  // A finished task holds its tool's result.
  const inner = result.has("taskId") ? all.object("result") : undefined;
  return inner ? all.with("result", rewritten(inner, "content", block)) : all;
}

/** Reads the scanner's next value, and gives the URI in it that is to be rewritten, with the position of its end. */
type Reader = (scanner: JsonScanner) => Found | undefined;
type Found = { readonly uri: Json; readonly end: number };

/** Gives undefined if no URI changes. It opens no item, since a result may hold many thousands. */
function spliced(items: Json, read: Reader, rewrite: (uri: string) => string): Json | undefined {
  if (!items.startsWith("[")) return undefined;
  const scanner = new JsonScanner(items);
  let [text, copied] = ["", 0];
  for (let more = scanner.enter(); more; more = scanner.next()) {
    const found = read(scanner);
    if (!found) continue;
    const plain = PLAIN_STRING.test(found.uri);
    const uri = plain ? found.uri.slice(1, -1) : decodeString(found.uri);
    const shown = uri === undefined ? uri : rewrite(uri);
    if (shown === uri) continue;
    // The quotes stay where they are, since each piece that is joined costs an object.
    text += items.slice(copied, found.end - found.uri.length + 1) + (plain ? shown : encode(shown).slice(1, -1));
    copied = found.end - 1;
  }
  return copied === 0 ? undefined : ((text + items.slice(copied)) as Json);
}

/** Steps into the next value if it is an object with members. Any other is passed over. */
function enters(scanner: JsonScanner): boolean {
  if (scanner.peek() === OPEN_OBJECT) return scanner.enter();
  scanner.value();
  return false;
}

function under(key: string, read: Reader): Reader {
  return (scanner) => {
    let found: Found | undefined;
    for (let more = enters(scanner); more; more = scanner.next()) {
      if (scanner.key() === key) found = read(scanner);
      else scanner.value();
    }
    return found;
  };
}

const uriValue: Reader = (scanner) => ({ uri: scanner.value(), end: scanner.position });
const located = under("uri", uriValue);
const message = under("content", block);

function block(scanner: JsonScanner): Found | undefined {
  let type: Json | undefined;
  let link: Found | undefined;
  let embedded: Found | undefined;
  for (let more = enters(scanner); more; more = scanner.next()) {
    const key = scanner.key();
    if (key === "uri") link = uriValue(scanner);
    else if (key === "resource") embedded = located(scanner);
    else if (key === "type") type = scanner.value();
    else scanner.value();
  }
  const kind = type === LINK ? "resource_link" : decodeString(type);
  return kind === "resource_link" ? link : kind === "resource" ? embedded : undefined;
}
