import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";
import { errorsPage } from "../../../scripts/generate/errors-page.mjs";
import { jsonSchema } from "../../../scripts/generate/json-schema.mjs";
import { settingsPage } from "../../../scripts/generate/settings-page.mjs";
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

test("every guide is followed by a test", () => {
  const tests = filesIn("test", ".test.js").map(read).join("");
  for (const guide of filesIn("docs/guides", ".md")) expect(tests.includes(`new Reader("${guide}"`), guide).toBe(true);
});

test("a guide has no command outside its blocks, where no test would run it", () => {
  for (const guide of filesIn("docs/guides", ".md")) expect(proseOf(guide)).not.toMatch(/`(gatehouse|npm|npx) /);
});

test("every flag that the manual gives to gatehouse exists", () => {
  const cli = filesIn("src/cli", ".ts").map(read).join("") + settingsPage();
  const lines = pages.flatMap((page) => read(page).match(/(?<=^|`)gatehouse [^`\n]*/gm) ?? []);
  const flags = lines.flatMap((line) => line.split(" -- ")[0].match(/--[a-z-]+/g) ?? []);
  expect(flags.filter((flag) => flag !== "--help" && !new RegExp(`${flag}[ "\`]`).test(cli))).toEqual([]);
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
