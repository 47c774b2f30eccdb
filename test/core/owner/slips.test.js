import { expect, test } from "vitest";
import { runGatehouse } from "../../support/index.js";

test.for([
  [["--port", "9000", "token", "--subject", "ann"], 'put --port after "token"'],
  [["tokn", "--subject", "ann"], 'Did you mean "token"?'],
  [["no-such-program", "-y", "some-server"], "No program has that name"],
  [["--port", "0", "--", "node server.js"], "as separate words"],
])("gatehouse %j is told what was meant", async ([args, remedy]) => {
  expect(await runGatehouse(args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(remedy) });
});

test("help is a subcommand too", async () => {
  expect(await runGatehouse(["help", "token"])).toMatchObject({ code: 0, stdout: expect.stringContaining("--scope") });
});
