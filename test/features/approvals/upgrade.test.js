import { cpSync } from "node:fs";
import { expect, test } from "vitest";
import { owner } from "../../support/approvals.js";
import { shiftedClock } from "../../support/clock.js";
import { fixture, projectPath, startGateway, tempDir } from "../../support/index.js";

// Release 0.2 wrote this ledger. Ann has two sign-ins and Cat two tokens. Dan's approval is for one call.
const SAMPLE = projectPath("test/fixtures/formats/home-0.2-approvals");
const WRITTEN_AT = 1_798_893_150_000;

test("the approvals of 0.2 are kept where their grant can be told, and then end with it", async () => {
  const home = tempDir();
  cpSync(SAMPLE, home, { recursive: true });
  const { env } = shiftedClock(WRITTEN_AT - Date.now());
  const gateway = await startGateway({
    server: fixture(),
    flags: ["--ask", "all"],
    publicUrl: "https://desk.example",
    home,
    env,
  });
  const listed = async () => (await owner(gateway, "approvals")).stdout.match(/^".*? (once|with any)/gm);
  const [dan, ann, bob] = await listed();
  expect([dan, ann, bob]).toEqual([
    '"dan" (client "gatehouse token") may call "echo" on "default" once',
    '"ann" (client "Notebook") may call "echo" on "default" with any',
    '"bob" (client "gatehouse token") may call "echo" on "default" with any',
  ]);

  await owner(gateway, "revoke", "--id", "edbfe150-eb18-43fb-9667-c91f9ca43002");
  for (const id of ["e73bc515", "7945dd19"]) await owner(gateway, "deny", id);
  expect(await listed()).toBeNull();
});
