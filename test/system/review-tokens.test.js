import { expect, test } from "vitest";
import { Reader } from "../support/reader.js";

test("no mark reaches Redis, and a server that goes looking finds the gateway's only with no sandbox", async () => {
  const reader = new Reader("docs/security.md");
  const stdout = await reader.run("review:tokens");
  expect(stdout).toMatch(/No mark was found\.\n$/);
  expect(stdout).toMatch(/^\| traffic to Redis +\| [1-9]/m);
  expect(stdout).toMatch(/^\| file: the secret +\| reached +\| no +\| no +\|$/m);
  expect(await reader.run("leak.mjs", { code: 1 })).toMatch(/^LEAK: /m);
}, 180_000);
