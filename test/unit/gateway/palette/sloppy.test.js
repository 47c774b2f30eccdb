import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { oneServer, refusal } from "../../../support/config-files.js";
import { listing, MemoryUpstream, serveInMemory } from "../../../support/in-memory.js";
import { schemaProblems } from "../../../support/schemas.js";

const OBJECT = { type: "object" };

test.each([
  ["a null hint", { annotations: { readOnlyHint: null, title: "T" } }, { annotations: { title: "T" } }],
  ["a quoted hint", { annotations: { destructiveHint: "false" } }, { annotations: { destructiveHint: false } }],
  ["null members", { description: null, outputSchema: null, _meta: null }, {}],
  ["a nullable schema", { inputSchema: { type: ["object", "null"], required: null } }, {}],
  [
    "boolean schemas and a lone required name",
    { inputSchema: { ...OBJECT, properties: { a: true, b: false }, required: "a" } },
    { inputSchema: { ...OBJECT, properties: { a: {}, b: { not: {} } }, required: ["a"] } },
  ],
  ["an outputSchema that cannot be compiled", { outputSchema: { ...OBJECT, properties: { a: { $ref: "#/x" } } } }, {}],
])("a tool with %s is repaired on both endpoints, and logged once", async (_, given, repaired) => {
  const { request, warnings } = serveInMemory({ a: new MemoryUpstream(listing({ name: "odd", ...given })) });

  expect((await request("tools/list")).result.tools).toEqual([{ name: "a__odd", inputSchema: OBJECT, ...repaired }]);
  const own = await request("tools/list", {}, { endpoint: "a" });
  expect(own.result.tools).toEqual([{ name: "odd", inputSchema: OBJECT, ...repaired }]);
  expect(warnings).toEqual([expect.stringContaining('"odd" in tools/list was repaired')]);
});

test("tools with no name, or that take no object, are left out", async () => {
  const tools = listing({ name: "text", inputSchema: { type: "string" } }, { name: 7 }, "ok");
  const { request, warnings } = serveInMemory({ a: new MemoryUpstream(tools) });

  expect((await request("tools/list")).result.tools.map(({ name }) => name)).toEqual(["a__ok"]);
  expect(warnings).toEqual([expect.stringContaining('"text" is left out'), expect.stringContaining("with no name")]);
});

test("whatever a server puts in its entries, the official clients of both eras accept its lists", async () => {
  const scalar = fc.constantFrom(
    null,
    true,
    0,
    0.5,
    7,
    "",
    "true",
    "object",
    "user",
    "#/x",
    "(",
    "2025-02-30T00:00:00Z",
  );
  const odd = fc.oneof(scalar, fc.array(scalar, { maxLength: 2 }), fc.constant({}));
  const shape = (keys, more = {}) =>
    fc.record({ ...Object.fromEntries(keys.split(" ").map((key) => [key, odd])), ...more }, { requiredKeys: [] });
  const some = (item) => fc.oneof(odd, item, fc.array(item, { maxLength: 2 }));
  const keyword = fc.constantFrom(..."type $ref pattern enum minimum items anyOf not required id nullable".split(" "));
  const inner = fc.oneof(odd, fc.dictionary(keyword, odd, { maxKeys: 2 }));
  const schema = shape("$schema required", { properties: fc.oneof(odd, fc.record({ a: inner })) });
  const typed = schema.map((rest) => ({ ...OBJECT, ...rest }));
  const entry = shape("title description mimeType size _meta", {
    inputSchema: typed,
    outputSchema: fc.oneof(odd, typed),
    annotations: some(shape("title readOnlyHint audience priority lastModified")),
    execution: some(shape("taskSupport")),
    icons: some(shape("src sizes theme")),
    arguments: some(shape("name required description")),
  }).map((rest) => ({ name: "n", uri: "x://y", uriTemplate: "x://{y}", inputSchema: OBJECT, ...rest }));
  const FIELDS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
  };
  const upstream = new MemoryUpstream();
  const { request, post } = serveInMemory({ a: upstream });

  const property = fc.asyncProperty(entry, async (item) => {
    for (const [method, field] of Object.entries(FIELDS)) {
      upstream.methods[method] = () => ({ [field]: [item, null] });
      const [modern, legacy] = [await request(method), await post({ id: 1, method }).done];
      expect(modern.result[field]).toHaveLength(1);
      expect(await schemaProblems("modern", method, modern.result)).toEqual([]);
      expect(await schemaProblems("legacy", method, legacy.result)).toEqual([]);
      const outputSchema = legacy.result.tools?.[0].outputSchema;
      if (outputSchema) new AjvJsonSchemaValidator().getValidator(outputSchema);
    }
  });
  await fc.assert(property, { seed: 13, numRuns: 150 });
});

test("prefix leads a server's names, and each name that a client would drop is noted once", async () => {
  const long = "x".repeat(50);
  const docs = Object.assign(new MemoryUpstream(listing("ok", long)), { entry: { prefix: "d" } });
  const { request, warnings } = serveInMemory({ documentation: docs, "21st": new MemoryUpstream(listing("logo")) });
  await request("tools/list");

  expect((await request("tools/list")).result.tools.map(({ name }) => name)).toEqual([
    "d__ok",
    `d__${long}`,
    "21st__logo",
  ]);
  expect(warnings).toEqual([
    expect.stringMatching(`^Cursor .* d__${long}`),
    expect.stringMatching(/^Gemini .* 21st__logo/),
  ]);
  await request("tools/call", { name: "d__ok" });
  expect(docs.calls.at(-1).params.string("name")).toBe("ok");
});

test("a prefix that is taken, or that holds the separator, is refused", () => {
  const mcpServers = { a: { command: "server", prefix: "b" }, b: { command: "server" } };
  expect(refusal({ file: { mcpServers } })).toContain('The server "b" has this prefix too');
  expect(refusal({ file: oneServer({ prefix: "a__b" }) })).toContain("single underscores");
});
