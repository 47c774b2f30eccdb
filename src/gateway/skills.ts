// The Skills extension (SEP-2640). A skill is a folder of resources, so the rules for resources judge it.

import { JsonObject } from "../json/json-object.js";
import { arrayOf, encode, type Json } from "../json/json-text.js";
import { DIRECTORY_READ, SKILL_GET } from "../protocol/methods.js";
import { type Reply, resultOf } from "../protocol/reply.js";

const MANIFEST = "/SKILL.md";
const NAME = /^(?=.{1,64}$)[\da-z]+(?:-[\da-z]+)*$/;
const DIGEST = /^sha256:[\da-f]{64}$/;

/** How one endpoint shows one server's resources to one caller. */
export interface Showing {
  allows(uri: string): boolean;
  outward(uri: string): string;
}

/** The policy judges a folder with a final slash, so that a rule for all that is in it covers it too. */
export function asFolder(uri: string): string {
  return uri.endsWith("/") ? uri : `${uri}/`;
}

export function holdsSkillFiles(method: string): boolean {
  return method === SKILL_GET || method === DIRECTORY_READ;
}

/** For the reply to such a method. */
export function presentSkillFiles(reply: Reply, showing: Showing): Reply {
  if (reply.kind === "error") return reply;
  const skill = reply.body.object("skill");
  const result = withFiles(reply.body, showing);
  return resultOf(skill ? result.with("skill", presentSkill(skill, showing)) : result);
}

/** A skill's entry, with only the files that the caller may read. */
export function presentSkill(skill: JsonObject, showing: Showing): JsonObject {
  return withFiles(withUri(skill, showing), showing);
}

function withFiles(holder: JsonObject, showing: Showing): JsonObject {
  const files = holder.items("resources")?.flatMap((item) => {
    const file = JsonObject.from(item);
    const uri = file?.string("uri");
    if (!file || uri === undefined) return [];
    const allowed = showing.allows(file.string("mimeType") === "inode/directory" ? asFolder(uri) : uri);
    return allowed ? [withUri(file, showing).toJson()] : [];
  });
  return files ? holder.with("resources", arrayOf(files)) : holder;
}

function withUri(holder: JsonObject, { outward }: Showing): JsonObject {
  const uri = holder.string("uri");
  const shown = uri === undefined ? uri : outward(uri);
  return shown === uri ? holder : holder.with("uri", encode(shown));
}

/** What the official client demands of an entry. It throws away a whole list for one that falls short. */
export function isValidSkill(entry: Json): boolean {
  const skill = JsonObject.from(entry);
  const uri = hrefOf(skill);
  const frontmatter = skill?.object("frontmatter");
  if (!skill || !frontmatter || !uri?.endsWith(MANIFEST)) return false;
  const root = uri.slice(0, -MANIFEST.length);
  if (!isValidFrontmatter(frontmatter) || !root.endsWith(`/${frontmatter.string("name")}`)) return false;
  if (skill.string("resources") === "dynamic") return true;
  const files = skill.items("resources")?.map((item) => JsonObject.from(item)) ?? [];
  const uris = new Set(files.map(hrefOf));
  return uris.has(uri) && uris.size === files.length && files.every((file) => isValidFile(file, root));
}

function isValidFrontmatter(frontmatter: JsonObject): boolean {
  const isText = (key: string, most: number): boolean => {
    const text = frontmatter.string(key) ?? "";
    return text !== "" && text.length <= 2 * most && [...text].length <= most;
  };
  const metadata = frontmatter.object("metadata")?.members;
  return (
    NAME.test(frontmatter.string("name") ?? "") &&
    isText("description", 1024) &&
    (!frontmatter.has("compatibility") || isText("compatibility", 500)) &&
    (!frontmatter.has("metadata") || metadata?.every(({ value }) => value.startsWith('"')) === true)
  );
}

function isValidFile(file: JsonObject | undefined, root: string): boolean {
  const uri = hrefOf(file) ?? "";
  const inside = uri.startsWith(`${root}/`) && !/[?#]|\/\/|\/$|%2f|%00/i.test(uri.slice(root.length));
  const size = Number(file?.get("size"));
  return inside && DIGEST.test(file?.string("digest") ?? "") && Number.isSafeInteger(size) && size >= 0;
}

function hrefOf(holder: JsonObject | undefined): string | undefined {
  const uri = holder?.string("uri") ?? "";
  return URL.canParse(uri) ? new URL(uri).href : undefined;
}
