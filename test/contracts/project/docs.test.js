import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";
import { errorsPage } from "../../../scripts/generate/errors-page.mjs";
import { jsonSchema } from "../../../scripts/generate/json-schema.mjs";
import { settingsPage } from "../../../scripts/generate/settings-page.mjs";
import { runGatehouse } from "../../support/index.js";
import { filesIn, ROOT, read } from "./files.js";

const manual = filesIn("docs", ".md");
const pages = ["README.md", "CONTRIBUTING.md", ...manual, ...filesIn("examples", ".md"), ...filesIn("deploy", ".md")];

const proseOf = (page) => read(page).replace(/```.*?```/gs, "");

function anchorsOf(page) {
  const slug = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  return [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) => slug(heading));
}

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? posix.join(page, "..", path) : page,
    anchor,
  }));
}

test("every link in the docs leads to a file and a heading that exist", () => {
  const leads = ({ target, anchor }) =>
    existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
  expect(pages.flatMap(linksOf).filter((link) => !leads(link))).toEqual([]);
});

test("the README links to every page of the manual", () => {
  expect(linksOf("README.md").map(({ target }) => target)).toEqual(expect.arrayContaining(manual));
});

test.each(["README.md", ...["share", "servers", "protect", "team", "security"].map((name) => `docs/${name}.md`)])(
  "a test follows %s",
  (page) => {
    const tests = filesIn("test", ".test.js").map(read).join("");
    expect(tests.includes(`new Reader("${page}"`)).toBe(true);
  },
);

test("every subcommand that the docs name exists, and takes the flags that they give it", {
  timeout: 180_000,
}, async () => {
  const lines = pages.flatMap((page) => read(page).match(/(?<=^|`)gatehouse [^`\n]*/gm) ?? []);
  const given = new Map();
  for (const line of lines) {
    const [, subcommand] = /^gatehouse ((?:[a-z]+\b(?!:) ?){0,2})/.exec(line);
    const flags = line.split(/ -- | # /)[0].match(/--[a-z-]+/g) ?? [];
    given.set(subcommand.trim(), [...(given.get(subcommand.trim()) ?? []), ...flags]);
  }
  for (const [subcommand, flags] of given) {
    const words = subcommand.split(" ").filter(Boolean);
    const { stdout } = await runGatehouse([...words, "--help"]);
    if (words.length > 0) expect(stdout).toContain(`Usage: gatehouse ${words[0]}`);
    const known = stdout + (["", "up", "check"].includes(subcommand) ? settingsPage() : "");
    for (const flag of flags) expect(known, `gatehouse ${subcommand}`).toMatch(new RegExp(`${flag}(?![\\w-])`));
  }
});

test("every npm script that the docs name exists", () => {
  const named = pages.flatMap((page) => [...read(page).matchAll(/npm run ([\w:]+)/g)].map(([, name]) => name));
  expect(Object.keys(JSON.parse(read("package.json")).scripts)).toEqual(expect.arrayContaining(named));
});

test("the generated files are current (if not, npm run generate)", () => {
  expect(read("docs/settings.md")).toBe(settingsPage());
  expect(read("docs/errors.md")).toBe(errorsPage());
  expect(JSON.parse(read("schema/gatehouse.schema.json"))).toEqual(jsonSchema());
});
