import { isUtf8 } from "node:buffer";
import type { ClientMessage } from "./client-message.js";
import { GatewayError } from "./errors.js";
import { METHODS } from "./methods.js";

const PREFIX = /^mcp-/i;
const ENCODED = /^=\?base64\?(.*)\?=$/;
const PLAIN = /^[\t\x20-\x7e]*$/;

/** The `Mcp-*` headers of a request, by lower-case name. A repeated one is null. */
export type McpHeaders = ReadonlyMap<string, string | null>;

export interface Mirrors {
  readonly headers: McpHeaders;
  /** Whether a missing header is an error. One that is present must always agree. */
  readonly required: boolean;
}

/** Reads Node's raw headers, because its parsed ones join "a" and "b" into an "a, b" that a body could match. */
export function readMcpHeaders(raw: readonly string[]): McpHeaders {
  const headers = new Map<string, string | null>();
  for (let index = 0; index < raw.length; index += 2) {
    const name = raw[index] as string;
    if (name[3] !== "-" || !PREFIX.test(name)) continue;
    const key = name.toLowerCase();
    headers.set(key, headers.has(key) ? null : (raw[index + 1] as string));
  }
  return headers;
}

/** Gives undefined for a value that is neither plain ASCII nor UTF-8 in the base64 form. */
export function decodeHeaderValue(value: string): string | undefined {
  const base64 = ENCODED.exec(value)?.[1];
  if (base64 === undefined) return PLAIN.test(value) ? value : undefined;
  const bytes = Buffer.from(base64, "base64");
  // Node skips what is not base64, so only a value that encodes back to itself has a single reading.
  return bytes.toString("base64") === base64 && isUtf8(bytes) ? bytes.toString() : undefined;
}

export function encodeHeaderValue(text: string): string {
  const plain = PLAIN.test(text) && text === text.trim() && !ENCODED.test(text);
  return plain ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
}

/** `key` is the header's name in lower case. */
export function singleHeader(headers: McpHeaders, key: string): string | undefined {
  const value = headers.get(key);
  if (value === null) throw mismatch(key, "is repeated");
  return value;
}

export function decodedHeader(headers: McpHeaders, key: string): string | undefined {
  const value = singleHeader(headers, key);
  if (value === undefined) return undefined;
  const decoded = decodeHeaderValue(value);
  if (decoded === undefined) throw mismatch(key, "is neither plain ASCII nor a well-formed =?base64?…?=");
  return decoded;
}

/** Checks the three standard mirrors. `version` is the one that the body names, if it names one. */
export function requireAgreement(mirrors: Mirrors, message: ClientMessage, version: string | undefined): void {
  const { headers, required } = mirrors;
  if (version !== undefined)
    requireEqual("mcp-protocol-version", singleHeader(headers, "mcp-protocol-version"), version, required);
  const method = message.kind === "response" ? undefined : message.method;
  requireEqual("mcp-method", singleHeader(headers, "mcp-method"), method, required);
  if (message.kind === "response") return;
  const { nameKey, unmirrored } = METHODS.get(message.method) ?? {};
  if (!nameKey) return;
  requireEqual("mcp-name", decodedHeader(headers, "mcp-name"), message.params.string(nameKey), required && !unmirrored);
}

function requireEqual(key: string, header: string | undefined, body: string | undefined, required: boolean): void {
  if (header === body || (header === undefined && !required)) return;
  throw mismatch(key, header === undefined ? "is missing" : "does not match the body");
}

/** It names the header but not its value, which may be an argument's. */
export function mismatch(key: string, problem: string): GatewayError {
  const name = key.replace(/\b[a-z]/g, (letter) => letter.toUpperCase());
  return new GatewayError("header_mismatch", `The header ${name} ${problem}.`);
}
