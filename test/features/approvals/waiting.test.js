import { beforeAll, describe, expect, test } from "vitest";
import { reload, startAudited } from "../../core/security/setup.js";
import { ADMIN_FLAGS, scrape } from "../../support/admin.js";
import { ask, DENIED, decide, fateOf, owner, PENDING } from "../../support/approvals.js";
import { ALL_QUESTIONS, answerTo, ERAS, fixture, startGateway } from "../../support/index.js";

const ASK_ALL = ["--ask", "all", "--workers", "1"];

describe("a call that waits for the owner", () => {
  let gateway;
  let servers;
  beforeAll(async () => {
    servers = { modern: fixture("modern"), legacy: fixture("legacy") };
    gateway = await startAudited({ config: { mcpServers: servers }, flags: [...ASK_ALL, ...ADMIN_FLAGS] });
  });
  const runsOf = (tag) => servers.modern.calls("echo").filter(({ params }) => params.arguments.tag === tag).length;
  const waiting = () =>
    expect.poll(async () => (await scrape(gateway)).value("approvals_waiting"), { timeout: 30_000 });

  test.each(ERAS)("runs for the official %s client once approved, and is a tool error once denied", async (era) => {
    const client = await gateway.official(era);
    const call = () => client.callTool({ name: "modern__echo", arguments: { tag: era } });

    const first = await ask(gateway, call);
    expect(runsOf(era)).toBe(0);
    expect((await owner(gateway, "approve", first.id)).stdout).toMatch(
      /^Approved: "alice" may call "echo" on "modern" once/,
    );
    expect((await first.reply).isError).toBeFalsy();

    const second = await ask(gateway, call);
    expect((await owner(gateway, "deny", second.id)).code).toBe(0);
    expect(await second.reply).toMatchObject({ isError: true, _meta: { "gatehouse/reason": DENIED } });
    expect(runsOf(era)).toBe(1);

    const audited = (event, { id }) => gateway.audit.waitFor({ event, approvalId: id });
    expect(await audited("approval", first)).toMatchObject({ outcome: "approved", by: "socket", subject: "alice" });
    expect(await audited("approval", second)).toMatchObject({ outcome: "denied", by: "socket" });
    expect(await audited("request", first)).toMatchObject({ decision: "allow", outcome: "ok" });
    expect(await audited("request", second)).toMatchObject({ decision: "deny", reason: DENIED });
  });

  test("of several that wait on one request, one spends the approval and the rest ask anew", async () => {
    const client = await gateway.client();
    const before = await scrape(gateway);
    const callAll = () => Promise.all([1, 2, 3, 4].map(() => client.call("modern__echo", { tag: "many" })));
    const { id, reply } = await ask(gateway, callAll);
    await waiting().toBe(4);
    const again = await ask(gateway, () => decide(gateway, id, true));
    await waiting().toBe(3);
    await decide(gateway, again.id, false);

    expect((await reply).map(fateOf).sort()).toEqual([DENIED, DENIED, DENIED, "ran"]);
    expect(runsOf("many")).toBe(1);
    const after = await scrape(gateway);
    const added = (outcome) =>
      after.value("approvals_total", { outcome }) - before.value("approvals_total", { outcome });
    expect(["approved", "denied", "pending"].map(added)).toEqual([1, 3, 0]);
  });

  test("whose client has hung up does not run, and leaves its approval to the repeat", async () => {
    const client = await gateway.client();
    const { id, reply } = await ask(gateway, () => client.openCall("modern__echo", { tag: "left" }));
    reply.hangUp();
    await waiting().toBe(0);
    expect((await owner(gateway, "approvals")).stdout).toContain("The agent has cancelled the call.");
    await decide(gateway, id, true);
    expect(fateOf(await client.call("modern__echo", { tag: "left" }))).toBe("ran");
    expect(runsOf("left")).toBe(1);
  });

  test("ends when its token is revoked", async () => {
    const client = await gateway.client("modern", { subject: "mallory" });
    const { id, reply } = await ask(gateway, () => client.call("modern__echo", { tag: "revoked" }));
    await owner(gateway, "revoke", "--subject", "mallory");
    await expect(decide(gateway, id, true)).rejects.toThrow("is open");
    expect([fateOf(await reply), runsOf("revoked")]).toEqual(["token_revoked", 0]);
  });

  test.each(ERAS)("gets the questions of a %s server through, and each answer once", async (dialect) => {
    const name = `${dialect}__ask`;
    const args = { rounds: [["form"], ["form"]] };
    const client = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
    const answer = ({ result: { requestState, inputRequests } }) => {
      const answers = Object.entries(inputRequests).map(([key, question]) => [key, answerTo(question)]);
      return client.call(name, args, { params: { requestState, inputResponses: Object.fromEntries(answers) } });
    };
    const { id, reply } = await ask(gateway, () => client.call(name, args));
    await decide(gateway, id, true);
    const first = await reply;
    const second = await answer(first);
    expect((await answer(second)).result.resultType).toBe("complete");
    for (const used of [first, second]) expect(fateOf(await answer(used))).toBe("state_invalid");

    const old = await gateway.official("legacy", { elicit: answerTo });
    const onStream = await ask(gateway, () => old.callTool({ name, arguments: args }));
    await decide(gateway, onStream.id, true);
    expect((await onStream.reply).isError).toBeFalsy();
  });
});

test("a reload can bring the first ask rule, and a waiting call is judged by the settings of the moment", async () => {
  const server = fixture("modern");
  const configWith = (policy, a = server) => ({ workers: 1, mcpServers: { a }, policy: [{ tools: ["*"] }, ...policy] });
  const asking = { effect: "ask", tools: ["echo"] };
  const gateway = await startGateway({ config: configWith([]) });
  const client = await gateway.client();
  const fateAfter = async (config, tag) => {
    await reload(gateway, configWith([asking]));
    const { id, reply } = await ask(gateway, () => client.call("a__echo", { tag }));
    await reload(gateway, config);
    await decide(gateway, id, true);
    return fateOf(await reply);
  };

  expect(await fateAfter(configWith([asking, { effect: "deny", tools: ["echo"] }]), 1)).toBe("policy_denied");
  const other = fixture("legacy");
  expect(await fateAfter(configWith([asking], other), 2)).toBe(PENDING);
  expect([...server.calls(), ...other.calls()]).toEqual([]);
  expect(await fateAfter(configWith([asking, { effect: "deny", tools: ["add"] }]), 3)).toBe("ran");
  expect(gateway.log.all({ msg: /approvals are on, but a server with no sandbox/ })).not.toHaveLength(0);
});

test("an approval for a server frees its caller's waiting calls, and beats no deny rule", async () => {
  const policy = [{ tools: ["*"] }, { tools: ["add"], effect: "deny" }];
  const gateway = await startGateway({ config: { mcpServers: { a: fixture() }, policy }, flags: ASK_ALL });
  const client = await gateway.client();
  const first = await ask(gateway, () => client.call("a__echo"));
  const second = await ask(gateway, () => client.call("a__pid"));
  await owner(gateway, "approve", first.id, "--for", "1h", "--server");
  const replies = await Promise.all([first.reply, second.reply, client.call("a__add", { a: 1, b: 2 })]);
  expect(replies.map(fateOf)).toEqual(["ran", "ran", "policy_denied"]);
});

test("a token that runs out during the wait takes its request with it", async () => {
  const server = fixture("modern");
  const gateway = await startGateway({ server, flags: ASK_ALL });
  const opened = gateway.log.next({ msg: /waits for approval/ });
  let client;
  let reply;
  let id;
  // On a slow machine the token may run out before its call arrives, and then the next lasts longer.
  for (let leftMs = 2000; id === undefined; leftMs *= 2) {
    // A token is accepted for 30 s past its expiry, since clocks differ.
    client = await gateway.client("modern", { ttlMs: leftMs - 30_000 });
    reply = client.call("echo");
    id = (await Promise.race([opened, reply])).approvalId;
  }
  await expect.poll(async () => (await client.request("tools/list")).status, { timeout: 30_000 }).toBe(401);
  await expect(decide(gateway, id, true)).rejects.toThrow("is open");
  expect([fateOf(await reply), server.calls()]).toEqual(["token_expired", []]);
});

test("a gateway that stops ends waiting calls as pending", async () => {
  const gateway = await startGateway({ server: fixture("modern"), flags: ASK_ALL });
  const client = await gateway.client();
  const { reply } = await ask(gateway, () => client.call("echo"));
  await gateway.stop();
  expect(fateOf(await reply)).toBe(PENDING);
});
