import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, projectPath, startGateway } from "../../support/index.js";

const skillsOf = (owner, dialect) => ({
  command: process.execPath,
  args: [projectPath("test/fixtures/skills-server.mjs"), owner],
  dialect,
  workers: 1,
});
const LEGACY = { clientOptions: { versionNegotiation: { mode: "legacy" } } };
const urisOf = (items) => items.map(({ uri }) => uri);
const plain = fixture("legacy");
let gateway;

beforeAll(async () => {
  const policy = [
    { subjects: ["ann", "bob"], resources: ["*"] },
    { subjects: ["bob"], effect: "deny", resources: ["skill://payroll/*", "skill://forms/private/*"] },
    { subjects: ["cat"], servers: ["south"], resources: ["skill://forms/*"] },
  ];
  const mcpServers = { north: skillsOf("north", "modern"), south: skillsOf("south", "legacy"), plain };
  gateway = await startGateway({ config: { mcpServers, policy } });
  await gateway.log.waitForCount(3, { msg: "worker ready" });
});

describe.each([
  ["modern", {}],
  ["legacy", LEGACY],
])("the official SDK as a %s client", (_, options) => {
  const connect = async (subject, server) =>
    new SkillsClient(await gateway.official("modern", { ...options, subject, server }));

  test("lists, gets, reads and verifies two servers' skills of the same name", async () => {
    const client = await connect("ann");
    const forms = (await client.list()).skills.filter(({ frontmatter }) => frontmatter.name === "forms");
    expect(urisOf(forms)).toEqual(["north", "south"].map((name) => `gatehouse://${name}/skill://forms/SKILL.md`));
    for (const [index, owner] of ["north", "south"].entries()) {
      const { skill } = await client.get(forms[index].uri);
      expect(skill).toEqual(forms[index]);
      expect(await client.read(skill)).toMatchObject({ verified: true, body: `${owner}'s forms\n` });
      expect((await client.read(skill, "references/Q&A größe.md")).text).toBe(`${owner}'s answers`);
      const root = skill.uri.replace("/SKILL.md", "");
      const { resources } = await client.readDirectory(root);
      expect(urisOf(resources).sort()).toEqual(["SKILL.md", "private", "references"].map((name) => `${root}/${name}`));
    }
    expect(plain.received({ method: "skills/list" })).toEqual([]);
  });

  test.each([
    ["the palette", undefined, "gatehouse://north/"],
    ["a server's own endpoint", "north", ""],
  ])("is shown no skill, file or folder that the policy denies, on %s", async (_where, server, prefix) => {
    const client = await connect("bob", server);
    const { skills } = await client.list();
    const { skill } = await client.get(`${prefix}skill://forms/SKILL.md`);
    const folder = await client.readDirectory(`${prefix}skill://forms`);
    expect([skills[0], skill.resources.length, folder.resources.length]).toEqual([skill, 2, 2]);
    expect(JSON.stringify([skills, folder.resources])).not.toMatch(/payroll|private/);
    await expect(client.get(`${prefix}skill://payroll/SKILL.md`)).rejects.toThrow(/policy/);
    await expect(client.readDirectory(`${prefix}skill://forms/private`)).rejects.toThrow(/policy/);
  });

  test("may read the folder of a skill whose files the policy allows", async () => {
    const client = await connect("cat");
    const { skills } = await client.list();
    expect(urisOf(skills)).toEqual(["gatehouse://south/skill://forms/SKILL.md"]);
    expect((await client.readDirectory("gatehouse://south/skill://forms")).resources).toHaveLength(3);
  });
});
