import { type OwnTools, ownArguments } from "../../gateway/own-tools.js";
import { ownResult, toolError } from "../../gateway/results.js";
import type { View } from "../../gateway/view.js";
import { JsonObject } from "../../json/json-object.js";
import { arrayOf, EMPTY_OBJECT, encode, type Json, toText } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { quote } from "../../protocol/errors.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import { KnownKeys } from "../../protocol/unambiguous-keys.js";
import { SearchableLists } from "./searchable-lists.js";

const DEFAULT_MATCHES = 10;
const MOST_MATCHES = 50;
const QUERY_CHARACTERS = 400;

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

/** Answers `search_tools` and `describe_tool` from the list as this caller may see it. */
export class ToolSearch implements OwnTools {
  readonly #lists = new SearchableLists();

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
    const words = query.slice(0, QUERY_CHARACTERS);
    const { list, found } = await this.#lists.find(call, view, async (each) => {
      const matches = await each.search(words, limit);
      return matches.length > 0 ? matches : undefined;
    });
    return structured(JsonObject.of({ tools: found ?? [], unavailable: list.unavailable }));
  }

  async #describe(call: Call, view: View): Promise<Reply> {
    const name = ownArguments(call).string("name");
    if (name === undefined) return toolError('describe_tool needs "name", a string.');
    const { list, found } = await this.#lists.find(call, view, (each) => each.tools.find(({ id }) => id === name));
    if (found) return structured(found.json);
    const { unavailable } = list;
    const gaps = unavailable ? ` These servers are unavailable for now: ${JSON.stringify(unavailable)}.` : "";
    return toolError(`There is no tool ${quote(name)}. Find one with search_tools.${gaps}`);
  }
}

function structured(content: JsonObject): Reply {
  const text = encode({ type: "text", text: toText(content.toJson()) });
  return resultOf(
    ownResult()
      .body.with("content", arrayOf([text]))
      .with("structuredContent", content),
  );
}
