import { LRUCache } from "lru-cache";
import type MiniSearch from "minisearch";
import { lazyPackage } from "../../config/lazy-package.js";
import { type OwnTools, ownArguments } from "../../gateway/own-tools.js";
import { allPages, type Pages } from "../../gateway/pages.js";
import { isVisibleToModel } from "../../gateway/palette/apps.js";
import { ownResult, toolError } from "../../gateway/results.js";
import { inOwnTurn, mapInSlices } from "../../gateway/turns.js";
import type { View } from "../../gateway/view.js";
import { JsonObject } from "../../json/json-object.js";
import { arrayOf, EMPTY_OBJECT, encode, type Json, toText } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { quote } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { TOOLS } from "../../protocol/methods.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import { KnownKeys } from "../../protocol/unambiguous-keys.js";

const DEFAULT_MATCHES = 10;
const MOST_MATCHES = 50;
const QUERY_CHARACTERS = 400;
const SUMMARY_CHARACTERS = 300;
/** Callers with different rights see different lists. */
const KEPT_INDEXES = 8;
/** Indexing is done on the event loop, and this much takes a moment. */
const INDEXED_CHARACTERS = 1_000_000;

const miniSearch = lazyPackage<typeof MiniSearch>("minisearch");

const NAME = { type: "string", description: "The tool's name, as search_tools gave it." };
const READ_ONLY = { readOnlyHint: true };

const DEFINITIONS = [
  {
    name: "search_tools",
    description: "Finds tools by what they do. There are many more than this list shows, so start here.",
    inputSchema: {
      type: "object",
      properties: {
        query: { type: "string", description: "A few words for the task." },
        limit: { type: "integer", minimum: 1, maximum: MOST_MATCHES, default: DEFAULT_MATCHES },
      },
      required: ["query"],
    },
    annotations: READ_ONLY,
  },
  {
    name: "describe_tool",
    description: "Gives a tool's whole description and the schema of its arguments.",
    inputSchema: { type: "object", properties: { name: NAME }, required: ["name"] },
    annotations: READ_ONLY,
  },
  {
    name: "call_tool",
    description: "Calls a tool, with arguments that follow the schema from describe_tool.",
    inputSchema: { type: "object", properties: { name: NAME, arguments: { type: "object" } }, required: ["name"] },
  },
];

const CALL_KEYS = new KnownKeys("the arguments of call_tool", ["name", "arguments"]);

/** The direct call that a well-formed `call_tool` stands for. */
function unwrapCall(call: Call): Call | undefined {
  if (call.params.string("name") !== "call_tool") return undefined;
  const wrapper = ownArguments(call);
  CALL_KEYS.requireUnambiguous(wrapper);
  const name = wrapper.get("name");
  const given = wrapper.get("arguments") ?? ("null" as Json);
  if (!name?.startsWith('"') || !(given === "null" || given.startsWith("{"))) return undefined;
  // A model may put the tool's arguments beside its name, and the tool must not run without them.
  if (wrapper.members.some(({ key }) => key !== "name" && key !== "arguments")) return undefined;
  const params = call.params.with("name", name).with("arguments", given === "null" ? EMPTY_OBJECT : given);
  call.record.calledAs = `call_tool ${wrapper.string("name")}`;
  call.record.name = wrapper.string("name");
  // A client mirrors only what its list shows, so the inner tool's headers cannot be required.
  return { ...call, params, indirect: true, mirrors: call.mirrors && { ...call.mirrors, required: false } };
}

const BAD_CALL: Reply = toolError(
  'call_tool takes only "name", a string, and "arguments", an object that holds all of that tool\'s arguments.',
);

interface Document {
  readonly id: string;
  readonly title: string;
  readonly description: string;
}

/** Answers `search_tools` and `describe_tool` from the live list, as this caller may see it. */
export class ToolSearch implements OwnTools {
  readonly #indexes = new LRUCache<string, MiniSearch<Document>>({ max: KEPT_INDEXES });

  readonly unwrap = unwrapCall;

  /** A reload can turn it on and off. */
  constructor(readonly enabled: () => boolean) {}

  replaceList(endpoint: string | undefined): boolean {
    return endpoint === undefined && this.enabled();
  }

  list({ endpoint }: Call): readonly Json[] {
    return this.replaceList(endpoint) ? DEFINITIONS.map(encode) : [];
  }

  /** What `call_tool` names is a server's tool, which may have one of these names too. */
  claim(name: string, { endpoint, indirect }: Call): boolean {
    return !indirect && this.replaceList(endpoint) && DEFINITIONS.some((tool) => tool.name === name);
  }

  /** A `call_tool` comes here only if it is malformed. */
  async run(call: Call, view: View): Promise<Reply> {
    const name = call.params.string("name");
    if (name === "search_tools") return this.#search(call, view);
    return name === "describe_tool" ? this.#describe(call, view) : BAD_CALL;
  }

  async #search(call: Call, view: View): Promise<Reply> {
    const given = ownArguments(call);
    const query = given.string("query");
    if (query === undefined) return toolError('search_tools needs "query", a string.');
    const limit = Math.min(Math.max(Number(given.get("limit")) || DEFAULT_MATCHES, 1), MOST_MATCHES);
    const visible = await visibleTools(call, view);
    const room = Math.max(SUMMARY_CHARACTERS, INDEXED_CHARACTERS / visible.items.length);
    const documents = visible.items.map(({ id, json }) => ({
      id,
      title: json.string("title")?.slice(0, SUMMARY_CHARACTERS) ?? "",
      description: json.string("description")?.slice(0, room) ?? "",
    }));
    const index = await inOwnTurn(call.caller.principal, documents.length, () => this.#index(documents));
    const matches = index.search(query.slice(0, QUERY_CHARACTERS));
    const tools = matches
      .slice(0, limit)
      .map(({ id, description }) => ({ name: id, description: summaryOf(description) }));
    return structured(JsonObject.of({ tools, unavailable: unavailableIn(visible) }));
  }

  async #describe(call: Call, view: View): Promise<Reply> {
    const name = ownArguments(call).string("name");
    if (name === undefined) return toolError('describe_tool needs "name", a string.');
    const visible = await visibleTools(call, view);
    const tool = visible.items.find(({ id }) => id === name);
    if (tool) return structured(tool.json);
    const unavailable = unavailableIn(visible);
    const gaps = unavailable ? ` These servers are unavailable for now: ${JSON.stringify(unavailable)}.` : "";
    return toolError(`There is no tool ${quote(name)}. Find one with search_tools.${gaps}`);
  }

  /** Indexing costs more than listing, so it is done again only when the list differs. */
  async #index(documents: readonly Document[]): Promise<MiniSearch<Document>> {
    const key = JSON.stringify(documents);
    const known = this.#indexes.get(key);
    if (known) return known;
    const Index = miniSearch();
    const index = new Index<Document>({
      fields: ["id", "title", "description"],
      storeFields: ["description"],
      tokenize: wordsOf,
      searchOptions: {
        boost: { id: 3, title: 2 },
        prefix: (term) => term.length > 2,
        fuzzy: (term) => term.length > 4 && 0.2,
      },
    });
    await mapInSlices(documents, (document) => index.add(document));
    this.#indexes.set(key, index);
    return index;
  }
}

/** A word in camel case counts whole, in parts and in pairs of parts, so that "github" finds "createGitHubIssue". */
function wordsOf(text: string): string[] {
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented.split(/[^\p{L}\p{N}]+/u).flatMap((word) => {
    const parts = word.split(/(?<=\p{Ll})(?=\p{Lu})/u);
    const pairs = parts.slice(1).map((part, index) => parts[index] + part);
    return [...new Set([word, ...parts, ...pairs])];
  });
}

/** Half of a surrogate pair would make the result unreadable to strict parsers. */
function summaryOf(description: string): string {
  return description.slice(0, SUMMARY_CHARACTERS).replace(/\p{Surrogate}$/u, "");
}

function unavailableIn({ results }: Pages): unknown {
  return results[0]?.object("_meta")?.parsed(Meta.UNAVAILABLE);
}

async function visibleTools(call: Call, view: View): Promise<Pages> {
  const { items, results } = await allPages(call, TOOLS, (page) => view.list(page, TOOLS));
  return { items: items.filter(({ json }) => isVisibleToModel(json)), results };
}

function structured(content: JsonObject): Reply {
  const text = encode({ type: "text", text: toText(content.toJson()) });
  return resultOf(
    ownResult()
      .body.with("content", arrayOf([text]))
      .with("structuredContent", content),
  );
}
