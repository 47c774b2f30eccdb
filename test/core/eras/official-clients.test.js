import { beforeAll, describe, expect, test } from "vitest";
import { answerTo, ERAS, everythingServer, Feed, fixture, startGateway } from "../../support/index.js";
import { NOTE, pairings, UPDATED } from "./pairings.js";

let gateway;

beforeAll(async () => {
  const mcpServers = { everything: everythingServer() };
  for (const dialect of ["modern", "legacy", "nexus"]) mcpServers[dialect] = { ...fixture(dialect), workers: 1 };
  for (const dialect of ERAS) mcpServers[dialect].allowRoots = true;
  gateway = await startGateway({ config: { mcpServers } });
});

const textOf = ({ content }) => content.map(({ text }) => text).join("\n");

describe.each(ERAS)("the official %s client", (era) => {
  test("completes server-everything's elicitation", async () => {
    const elicit = ({ params }) => ({ action: "accept", content: { name: params.requestedSchema.required[0] + era } });
    const client = await gateway.official(era, { server: "everything", elicit });
    const result = await client.callTool({ name: "trigger-elicitation-request", arguments: {} });
    expect(textOf(result)).toContain(`Name: name${era}`);
  });

  test("completes server-everything's sampling, under the palette's name for it", async () => {
    const sample = (request) => answerTo(request, `Seen: ${request.params.messages[0].content.text}`);
    const client = await gateway.official(era, { sample });
    const result = await client.callTool({ name: "everything__trigger-sampling-request", arguments: { prompt: era } });
    expect(textOf(result)).toMatch(new RegExp(`Seen: .*${era}`));
  });

  test("uses NEXUS's tools, prompts and resources", async () => {
    const client = await gateway.official(era, { server: "nexus" });
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("canvas_get_state");
    expect((await client.callTool({ name: "deny", arguments: {} })).structuredContent.allowed).toBe(false);
    expect((await client.getPrompt({ name: "greet", arguments: { who: era } })).messages[0].content.text).toContain(
      era,
    );
    expect((await client.readResource({ uri: "nexus://memory/1" })).contents[0].uri).toBe("nexus://memory/1");
  });
});

describe.each(pairings())("the official %s client of a %s server", (era, server) => {
  test("answers rounds of every kind of question", async () => {
    const client = await gateway.official(era, { server, elicit: answerTo, sample: answerTo, roots: answerTo });
    const rounds = [
      ["form", "sampling"],
      ["url", "roots"],
    ];
    const { structuredContent } = await client.callTool({ name: "ask", arguments: { rounds } });
    expect(structuredContent.answers).toMatchObject([
      [{ content: { answer: "yes" } }, { model: "test" }],
      [{ action: "accept" }, { roots: [{ uri: "file:///project" }] }],
    ]);
  });

  test("hears of an updated resource", async () => {
    const heard = new Feed("The client's notifications");
    const opened = new Feed("The client's GET streams");
    // The legacy client opens its stream in the background.
    const watchingFetch = async (url, init) => {
      const response = await fetch(url, init);
      if (init?.method === "GET") opened.push(response.status);
      return response;
    };
    const client = await gateway.official(era, { server, transportOptions: { fetch: watchingFetch } });
    client.fallbackNotificationHandler = async (notification) => heard.push(notification);
    if (era === "legacy") await opened.waitFor(200);
    await (era === "modern"
      ? client.listen({ resourceSubscriptions: [NOTE] })
      : client.subscribeResource({ uri: NOTE }));
    await client.callTool({ name: "update_resource", arguments: {} });
    expect((await heard.waitFor({ method: UPDATED })).params.uri).toBe(NOTE);
  });
});
