import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { fixture, projectPath, runGatehouse, runProcess } from "../support/index.js";
import { ledgerFile } from "../support/ledger.js";
import { invite, OAuthClient, startLoginGateway, statusWith } from "../support/login.js";
import { eventually, run } from "./programs.js";

test("on a full disk, access still ends at once, the verdict says so, and all is saved when there is room", async () => {
  const gateway = await startLoginGateway({ server: fixture("modern"), secret: null });
  const client = await OAuthClient.register(gateway);
  const signIn = async (subject) => client.signIn(await invite(gateway, "--subject", subject));
  const [revoked, spent, kept] = [await signIn("ann"), await signIn("bob"), await signIn("cat")];
  const replayed = (await client.refresh((await client.refresh(spent)).json)).json;
  const statusesAt = (each) => Promise.all([revoked, replayed, kept].map((tokens) => statusWith(each, tokens)));
  const verdict = async () => (await runGatehouse(["status"], gateway)).stdout;

  // The first write is cut short, and no other adds a byte.
  const limit = `--fsize=${statSync(ledgerFile(gateway.home)).size + 50}`;
  await run("prlimit", ["--pid", gateway.pid, `${limit}:`]);
  expect((await client.refresh(kept)).status).toBe(503);
  expect(await verdict()).toMatch(/^warning: The ledger .* cannot be written/);
  const revoke = [limit, process.execPath, projectPath("dist/cli/main.js"), "revoke", "--subject", "ann"];
  expect(await runProcess("prlimit", revoke, { env: { GATEHOUSE_HOME: gateway.home } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("holds in the running gateway"),
  });
  expect((await client.refresh(spent)).status).toBe(400);
  expect(await statusesAt(gateway)).toEqual([401, 401, 200]);

  await run("prlimit", ["--pid", gateway.pid, "--fsize=unlimited:"]);
  await eventually(async () => expect(await verdict()).toMatch(/^ok/));
  await gateway.stop("SIGKILL");
  expect(await statusesAt(await gateway.restart())).toEqual([401, 401, 200]);
  expect((await client.refresh(kept)).status).toBe(200);
});
