import { beforeAll, expect, test } from "vitest";
import { fixture, runGatehouse } from "../../support/index.js";
import { openLedger } from "../../support/ledger.js";
import { invite, OAuthClient, startLoginGateway } from "../../support/login.js";

let gateway;
beforeAll(async () => {
  const server = () => fixture("modern", { tool: ["echo"] });
  gateway = await startLoginGateway({ config: { mcpServers: { files: server(), memory: server() } } });
});
const run = (...args) => runGatehouse(args, gateway);

async function toolsOf(token) {
  const reply = await (await gateway.client("modern", { token })).request("tools/list");
  return reply.result.tools.map(({ name }) => name);
}

test("--only limits a token, and a sign-in across its refreshes", async () => {
  const client = await OAuthClient.register(gateway);
  const { access_token } = (await client.refresh(await client.signIn(await invite(gateway, "--only", "memory")))).json;
  expect(await toolsOf(access_token)).toEqual(["memory__echo"]);
  const token = async (...flags) => (await run("token", "--subject", "ann", ...flags)).stdout.trim();
  expect(await toolsOf(await token("--only", "files"))).toEqual(["files__echo"]);
  expect(await toolsOf(await token("--only", "files, memory"))).toEqual(["files__echo", "memory__echo"]);
});

test.each([
  [["--only", "files,mail"], /no server "mail"/],
  [["--only", ""], /names no server/],
  [["--only", "files", "--server", "memory"], /leaves out "memory"/],
])("token and invite refuse %j", async (flags, cause) => {
  for (const command of ["token", "invite"])
    expect(await run(command, "--subject", "eve", ...flags)).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringMatching(cause),
    });
});

test("access tells clients of one name apart, and their sign-ins log no warning", async () => {
  for (const [host, ...flags] of [["one.example"], ["two.example", "--read-only", "--only", "files"]]) {
    const redirect_uri = `https://${host}/back`;
    const client = await OAuthClient.register(gateway, { client_name: "Claude", redirect_uris: [redirect_uri] });
    await client.signIn(await invite(gateway, ...flags), { redirect_uri });
  }
  const { stdout } = await run("access");
  expect(stdout).toMatch(/ claude-\w{6} +Claude at one\.example +all servers +20\d\d-/);
  expect(stdout).toMatch(/ claude-\w{6} +Claude at two\.example +files; read-only +20\d\d-/);
  expect(gateway.log.all({ client: "Claude" }).map(({ level }) => level)).toEqual(["info", "info"]);
});

test("invite says what a scope that no rule uses comes to", async () => {
  const { code, stderr } = await run("invite", "--scope", "read");
  expect([code, stderr]).toEqual([0, expect.stringMatching(/"read".*no policy.*every tool of every server/)]);
});

test("a grant of a feature's own kind is a row of access, which revoking its subject ends", async () => {
  const { grants } = await openLedger({ home: gateway.home });
  const grant = await grants.record("d-1", { kind: "device", subject: "olive", client: "A phone", scopes: [] });
  expect(JSON.parse((await run("access", "--json")).stdout)).toContainEqual(
    expect.objectContaining({ id: "d-1", kind: "device" }),
  );
  await run("revoke", "--subject", "olive");
  await grants.refresh();
  expect(grants.hasEnded(grant)).toBe(true);
});
