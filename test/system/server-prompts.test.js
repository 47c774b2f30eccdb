import { expect, test, vi } from "vitest";
import { KEY, Owner, ref, wordsOf } from "../features/servers/owner.js";
import { fixture } from "../support/index.js";

async function answer(running, question, line) {
  await vi.waitFor(() => expect(running.stdout).toContain(question), { timeout: 30_000 });
  running.child.stdin.write(line);
}

test("on a terminal, add asks for a secret without echo", async () => {
  const [owner, server] = [new Owner(), fixture("modern")];
  const adding = owner.start(["add", "a", "--secret", "API_KEY", ...wordsOf(server)], { terminal: true });
  await answer(adding, "API_KEY: ", `${KEY}\r`);
  expect([(await adding.exited).code, server.starts()[0].env.API_KEY]).toEqual([0, KEY]);
  expect(adding.stdout).not.toContain(KEY);
});

test("on a terminal, import asks which servers to take, and for their inputs", async () => {
  const owner = new Owner();
  const inputs = [
    { id: "pat", description: "Your access token", password: true },
    { id: "team", description: "Your team" },
  ];
  const servers = {
    a: { command: "a", args: [ref("input:team")], env: { PAT: ref("input:pat") } },
    b: { command: "b" },
    far: { url: "https://far.example/mcp" },
  };
  owner.write(".config/Code/User/mcp.json", { inputs, servers });
  const importing = owner.start(["import"], { terminal: true });
  await answer(importing, "Take which?", "1, far\r");
  await answer(importing, "Your team", "blue\r");
  await answer(importing, "Your access token", `${KEY}\r`);
  expect((await importing.exited).code).toBe(0);
  expect(importing.stdout).not.toContain(KEY);
  expect(owner.servers).toEqual({
    a: { command: "a", args: ["blue"], env: { PAT: ref("file:secrets/a/pat") } },
    far: { url: "https://far.example/mcp", served: true },
  });
  expect(await owner.ok(["import", "--yes"])).toContain('Imported "b" into');
});
