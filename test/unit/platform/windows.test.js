// What differs on Windows, as far as it is a function of text.
import { expect, test } from "vitest";
import { pathsInArgument } from "../../../src/platform/paths.ts";
import { programCandidates } from "../../../src/platform/programs.ts";
import { shellCommand } from "../../../src/platform/shell.ts";

test.each([
  ["--root=C:\\Users\\ann", "C:\\Users\\ann"],
  ["--root=C:\\Smith, Ann", "C:\\Smith, Ann"],
  ["--root=\\\\?\\C:\\Users;D:\\", "\\\\?\\C:\\Users"],
  ["C:\\notes,d:/work", "d:/work"],
  ["C:\\Users\\ann:/data:ro", "C:\\Users\\ann"],
  ["file:///C:/Users/ann", "C:/Users/ann"],
  ["--share=\\\\nas\\ann", "\\\\nas\\ann"],
])("the argument %s names the path %s", (text, path) => {
  expect(pathsInArgument(text, "win32")).toContain(path);
});

test("another drive's root is not taken for the current one's", () => {
  expect(new Set(pathsInArgument("D:\\", "win32"))).toEqual(new Set(["D:\\"]));
});

test.each([
  "https://example.com/mcp",
  "--url=postgres://db.example/main",
  "https://example.com/?next=//other.example/a",
])("no part of %s is taken for a network path", (text) =>
  expect(pathsInArgument(text, "win32").filter((path) => /^[\\/]{2}/.test(path))).toEqual([]),
);

test("a bare command is looked for on the PATH alone, and a path from the current folder", () => {
  const place = { cwd: "C:\\served", env: { Path: ';.;"C:\\Program Files\\nodejs";bin', PATHEXT: ".EXE;.CMD" } };
  const candidates = (command) => programCandidates(command, place, "win32");
  expect(candidates("npx")).toEqual(["npx.EXE", "npx.CMD", "npx"].map((name) => `C:\\Program Files\\nodejs\\${name}`));
  expect(candidates("npx.cmd")).toEqual(["C:\\Program Files\\nodejs\\npx.cmd"]);
  expect(candidates("./start.cmd")).toEqual(["C:\\served\\start.cmd"]);
});

test("a command is quoted for PowerShell", () => {
  const words = ["C:\\Program Files\\node.exe", "--only", "files,memory", "--", "it's", "$HOME", "C:\\notes"];
  expect(shellCommand(words, "win32")).toBe(
    "& 'C:\\Program Files\\node.exe' --only 'files,memory' '--' 'it''s' '$HOME' C:\\notes",
  );
});
