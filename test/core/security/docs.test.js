import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { projectPath, writeConfig } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";

const read = (path) => readFileSync(projectPath(path), "utf8");

test("every threat in docs/security.md links to tests, of which none is skipped", () => {
  const [, section] = /^## Threats$(.*?)^## /ms.exec(read("docs/security.md"));
  const threats = section.match(/^\| A .*/gm);
  for (const threat of threats) {
    const files = threat.match(/test\/\S+\.test\.js/g);
    expect(files, threat).not.toBeNull();
    for (const file of files) expect(read(file)).not.toMatch(/\b(test|describe)\.(skip|todo|only|fails)\b/);
  }
});

test.each(["docs/servers.md", "docs/protect.md"])("the configurations in %s load", (page) => {
  const examples = read(page).match(/(?<=```jsonc\n).*?(?=```)/gs);
  const env = { EXCHANGE_SECRET: "made-up" };
  for (const example of examples) {
    expect(loadSettings({ flags: { config: writeConfig(example) }, env }).settings.servers).not.toEqual([]);
  }
});

test("docs/operate.md explains every field of the audit log", () => {
  const [entry] = read("test/fixtures/formats/audit-v1.jsonl").split("\n");
  const explained = read("docs/operate.md")
    .match(/^\| `.*?\|/gm)
    .join("");
  for (const field of Object.keys(JSON.parse(entry))) expect(explained).toContain(`\`${field}\``);
});
