import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { beforeAll, expect, test } from "vitest";
import { filesystemServer, fixture, onCleanUp, runGatehouse, startGateway, tempDir } from "../support/index.js";
import { isolatedUser, TURNS } from "./real-clients.js";
import { startScriptedModel } from "./stand-in-model.js";

const WANTED = { 7: "FATAL: no gate", 50001: "fatal: no key", 99990: "Fatal: no moat" };
const INSTALL = {
  "claude-code": (user, form) => user.run("sh", ["-c", form]),
  codex: (user, form) => user.write(".codex/config.toml", form),
};
const handleIn = (result) => /result_[\w-]{40,}/.exec(result)?.[0];

let [gateway, builder, file] = [];

beforeAll(async () => {
  const folder = tempDir();
  file = join(folder, "build.log");
  const line = (_, index) => WANTED[index + 1] ?? "Nothing of note happens on this line of the build.";
  writeFileSync(file, Array.from({ length: 100_000 }, line).join("\n"));
  builder = fixture("legacy", { tool: ["echo"] });
  const mcpServers = {
    build: { ...builder, detachAfter: "1s" },
    files: { ...filesystemServer(folder), maxResult: "32KiB" },
  };
  gateway = await startGateway({ config: { mcpServers, limits: { listTimeout: "30s" } } });
  await (await gateway.client()).request("tools/list");
});

/** Leads to the gateway, and cuts the connection of the first `get_result`. Then it calls `dropped`. */
async function startProxy(dropped) {
  let pending = dropped;
  const proxy = createServer(async (request, response) => {
    const body = await buffer(request);
    const { method, url: path, headers } = request;
    const onward = httpRequest({ host: "127.0.0.1", port: gateway.port, method, path, headers, agent: false });
    onward.on("error", () => response.destroy()).end(body);
    response.on("close", () => onward.destroy());
    if (!pending || !body.includes('"get_result"'))
      return onward.on("response", (reply) =>
        reply.on("error", () => {}).pipe(response.writeHead(reply.statusCode, reply.headers)),
      );
    pending = undefined;
    await once(onward, "finish");
    response.destroy();
    dropped();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void proxy.close().closeAllConnections());
  return proxy.address().port;
}

/** One turn of a client whose server is at `port`, with a model that follows `script`. */
async function turn(client, port, script) {
  const model = await startScriptedModel(script);
  const user = await isolatedUser({ ports: [port, model.port] });
  const args = ["token", "--for", client, "--subject", client, "--port", String(gateway.port)];
  const { stdout: form } = await runGatehouse(args, { secret: gateway.secret });
  await INSTALL[client](user, form.replaceAll(`:${gateway.port}/`, `:${port}/`));
  return TURNS[client](user, model.origin);
}

test.for(Object.keys(INSTALL))("%s collects a detached call through a proxy that drops one wait", async (client) => {
  const port = await startProxy(() => builder.open(client));
  const said = await turn(client, port, (results) => {
    if (results.length === 0) return ["build__echo", { text: `built for ${client}`, holdUntil: client }];
    return (
      results.length < 6 && !results.at(-1).includes("built for") && ["get_result", { handle: handleIn(results[0]) }]
    );
  });
  expect(said).toMatch(`built for ${client}`);
  expect(builder.calls("echo").filter(({ params }) => params.arguments.holdUntil === client)).toHaveLength(1);
  expect(builder.journal.all({ event: "cancelled" })).toEqual([]);
});

test.for(Object.keys(INSTALL))("%s finds three lines in a file of 5 MB", async (client) => {
  const said = await turn(client, gateway.port, (results) => {
    if (results.length === 0) return ["files__read_text_file", { path: file }];
    return results.length === 1 && ["get_result", { handle: handleIn(results[0]), match: "fatal" }];
  });
  for (const [number, line] of Object.entries(WANTED)) expect(said).toContain(`${number}: ${line}`);
});
