import { expect, test } from "vitest";
import { connectionName } from "../../../src/owner/client-configs.ts";
import { shellWord } from "../../../src/platform/shell.ts";
import { runProcess } from "../../support/index.js";

test("names and URLs stay one word in a shell", async () => {
  const text = "https://gw.example/it's $(echo x) `echo y`;*";
  expect((await runProcess("sh", ["-c", `printf '[%s]' ${shellWord(text)}`])).stdout).toBe(`[${text}]`);
  expect(["--scope", "a b;c", "---"].map(connectionName)).toEqual(["scope", "a_b_c", "gatehouse"]);
});
