import { isUtf8 } from "node:buffer";
import { FLAT, type JsonObject, type Outline, scanMessage } from "../../json/json-object.js";
import { JsonScanner, JsonWidthError } from "../../json/json-scanner.js";
import { BYTES, type Json } from "../../json/json-text.js";
import { isTooWide, MAX_MEMBERS } from "./message-width.js";

const OUTLINE: Outline = (key) => (key === "result" || key === "params" || key === "error" ? FLAT : undefined);
/** Far past what any client can read, and still a small stack for the scanner. */
const MAX_DEPTH = 1_000_000;
const BYTE_ORDER_MARK = "\xef\xbb\xbf";
/** Enough for an envelope's own members. */
const HEAD_BYTES = 100;
const ID_FIRST = /^\{(?:"jsonrpc":"2\.0","id":(\d+)|"id":(\d+),"jsonrpc":"2\.0"),"(?:result|error)":/;
const MESSAGE_START = /\{\s*"(?:jsonrpc|id|result|error)"/;

/** A message of which only the envelope could be read within bounds. */
export class WideMessage {
  constructor(readonly envelope: JsonObject) {}
}

/** Gives undefined for a line that is not a JSON-RPC message. Bytes that are not UTF-8 become U+FFFD. */
export function readLine(bytes: string): JsonObject | WideMessage | undefined {
  const text = validUtf8(bytes.startsWith(BYTE_ORDER_MARK) ? bytes.slice(BYTE_ORDER_MARK.length) : bytes);
  const scanner = new JsonScanner(text, MAX_DEPTH);
  try {
    const message = parse(scanner, OUTLINE);
    return message && isTooWide(message, scanner) ? new WideMessage(message) : message;
  } catch (error) {
    return error instanceof JsonWidthError ? envelopeOf(text) : undefined;
  }
}

/** As `readLine`, for those who have no use for a message that is too wide. */
export function parseLine(bytes: string): JsonObject | undefined {
  const message = readLine(bytes);
  return message instanceof WideMessage ? undefined : message;
}

function parse(scanner: JsonScanner, outline: Outline): JsonObject | undefined {
  const message = scanMessage(scanner, outline, MAX_MEMBERS);
  return message?.get("jsonrpc") === '"2.0"' ? message : undefined;
}

function envelopeOf(text: string): WideMessage | undefined {
  try {
    const envelope = parse(new JsonScanner(text, MAX_DEPTH), FLAT);
    return envelope && new WideMessage(envelope);
  } catch {
    return undefined;
  }
}

function validUtf8(bytes: string): string {
  // Only ASCII is as long in UTF-8 as it is here, and most messages are thus spared a copy.
  if (Buffer.byteLength(bytes) === bytes.length) return bytes;
  const buffer = Buffer.from(bytes, BYTES);
  return isUtf8(buffer) ? bytes : Buffer.from(buffer.toString()).toString(BYTES);
}

/**
 * The id of a line that begins as an answer but is not JSON, as when Python has written NaN into it.
 * An id that comes after the damage is not trusted, since it may be part of the content.
 */
export function idOfGarbledAnswer(bytes: string): number | undefined {
  const match = ID_FIRST.exec(bytes.slice(0, HEAD_BYTES).replaceAll(" ", ""));
  return match ? Number(match[1] ?? match[2]) : undefined;
}

/** The answer that follows a banner which had no line ending. */
export function answerAfterBanner(bytes: string): JsonObject | undefined {
  const start = bytes.search(MESSAGE_START);
  const message = start > 0 ? parseLine(bytes.slice(start)) : undefined;
  return message?.has("method") ? undefined : message;
}

/** An id or a progress token of the gateway's, which some servers give back as a string. NaN for anything else. */
export function ownNumber(value: Json | undefined): number {
  return Number(value?.startsWith('"') ? value.slice(1, -1) : value);
}
