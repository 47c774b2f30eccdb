import { type JSONPath, parse } from "jsonc-parser";
import type * as z from "zod";
import { Diagnostics } from "../../config/diagnostics.js";
import { editJson } from "../../config/json-edit.js";
import { readLayers, type Sources } from "../../config/layers.js";
import { absolutePath, mapText } from "../../config/located.js";
import { asWritten, Substitution } from "../../config/substitution.js";
import { usageOf } from "../../config/values.js";

/** Hosted agents give up on a call after a minute or so. */
const DETACH_AFTER = "45s";

/** The file's text with what `up` was given, by flags and by variables. */
export function withGivenSettings(text: string, sources: Sources): string {
  const { schema } = sources;
  const set = (path: JSONPath, value: unknown): void => {
    text = editJson(text, path, value);
  };
  for (const [key, value] of givenTo(sources)) {
    if (key === "limits")
      for (const [name, limit] of Object.entries(Object(value))) set([key, name], forFile(limit, schema.limits[name]));
    else set([key], forFile(value, schema.file[key]));
    if (typeof value === "boolean") set([oppositeOf(key)], undefined);
  }
  return text;
}

/** Weakest first. */
function givenTo(sources: Sources): [string, unknown][] {
  const diagnostics = new Diagnostics();
  const context = { diagnostics, substitution: new Substitution(sources.env, diagnostics) };
  const { layers } = readLayers({ ...sources, configText: "{}" }, context);
  if (diagnostics.failed) throw diagnostics.toError();
  const given = layers.toReversed().flatMap((layer) => [...layer]);
  return given.filter(([key]) => key !== "config").map(([key, { value }]) => [key, value]);
}

/** A number or a switch stands there as one, and a path must hold from any folder. */
function forFile(value: unknown, type: z.ZodType | undefined): unknown {
  const read = type?.safeParse(value).data;
  if (typeof read === "boolean" || (typeof read === "number" && String(read) === value)) return read;
  return mapText(usageOf(type).flag === "<file>" ? absolutePath(process.cwd(), String(value)) : value, asWritten);
}

/** Such as `noCompress` for `compress`, and the other way. */
function oppositeOf(key: string): string {
  return /^no[A-Z]/.test(key)
    ? key.charAt(2).toLowerCase() + key.slice(3)
    : `no${key.charAt(0).toUpperCase()}${key.slice(1)}`;
}

/** Turns the login on wherever nothing else lets clients in, and detaches long calls behind a new tunnel. */
export function withServiceDefaults(text: string, sources: Sources): { text: string; notices: string[] } {
  const { schema } = sources;
  const given = Object.fromEntries(givenTo(sources));
  const saved = parse(text);
  const hasOther = saved.issuer !== undefined || saved.noAuth === true || saved.auth === false;
  if ("login" in schema.file && !given.login) text = editJson(text, ["login"], hasOther ? undefined : true);
  const opensTunnel = given.tunnel !== undefined && given.tunnel !== "off";
  if (!("detachAfter" in schema.file && opensTunnel) || saved.detachAfter !== undefined) return { text, notices: [] };
  const notice = `It now has "detachAfter": "${DETACH_AFTER}", so an agent collects a longer call's result with get_result, and does not time out.`;
  return { text: editJson(text, ["detachAfter"], DETACH_AFTER), notices: [notice] };
}
