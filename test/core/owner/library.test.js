import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, isAlive, newSecret, projectPath, runProcess, tempDir } from "../../support/index.js";

/** A project that has the package installed, and one file. */
function projectWith(name, source) {
  const cwd = tempDir();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(projectPath(""), join(cwd, "node_modules/mcp-gatehouse"));
  symlinkSync(projectPath("node_modules/@opentelemetry"), join(cwd, "node_modules/@opentelemetry"));
  writeFileSync(join(cwd, name), source);
  return cwd;
}

const PRELUDE = `
  import * as gatehouse from "mcp-gatehouse";
  import { modernClient } from ${JSON.stringify(projectPath("test/support/raw-clients.js"))};
  const [secret, ...command] = process.argv.slice(2);
  const options = { command, secret, port: 0, workers: 1, sandbox: "off" };
  const clientOf = async (gateway) => modernClient(gateway.url, { token: await gateway.token({ subject: "ann" }) });
  const say = (value) => console.log(JSON.stringify(value));
`;

/** Runs a program until it ends by itself, which it does only if nothing is left open. Gives what it said. */
async function run(body, { server = fixture(), env } = {}) {
  const cwd = projectWith("program.mjs", PRELUDE + body);
  const args = ["program.mjs", newSecret(), server.command, ...server.args];
  const { code, stdout, stderr } = await runProcess(process.execPath, args, {
    cwd,
    env: { GATEHOUSE_HOME: cwd, ...env },
  });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("a program starts two gateways, uses and stops them, and is left with no handler, timer or worker", async () => {
  const server = fixture();
  const said = await run(
    `
    import { createHook } from "node:async_hooks";
    const timers = new Set();
    createHook({ init: (_id, type, _cause, timer) => type === "Timeout" && timers.add(timer) }).enable();
    const handlers = () => ["SIGINT", "SIGTERM", "SIGHUP", "uncaughtException", "unhandledRejection"].flatMap((name) => process.listeners(name));
    const exitHandlers = process.listenerCount("exit");

    const gateways = await Promise.all([1, 2].map(() => gatehouse.startGateway({ ...options, adminPort: 0, auditFile: "audit.jsonl" })));
    const sums = [];
    for (const gateway of gateways) sums.push((await (await clientOf(gateway)).call("add", { a: 1, b: 2 })).status);
    const { get } = await import(${JSON.stringify(projectPath("test/support/http.js"))});
    const [first] = gateways;
    const { json } = await get(first.adminUrl + "/api/status", { headers: { Authorization: "Bearer " + first.adminToken() } });
    const signals = handlers().length;
    await Promise.all([...gateways, first].map((gateway) => gateway.stop()));
    await new Promise(setImmediate);

    const repeating = [...timers].filter((timer) => timer._repeat && !timer._destroyed).length;
    const active = process.getActiveResourcesInfo().filter((kind) => /Server|Process|Timeout|FSEvent/.test(kind));
    const leftOver = process.listenerCount("exit") - exitHandlers;
    say({ exported: Object.keys(gatehouse), sums, calls: json.calls.length, signals, repeating, active, leftOver });
    `,
    { server },
  );
  expect(said).toEqual({
    exported: ["startGateway"],
    sums: [200, 200],
    calls: 1,
    signals: 0,
    repeating: 0,
    active: [],
    leftOver: 0,
  });
  expect(server.starts().map(({ pid }) => isAlive(pid))).toEqual([false, false]);
});

test("a mistake rejects with its cause, and leaves nothing running", async () => {
  const said = await run(`
    const first = await gatehouse.startGateway(options);
    const mistakes = [{ port: first.port }, { adminPort: first.port }, { command: "node server.js" }, { command: ["no-such-program"] }, { prot: 1 }, { secret: Buffer.alloc(32) }];
    const messages = [];
    for (const mistake of mistakes) await gatehouse.startGateway({ ...options, ...mistake }).catch(({ message }) => messages.push(message));
    await first.token({ subject: "" }).catch(({ message }) => messages.push(message));
    await first.token({ subject: "ann", scopes: "read write" }).catch(({ message }) => messages.push(message));
    await first.stop();
    say(messages);
  `);
  const causes = [
    /in use.*--port/,
    /in use.*--admin-port/,
    /list of words/,
    /no-such-program/,
    /prot/,
    /secret must be text/,
    /subject is empty/,
    /scopes must be a list/,
  ];
  expect(said).toEqual(causes.map((cause) => expect.stringMatching(cause)));
});

test("spans go to the tracer provider that the program has registered", async () => {
  const said = await run(`
    import { trace } from "@opentelemetry/api";
    import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
    const exporter = new InMemorySpanExporter();
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    const gateway = await gatehouse.startGateway(options);
    await (await clientOf(gateway)).call("echo");
    await gateway.stop();
    say(exporter.getFinishedSpans().map(({ name }) => name));
  `);
  expect(said).toEqual(["tools/call echo"]);
});
