import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FEATURES } from "../../src/app/features.ts";
import {
  fixture,
  get,
  projectPath,
  runGatehouse,
  serverArgs,
  startGateway,
  startProcess,
  tempDir,
  waitUntilGone,
} from "../support/index.js";

test("--help has every subcommand in 40 lines, and help settings has every flag and variable", async () => {
  const [help, settings] = await Promise.all([runGatehouse(["--help"]), runGatehouse(["help", "settings"])]);

  expect([help.code, settings.code]).toEqual([0, 0]);
  expect(help.stdout.trimEnd().split("\n").length).toBeLessThanOrEqual(40);
  const subcommands = FEATURES.flatMap(({ commands = {} }) => Object.keys(commands));
  for (const name of ["token", "status", "completion", ...subcommands])
    expect(help.stdout).toMatch(new RegExp(`^  (\\w+, )*${name}\\b`, "m"));
  const reference = readFileSync(projectPath("docs/settings.md"), "utf8");
  expect(settings.stdout.match(/(?<=^ {2})--[a-z-]+/gm)).toEqual(reference.match(/(?<=^\| `)--[a-z-]+/gm));
  for (const variable of ["GATEHOUSE_PORT", "GATEHOUSE_SECRET", "GATEHOUSE_HOME"])
    expect(settings.stdout).toContain(variable);
});

test("the completion script of each shell asks the program, which offers subcommands and flags", async () => {
  for (const shell of ["bash", "zsh", "fish"])
    expect((await runGatehouse(["completion", shell])).stdout).toContain("gatehouse complete --");
  expect((await runGatehouse(["complete", "--", "rev"])).stdout).toMatch(/^revoke\t/);
  expect((await runGatehouse(["complete", "--", "token", "--sub"])).stdout).toMatch(/^--subject\t/);
});

test("with no -- before the server's command, all that follows it is the server's", async () => {
  const { command, args } = fixture();
  const printer = `process.stderr.write(JSON.stringify(process.argv.slice(1)) + "\\n"); setInterval(() => {}, 1000)`;
  const theirs = ["--port", "1", "token", "--", "--help"];
  const words = [
    projectPath("dist/cli/main.js"),
    "--port",
    "0",
    "--sandbox=off",
    command,
    "-e",
    printer,
    "--",
    ...theirs,
  ];
  const { log } = startProcess(process.execPath, words, { env: { GATEHOUSE_HOME: tempDir() } });
  await log.waitFor({ line: JSON.stringify(theirs) });

  expect(await runGatehouse(["check", "--json", command, ...args])).toMatchObject({ code: 0 });
});

test.each([
  [[], /no server to serve/],
  [["--prot", "1", "--", "server"], /unknown option '--prot'.*--port/s],
  [["--port"], /--port.*missing/],
  [["--port", "http", "--", "server"], /--port: .*number/],
  [["rm", "no-such-server"], /not a subcommand.*"remove"/],
  [["histroyy"], /not a subcommand.*"history"/],
  [["--login", "mcp.json"], /not a subcommand.*use --config/],
  [["--port", "0", "--", "no-such-program-for-gatehouse"], /"no-such-program-for-gatehouse", which was not found/],
  [["--config", "no-such-file.json"], /Cannot read .*no-such-file\.json/],
  [["token"], /--subject/],
])("%j gets one clear message and a failing exit", async (args, message) => {
  const { code, stdout, stderr } = await runGatehouse(args);

  expect([code, stdout]).toEqual([2, ""]);
  expect(stderr).toMatch(message);
  expect(stderr).toMatch(/^gatehouse: .*\n(\(Did you mean .*\n)?$/);
});

test("with no set-up, gatehouse token opens the door, the log is JSON without it, and SIGTERM leaves nothing", async () => {
  const server = fixture("legacy", { noise: true });
  const gateway = await startGateway({ server, secret: null });
  const port = ["--port", String(gateway.port)];
  const [minted, rival] = await Promise.all([
    runGatehouse(["token", "--subject", "ann", ...port], { home: gateway.home }),
    runGatehouse([...port, ...serverArgs(fixture())]),
  ]);
  const token = minted.stdout.trimEnd();
  const client = await gateway.client("modern", { token });
  const { pid } = (await client.call("write", { stream: "stderr", text: "a word from the server\n" })).value;

  expect([rival.code, rival.stderr]).toEqual([2, expect.stringMatching(/gatehouse: port \d+ .* is in use/)]);
  expect((await client.call("pid", {}, { token: null })).error.message).toContain("gatehouse token");
  for (const path of ["/healthz", "/readyz"]) expect((await get(gateway.origin + path)).status).toBe(200);
  await gateway.log.waitFor(/a word from the server/);

  expect(await gateway.stop()).toEqual({ code: 0, signal: null });
  await waitUntilGone(pid);
  expect(gateway.log.all({ msg: undefined })).toEqual([]);
  expect(gateway.process.stderr + gateway.process.stdout).not.toContain(token);
});
