import { cpSync, existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, projectPath, startGateway, tempDir } from "../../support/index.js";
import { expectEcho } from "../faults/setup.js";

test("servers start after the port has opened, a few at a time, and one that is called does not wait its turn", async () => {
  const stuck = { command: process.execPath, args: ["-e", "process.stdin.resume()"] };
  const before = Array.from({ length: 40 * availableParallelism() }, (_, index) => [`stuck${index}`, stuck]);
  const [first, last] = [fixture(), fixture()];
  const gateway = await startGateway({ config: { mcpServers: { first, ...Object.fromEntries(before), last } } });
  await gateway.log.waitFor({ server: "first", msg: "worker ready" });
  expect(last.starts()).toEqual([]);
  await expectEcho(await gateway.client("modern", { server: "last" }));
});

test("what a Python server writes about the probe stays out of the log, and the rest of its stderr does not", async () => {
  const { command, args } = fixture("legacy");
  const complain = `console.error("starting up");
    const { write } = process.stdout;
    process.stdout.write = (text, ...rest) => {
      if (String(text).includes('"error"')) console.error("WARNING:root:Failed to validate request: 31" + "\\n  Input should be".repeat(250));
      return write.call(process.stdout, text, ...rest);
    };`;
  const server = { command, args: ["--import", `data:text/javascript,${encodeURIComponent(complain)}`, ...args] };
  const gateway = await startGateway({ server });
  await (await gateway.client()).call("write", { stream: "stderr", text: "later\n" });
  await gateway.log.waitFor({ line: "later" });
  expect(gateway.log.all(({ msg }) => /stderr|floods/.test(msg)).map(({ line }) => line)).toEqual([
    "starting up",
    "later",
  ]);
});

test("what release 0.2 noted for its auto isolation is taken out of the home", async () => {
  const home = tempDir();
  cpSync(projectPath("test/fixtures/formats/isolation-v1.json"), join(home, "isolation", `${"0".repeat(32)}.json`));
  await startGateway({ server: fixture(), home });
  expect(existsSync(join(home, "isolation"))).toBe(false);
});
