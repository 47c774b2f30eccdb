import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { FileWatcher } from "../../../src/platform/file-watcher.ts";
import { tempDir } from "../../support/index.js";

test("a change that its reader has caught up with is not told, and a later one is", async () => {
  const folder = tempDir();
  const [read, unread] = [join(folder, "read"), join(folder, "unread")];
  const changed = await new Promise((resolve) => {
    const watcher = new FileWatcher(resolve);
    onTestFinished(() => watcher.close());
    watcher.follow([read, unread]);
    writeFileSync(read, "one");
    watcher.catchUp();
    writeFileSync(unread, "two");
  });
  expect(changed).toEqual([unread]);
});
