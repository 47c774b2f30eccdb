import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import {
  answerTo,
  ERAS,
  everythingServer,
  filesystemServer,
  fixture,
  memoryServer,
  tempDir,
} from "../../support/index.js";
import { startPalette } from "./setup.js";

let folder;
let gateway;

beforeAll(async () => {
  folder = tempDir();
  ({ gateway } = await startPalette(
    {
      everything: everythingServer(),
      files: filesystemServer(folder),
      memory: memoryServer(),
      nexus: fixture("nexus"),
    },
    { validateArguments: true },
  ));
});

describe.each(ERAS)("the official %s client", (era) => {
  let client;
  const call = (name, args = {}) => client.callTool({ name, arguments: args });

  beforeAll(async () => {
    client = await gateway.official(era, { sample: (request) => answerTo(request, "sampled here") });
  });

  test("sees the tools of all four servers", async () => {
    const { tools, _meta } = await client.listTools();

    expect(new Set(tools.map(({ name }) => name.split("__")[0]))).toEqual(
      new Set(["everything", "files", "memory", "nexus"]),
    );
    expect(_meta?.["gatehouse/unavailable"]).toBeUndefined();
    expect(client.getInstructions()).toContain("everything__");
  });

  test("calls a tool of each", async () => {
    const path = join(folder, `${era}.txt`);
    await call("files__write_file", { path, content: "Grüße" });
    await call("memory__create_entities", { entities: [{ name: era, entityType: "client", observations: [] }] });

    expect(readFileSync(path, "utf8")).toBe("Grüße");
    expect((await call("memory__open_nodes", { names: [era] })).structuredContent.entities).toHaveLength(1);
    expect((await call("everything__get-sum", { a: 2, b: 3 })).content[0].text).toContain("5");
    expect((await call("nexus__deny")).structuredContent).toMatchObject({ allowed: false, reason: "notOnAllowlist" });
  });

  test("learns what is wrong with its arguments from the server's own schema", async () => {
    const { isError, content } = await call("memory__create_entities", { entities: [{ name: 1 }] });
    expect([isError, content[0].text]).toEqual([true, expect.stringContaining("arguments.entities.0.name")]);
  });

  test("reads every listed resource, a linked one and an unlisted one", async () => {
    const { resources } = await client.listResources();
    const link = (await call("everything__get-resource-links", { count: 1 })).content.at(-1);
    const uris = [...resources.map(({ uri }) => uri), link.uri, "nexus://memory/1"];

    expect(uris).toEqual(expect.arrayContaining(["nexus://planes", expect.stringMatching(/^demo:/)]));
    for (const uri of uris) expect((await client.readResource({ uri })).contents[0].uri).toBe(uri);
  });

  test("gets prompts and completes their arguments", async () => {
    const ref = { type: "ref/prompt", name: "everything__completable-prompt" };
    const { completion } = await client.complete({ ref, argument: { name: "department", value: "Eng" } });
    const { messages } = await client.getPrompt({ name: "nexus__greet", arguments: { who: "Ann" } });

    expect(completion.values).toEqual(["Engineering"]);
    expect(messages[0].content.text).toContain("Hello, Ann");
  });

  test("answers a server's question", async () => {
    const { content } = await call("everything__trigger-sampling-request", { prompt: "Hello" });
    expect(content[0].text).toContain("sampled here");
  });
});
