import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeFolder, writeFileAtomic } from "../../../src/platform/files.ts";
import { holdsFile } from "../../../src/platform/paths.ts";
import { tempDir } from "../../support/index.js";

test("a file is replaced through its link, keeps its mode, and leaves no draft", async () => {
  const folder = tempDir();
  const [file, link] = [join(folder, "file"), join(folder, "link")];
  writeFileSync(file, "old");
  chmodSync(file, 0o640);
  const { mode } = statSync(file);
  symlinkSync(file, link);
  await writeFileAtomic(link, "new");
  expect([readFileSync(file, "utf8"), statSync(file).mode, lstatSync(link).isSymbolicLink()]).toEqual([
    "new",
    mode,
    true,
  ]);
  expect(readdirSync(folder).sort()).toEqual(["file", "link"]);
});

test("a folder holds a path however it is spelled, and whether or not the path exists yet", () => {
  const root = tempDir();
  for (const name of ["ann", "bob"]) mkdirSync(join(root, name));
  symlinkSync(join(root, "ann"), join(root, "alias"), "junction");
  const secret = join(root, "ann/.gatehouse/secret.json");
  expect(["alias", "ann", "bob", "none"].map((name) => holdsFile(join(root, name), secret))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test.runIf(process.platform === "linux")("a folder that cannot be made under /proc is an error", () => {
  expect(() => makeFolder("/proc/gatehouse/home")).toThrow(/ENOENT/);
});
