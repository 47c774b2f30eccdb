// What differs on Windows, as far as it is a function of text.
import { expect, test } from "vitest";
import { pathsInArgument } from "../../../src/platform/paths.ts";
import { otherReaders } from "../../../src/platform/private-folder.ts";
import { programCandidates } from "../../../src/platform/programs.ts";
import { shellCommand } from "../../../src/platform/shell.ts";
import { descendantsOf, readProcesses } from "../../../src/platform/windows-tree.ts";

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

const ANN = "S-1-5-21-1-2-3-1001";

test.each([
  ["a user's profile", `D:AI(A;OICIID;FA;;;SY)(A;OICIID;FA;;;BA)(A;OICIID;FA;;;${ANN})(A;;0x100020;;;S-1-15-3-1)`, []],
  [
    "a folder under C:\\",
    "D:AI(A;OICIID;FA;;;BA)(A;OICIID;0x1200a9;;;BU)(A;OICIIOID;SDGXGWGR;;;AU)",
    ["Users", "Authenticated Users"],
  ],
  ["a folder shared with one user", `D:(A;OICI;FA;;;${ANN})(A;OICI;FR;;;S-1-5-21-1-2-3-1002)`, ["S-1-5-21-1-2-3-1002"]],
  ["one that others may only pass through", "D:(A;;0x100020;;;WD)(D;;FA;;;BG)", []],
  ["one whose list cannot be shown", "", []],
])("the other users who can read %s", (_name, sddl, expected) => {
  expect(otherReaders(sddl, ANN)).toEqual(expected);
});

test("a server's descendants leave out the children of an earlier process with its id", () => {
  const all = readProcesses("0 0 \r\n20 8 1000\r\n24 20 1200\r\n28 24 1300\r\n32 20 900\r\n36 32 1400\r\n");
  expect(descendantsOf({ pid: 20, startedAt: 1000 }, all).map(({ pid }) => pid)).toEqual([24, 28]);
});
