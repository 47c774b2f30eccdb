import { expect, test } from "vitest";
import { JsonObject } from "../../../../src/json/json-object.ts";
import { MemoryUpstream, serveInMemory } from "../../../support/in-memory.js";

test("an entry that clients would reject is left out, so that it costs them no other skill", async () => {
  const file = (uri) => ({ uri, digest: `sha256:${"0".repeat(64)}`, size: 1 });
  const entry = (name, changes) => {
    const uri = `skill://${name}/SKILL.md`;
    return { uri, frontmatter: { name, description: "d" }, resources: [file(uri)], ...changes };
  };
  const skills = [
    entry("good"),
    entry("made-up", { resources: "dynamic" }),
    entry("Upper"),
    entry("misnamed", { frontmatter: { name: "other", description: "d" } }),
    entry("silent", { frontmatter: { name: "silent", description: "" } }),
    entry("empty", { resources: [] }),
    entry("outside", { resources: [file("skill://outside/SKILL.md"), file("skill://outside/../good/SKILL.md?")] }),
    entry("undigested", { resources: [{ uri: "skill://undigested/SKILL.md", size: 1 }] }),
  ];
  const server = new MemoryUpstream({ "skills/list": () => ({ skills }) });
  server.discovery = JsonObject.of({ capabilities: { extensions: { "io.modelcontextprotocol/skills": {} } } });
  const { result } = await serveInMemory({ one: server }).request("skills/list");
  expect(result.skills.map(({ frontmatter }) => frontmatter.name)).toEqual(["good", "made-up"]);
});
