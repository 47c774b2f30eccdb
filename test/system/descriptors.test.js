import { execFileSync } from "node:child_process";
import { Agent } from "node:http";
import { expect, test } from "vitest";
import { verdict } from "../core/security/setup.js";
import { fixture, onCleanUp, startGateway } from "../support/index.js";

test("with no file descriptor left, arguments are still checked, and a script that needs a new thread is refused", async () => {
  const gateway = await startGateway({ server: fixture("legacy"), flags: ["--validate-arguments", "--code-tool"] });
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onCleanUp(() => agent.destroy());
  const client = await gateway.client("modern", { transport: { agent } });
  const limit = (count) => execFileSync("prlimit", ["--pid", String(gateway.pid), `--nofile=${count}:`]);
  const run = (code) => client.call("run_code", { code });
  await client.list("tools");
  await run("return 1;");

  limit(3);
  for (const padding of ["", "x".repeat(100_000)]) {
    expect((await client.call("add", { a: "1", b: 2, padding })).result.content[0].text).toContain("must be number");
    expect((await client.call("add", { a: 1, b: 2, padding })).result.isError).toBeUndefined();
  }
  // A script that fails takes its thread with it.
  await run("throw 1;");
  expect(verdict(await run("return 1;"))).toBe("503 overloaded");
  limit(1024);
  expect((await run("return 1;")).result.content[0].text).toBe("1");
});
