import { LRUCache } from "lru-cache";
import { eachItem, JsonObject } from "../json/json-object.js";
import { isLarger } from "../json/json-scanner.js";
import { arrayOf, decodeString, EMPTY_OBJECT, encode, type Json } from "../json/json-text.js";
import { isUsableSchema } from "../json/usable-schema.js";
import { quote } from "../protocol/errors.js";
import { type Listing, PROMPTS, RESOURCES, SKILLS, TEMPLATES, TOOLS } from "../protocol/methods.js";
import { isValidSkill } from "./skills.js";
import { mapInSlices } from "./turns.js";

/** Gives a value as clients accept it, or undefined if it has no such form. */
type Rule = (value: Json) => Json | undefined;
type Rules = Readonly<Record<string, Rule>>;

const TIMESTAMP = /^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$/;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const SCHEMA_VALUES = 200_000;
const SCHEMA_DEPTH = 500;
const OBJECT = encode("object");
const REMEMBERED = { max: 32, maxSize: 8 * 1024 * 1024 };

const when =
  (fits: (value: Json) => boolean): Rule =>
  (value) =>
    fits(value) ? value : undefined;
/** Reads "true" as true, and "12" as 12. */
const unquoted =
  (rule: Rule): Rule =>
  (value) =>
    rule((decodeString(value) ?? value) as Json);
const oneOf = (...words: string[]): Rule => when((value) => words.includes(decodeString(value) ?? ""));

const text = when((value) => value.startsWith('"'));
const anyObject = when((value) => value.startsWith("{"));
const flag = unquoted(when((value) => value === "true" || value === "false"));
const number = unquoted(when((value) => NUMBER.test(value) && Number.isFinite(Number(value))));
const fraction = unquoted(when((value) => NUMBER.test(value) && Number(value) >= 0 && Number(value) <= 1));
const timestamp = when((value) => {
  const time = decodeString(value) ?? "";
  const day = time.slice(0, 10);
  return TIMESTAMP.test(time) && new Date(day).toJSON()?.startsWith(day) === true;
});

/** A lone value stands for a list of one. Items that have no accepted form are dropped. */
function listOf(rule: Rule): Rule {
  return (value) => {
    const isList = value.startsWith("[");
    const items: Json[] = [];
    let same = isList;
    for (const item of isList ? eachItem(value) : [value]) {
      const repaired = rule(item);
      if (repaired !== undefined) items.push(repaired);
      same &&= repaired === item;
    }
    return same ? value : isList || items.length > 0 ? arrayOf(items) : undefined;
  };
}

/** Members that have no accepted form are dropped, and with a required one, the whole object. */
function objectOf(required: Rules, optional: Rules = {}): Rule {
  const rules = Object.entries({ ...required, ...optional });
  return (value) => {
    let object = JsonObject.from(value);
    if (!object) return undefined;
    for (const [key, rule] of rules) {
      const given: Json | undefined = object.get(key);
      const repaired: Json | undefined = given && rule(given);
      if (repaired === undefined && key in required) return undefined;
      if (repaired !== given) object = repaired === undefined ? object.without(key) : object.with(key, repaired);
    }
    return object.toJson();
  };
}

/** Legacy clients take only objects here, so `true` and `false` get their long spellings. */
const properties: Rule = (value) => {
  const members = JsonObject.from(value)?.members;
  if (!members || members.every((member) => anyObject(member.value))) return members && value;
  const spell = (schema: Json): string => anyObject(schema) ?? (schema === "false" ? '{"not":{}}' : EMPTY_OBJECT);
  return `{${members.map((member) => `${encode(member.key)}:${spell(member.value)}`).join(",")}}` as Json;
};

const SCHEMA: Rules = { $schema: text, properties, required: listOf(text) };
/** Arguments are always an object, so of several types only that one counts. */
const objectType: Rule = (value) => {
  const types = value.startsWith("[") ? [...eachItem(value)] : [value];
  return value === "null" || types.some((type) => decodeString(type)?.toLowerCase() === "object") ? OBJECT : undefined;
};
/** A schema is parsed whole when it is used. */
function schemaOf(required: Rules): Rule {
  const rule = objectOf(required, SCHEMA);
  return (value) => (isLarger(value, SCHEMA_VALUES, SCHEMA_DEPTH) ? undefined : rule(value));
}
const anySchema = schemaOf({});
/** Clients compile each of these as they list. */
const outputSchema: Rule = (value) => {
  const repaired = anySchema(value);
  return repaired && isUsableSchema(repaired) ? repaired : undefined;
};

const icons = listOf(objectOf({ src: text }, { mimeType: text, sizes: listOf(text), theme: oneOf("light", "dark") }));
const DESCRIBED: Rules = { title: text, description: text, icons, _meta: anyObject };
const HINTS: Rules = { readOnlyHint: flag, destructiveHint: flag, idempotentHint: flag, openWorldHint: flag };
const RESOURCE: Rules = {
  ...DESCRIBED,
  mimeType: text,
  annotations: objectOf(
    {},
    { audience: listOf(oneOf("user", "assistant")), priority: fraction, lastModified: timestamp },
  ),
};

/** A resource that has no name goes by its URI. */
function namedAfter(idKey: string, rule: Rule): Rule {
  return (value) => {
    const item = JsonObject.from(rule(value));
    return (item?.string("name") === undefined ? item?.with("name", item.get(idKey) as Json) : item)?.toJson();
  };
}

/** What the official clients of both eras demand of an item. They throw away a whole list for one that falls short. */
const ITEMS: ReadonlyMap<Listing, Rule> = new Map([
  [
    TOOLS,
    objectOf(
      { name: text, inputSchema: schemaOf({ type: objectType }) },
      {
        ...DESCRIBED,
        outputSchema,
        annotations: objectOf({}, { title: text, ...HINTS }),
        execution: objectOf({}, { taskSupport: oneOf("required", "optional", "forbidden") }),
      },
    ),
  ],
  [
    PROMPTS,
    objectOf(
      { name: text },
      { ...DESCRIBED, arguments: listOf(objectOf({ name: text }, { title: text, description: text, required: flag })) },
    ),
  ],
  [RESOURCES, namedAfter("uri", objectOf({ uri: text }, { ...RESOURCE, size: number }))],
  [TEMPLATES, namedAfter("uriTemplate", objectOf({ uriTemplate: text }, RESOURCE))],
  [SKILLS, when(isValidSkill)],
]);

/** Repairs what has one meaning in a server's lists, and leaves out what has none. */
export class ListRepair {
  /** A server mostly gives the list that it gave before, and comparing is far cheaper than checking. */
  readonly #done = new LRUCache<string, Json>({
    ...REMEMBERED,
    sizeCalculation: (list, key) => list.length + key.length,
  });

  constructor(readonly report: (notice: string) => void) {}

  async apply(result: JsonObject, listing: Listing): Promise<JsonObject> {
    const given = result.get(listing.field) as Json;
    const key = listing.field + given;
    const repaired = this.#done.get(key) ?? (await this.#repairAll(given, listing));
    this.#done.set(key, repaired);
    return repaired === given ? result : result.with(listing.field, repaired);
  }

  async #repairAll(list: Json, listing: Listing): Promise<Json> {
    let same = true;
    const items = await mapInSlices(eachItem(list), (item) => {
      const repaired = this.#repair(item, listing);
      same &&= repaired === item;
      return repaired;
    });
    return same ? list : arrayOf(items);
  }

  #repair(value: Json, listing: Listing): Json | undefined {
    const repaired = ITEMS.get(listing)?.(value);
    if (repaired === value) return value;
    const given = JsonObject.from(value);
    const id = given?.string(listing.idKey);
    const item = id === undefined ? `an entry with no ${listing.idKey}` : quote(id);
    const after = JsonObject.from(repaired);
    if (!after) {
      const fault =
        listing === SKILLS
          ? "its name, description or files break the rules for a skill"
          : "its inputSchema is not of type object, or is too large";
      const why = id === undefined ? "" : `, because ${fault}`;
      this.report(`${item} is left out of ${listing.method}${why}`);
    } else {
      const keys = new Set([...(given?.members ?? []), ...after.members].map(({ key }) => key));
      const changed = [...keys].filter((key) => given?.get(key) !== after.get(key));
      this.report(`${item} in ${listing.method} was repaired, because clients would reject its ${changed.join(", ")}`);
    }
    return repaired;
  }
}
