import { beforeAll, describe, expect, test } from "vitest";
import { ALL_QUESTIONS, answerTo, fixture, retryParams } from "../../support/index.js";
import { named, startPalette } from "./setup.js";

const UPDATED = "notifications/resources/updated";
const at = (server, path) => `gatehouse://${server}/shared://${path}`;

let gateway;
let client;

beforeAll(async () => {
  ({ gateway, client } = await startPalette({
    a: named("a", "modern", { scheme: "shared" }),
    b: named("b", "legacy", { scheme: "shared" }),
    solo: named("solo"),
    nexus: fixture("nexus"),
  }));
});

const read = async (uri) => (await client.request("resources/read", { uri })).result.contents[0];
const urisIn = (blocks) => blocks.map((block) => block.uri ?? block.resource.uri);

test("a scheme that one server uses goes to it, listed or not, before any list", async () => {
  expect(await read("nexus://memory/1")).toMatchObject({ uri: "nexus://memory/1" });
  expect((await read("solo://items/7")).text).toBe("solo://items/7 from solo");
  expect(urisIn((await client.call("solo__links")).result.content)).toEqual(["solo://notes/one", "solo://notes/one"]);
});

test("a scheme that no server uses is unknown", async () => {
  const { error } = await client.request("resources/read", { uri: "nosuch://x" });
  expect(error).toMatchObject({ code: -32602, data: { reason: "name_unknown" } });
});

describe("when two servers use one URI", () => {
  test("each is listed and read under a URI of its own", async () => {
    const uris = (await client.list("resources")).filter(({ name }) => name === "notes/one").map(({ uri }) => uri);

    expect(uris).toEqual([at("a", "notes/one"), at("b", "notes/one"), "solo://notes/one"]);
    expect(await read(uris[0])).toMatchObject({ uri: uris[0], text: "shared://notes/one from a" });
    expect(await read(uris[1])).toMatchObject({ uri: uris[1], text: "shared://notes/one from b" });
  });

  test("neither gets the bare URI", async () => {
    const { error } = await client.request("resources/read", { uri: "shared://notes/one" });
    expect(error.message).toMatch(/Several servers/);
  });

  test("a template still expands and completes", async () => {
    const { uriTemplate } = (await client.list("resourceTemplates"))[1];
    const ref = { type: "ref/resource", uri: uriTemplate };
    const { result } = await client.request("completion/complete", { ref, argument: { name: "id", value: "4" } });

    expect((await read(uriTemplate.replace("{id}", "a%2Fb?x=1"))).text).toBe("shared://items/a%2Fb?x=1 from b");
    expect(result.completion.values).toEqual(["4-b", "shared://items/{id}"]);
  });

  test.each(["a", "b"])("links and embedded resources from %s name it, in tools and prompts", async (server) => {
    const called = await client.call(`${server}__links`);
    const prompted = await client.request("prompts/get", { name: `${server}__linked` });
    const blocks = [...called.result.content, ...prompted.result.messages.map(({ content }) => content)];

    expect(urisIn(blocks)).toEqual(Array(4).fill(at(server, "notes/one")));
  });

  test("a question about a resource is answered at its server", async () => {
    const asked = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
    const uri = at("a", "ask");
    const first = await asked.request("resources/read", { uri });
    const { result } = await asked.request("resources/read", { uri, ...retryParams(first.result, answerTo) });

    expect(result.contents).toEqual([{ uri, text: expect.stringContaining("accept") }]);
  });

  test.each([
    ["a", "b"],
    ["b", "a"],
  ])("a listener to %s hears nothing of %s", async (own, other) => {
    const resourceSubscriptions = [at(own, "notes/one"), at(other, "notes/two")];
    const stream = await client.listen({ resourceSubscriptions });
    // The other server is subscribed to that URI too, for somebody else.
    await client.listen({ resourceSubscriptions: [at(other, "notes/one")] });
    await client.call(`${other}__update_resource`);
    await client.call(`${other}__update_resource`, { uri: "shared://notes/two" });
    await client.call(`${own}__update_resource`);
    await stream.messages.waitFor({ params: { uri: at(own, "notes/one") } });

    expect(stream.notifications(UPDATED).map(({ uri }) => uri)).toEqual(resourceSubscriptions.toReversed());
  });

  test("a legacy client's subscription finds its server", async () => {
    const legacy = await gateway.client("legacy");
    const stream = await legacy.stream();
    await legacy.request("resources/subscribe", { uri: at("b", "blob") });
    await legacy.call("b__update_resource", { uri: "shared://blob" });

    expect((await stream.messages.waitFor({ method: UPDATED })).params.uri).toBe(at("b", "blob"));
  });

  test("a server's own route shows the bare URI", async () => {
    const own = await gateway.client("modern", { server: "a" });
    expect(urisIn((await own.call("links")).result.content)).toEqual(["shared://notes/one", "shared://notes/one"]);
  });
});

test.each([
  ["another server's scheme", "nexus://memory/1"],
  ["a URI rewritten for another server", at("a", "notes/one")],
  ["a scheme that nobody lists", "file:///tmp/report.pdf"],
])("a link to %s leads back to the server that gave it", async (_, uri) => {
  const [link] = (await client.call("solo__links", { uri })).result.content;
  const { error } = await client.request("resources/read", { uri: link.uri });

  expect(link.uri).toBe(`gatehouse://solo/${uri}`);
  expect(error).toMatchObject({ message: "Resource not found", data: { uri } });
});

test("a web link stays one that the client can follow", async () => {
  const uri = "https://example.com/a?b=1";
  expect((await client.call("a__links", { uri })).result.content[0].uri).toBe(uri);
});

test("rewriting a link leaves the rest of the result as it came", async () => {
  const rest = '"size":12345678901234567890,"z":1.10,"a":"\\u00e9"}],"structuredContent":{"uri":"shared://x"}';
  const json = `{"content":[{"type":"resource_link","name":"n","uri":"shared://x",${rest}}`;

  expect((await client.call("a__raw", { json })).text).toContain(`"uri":"${at("a", "x")}",${rest}`);
});

describe("a rewritten URI among the arguments", () => {
  const sent = async (text) =>
    (await client.call("a__inspect", "GIVEN", { body: (json) => json.replace('"GIVEN"', text) })).value.line;

  test("reaches its own server bare, while a header mirrors it as the client sent it", async () => {
    const region = at("a", "notes/one");
    const { value } = await client.call("a__mirror", { region }, { headers: { "Mcp-Param-Region": region } });
    const { result } = await client.request("prompts/get", { name: "a__greet", arguments: { who: region } });

    expect(value).toEqual({ region: "shared://notes/one" });
    expect(result.messages[0].content.text).toBe("Hello, shared://notes/one, from a");
    expect((await client.call("b__echo", { region })).value).toEqual({ region });
  });

  test("is unwrapped at any depth, and no other byte changes", async () => {
    expect(
      await sent('{"n": 1.10, "in":[{"u": "gatehouse://a/x:\\u0079"}], "v":"gatehouse:\\/\\/a\\/x:\\/z"}'),
    ).toContain('{"n": 1.10, "in":[{"u": "x:\\u0079"}], "v":"x:\\/z"}');
  });

  test("is unwrapped once", async () => {
    expect(await sent('{"u":["gatehouse://a/gatehouse://a/x:y"]}')).toContain('{"u":["gatehouse://a/x:y"]}');
  });

  test.each([
    ["another server's", '{"u":"gatehouse://ab/x:y"}'],
    ["part of a text", '{"u":"see gatehouse://a/x:y or \\"gatehouse://a/x:y\\""}'],
    ["a key", '{"x:y":1,"gatehouse://a/x:y" :2}'],
    ["a wrapping of something that is no URI", '{"region":"gatehouse://a/us"}'],
  ])("stays if it is %s", async (_, text) => {
    expect(await sent(text)).toContain(text);
  });
});
