// Opening a value costs some hundred bytes, and `{},` is three. So what the gateway would open is counted first.

import type { JsonObject } from "../../json/json-object.js";
import { JsonScanner, OPEN_ARRAY, OPEN_OBJECT } from "../../json/json-scanner.js";

export const MAX_MEMBERS = 10_000;
const MAX_ITEMS = 100_000;
const MAX_VALUES = 1_000_000;
/** A list, its items, and their schemas or `_meta`. What lies deeper stays bytes. */
const OPENED_LEVELS = 3;

/** The members that are ever opened. All others, such as `structuredContent`, may be of any width. */
const OPENED: Readonly<Record<string, readonly string[]>> = {
  result: [
    ...["_meta", "capabilities", "serverInfo", "supportedVersions", "inputRequests"],
    ...["tools", "prompts", "resources", "resourceTemplates", "content", "contents", "messages"],
  ],
  params: ["_meta", "notifications"],
  error: ["data"],
};

/** Members within those that are opened in their turn, and by how many levels. */
const OPENED_FURTHER: ReadonlyMap<string, number> = new Map(
  Object.entries({ ui: 1, resource: 1, audience: 1, arguments: 2, icons: 3 }),
);

export const TOO_WIDE = `more than ${MAX_MEMBERS} members in an object, ${MAX_ITEMS} items in a list or ${MAX_VALUES} values in all`;

/** `read` is the scanner that has read the message. Its counts spare nearly every message a second scan. */
export function isTooWide(message: JsonObject, read: JsonScanner): boolean {
  if (read.mostMembers <= MAX_MEMBERS && read.mostItems <= MAX_ITEMS && read.values <= MAX_VALUES) return false;
  let values = 0;
  const exceeds = (scanner: JsonScanner, levels: number, further = false): boolean => {
    const bracket = scanner.peek();
    if (levels === 0 || (bracket !== OPEN_OBJECT && bracket !== OPEN_ARRAY)) {
      scanner.value();
      return false;
    }
    let room = bracket === OPEN_OBJECT ? MAX_MEMBERS : MAX_ITEMS;
    for (let more = scanner.enter(); more; more = scanner.next()) {
      const key = bracket === OPEN_OBJECT ? scanner.key() : "";
      if (++values > MAX_VALUES || --room < 0) return true;
      const own = further ? undefined : OPENED_FURTHER.get(key);
      if (exceeds(scanner, own ?? levels - 1, further || own !== undefined)) return true;
    }
    return false;
  };
  const isWide = (holder: JsonObject | undefined, key: string, levels = OPENED_LEVELS): boolean => {
    const value = holder?.get(key);
    return value !== undefined && exceeds(new JsonScanner(value), levels);
  };
  if (Object.entries(OPENED).some(([part, keys]) => keys.some((key) => isWide(message.object(part), key)))) return true;
  // A finished task holds its tool's result.
  const task = message.object("result");
  return task?.has("taskId") === true && (isWide(task, "result", 1) || isWide(task.object("result"), "content"));
}
