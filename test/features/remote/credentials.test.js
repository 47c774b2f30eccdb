// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the gateway fills these in.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { ALL_QUESTIONS, ERAS, fixture, onCleanUp, retryParams, startReplicas, tempDir } from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { gatewayFor, reasonOf, remoteServer, serving, textOf } from "./setup.js";

const lastKey = (remote, name = "echo") => remote.calls(name).at(-1).headers.authorization;

describe("each caller's own secret", () => {
  let keys;
  let remote;
  let gateway;

  beforeAll(async () => {
    keys = join(tempDir(), "keys");
    mkdirSync(join(keys, "team"), { recursive: true });
    const files = { ann: "\uFEFFkey-ann\r\n", bob: "key-bob", "team/cat": "key-cat", empty: "\n" };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(keys, name), text);
    remote = await remoteServer("legacy");
    const secret = `\${file:${keys}/\${caller.subject}}`;
    gateway = await gatewayFor({
      far: { url: remote.url, headers: { Authorization: `Bearer ${secret}` } },
      near: { ...fixture("modern"), isolation: "principal", env: { KEY: secret } },
    });
  });

  async function keysOf(subject) {
    const client = await gateway.client("modern", { subject });
    await client.call("far__echo");
    return [lastKey(remote), (await client.call("near__inspect", { env: ["KEY"] })).value.env.KEY];
  }

  test.each([
    ["eve", "credential_missing"],
    ["empty", "credential_missing"],
    ["team", "credential_missing"],
    ["team/cat", "identity_unusable"],
    ["team\\cat", "identity_unusable"],
    ["..", "identity_unusable"],
  ])("the subject %s is refused, and the server is not contacted", async (subject, reason) => {
    const client = await gateway.client("modern", { subject });
    for (const name of ["far__echo", "near__echo"]) {
      const reply = await client.call(name);
      expect(reasonOf(reply)).toEqual([403, reason]);
      expect(reply.text).not.toContain(keys);
    }
    expect(remote.requests.all()).toEqual([]);
  });

  test("goes to the server or the worker, and a changed or removed file takes effect", async () => {
    expect(await keysOf("ann")).toEqual(["Bearer key-ann", "key-ann"]);
    expect(await keysOf("bob")).toEqual(["Bearer key-bob", "key-bob"]);
    writeFileSync(join(keys, "ann"), "key-new");
    rmSync(join(keys, "bob"));
    await vi.waitFor(async () => expect(await keysOf("ann")).toEqual(["Bearer key-new", "key-new"]), 30_000);
    const bob = await gateway.client("modern", { subject: "bob" });
    await vi.waitFor(
      async () => expect(reasonOf(await bob.call("far__echo"))).toEqual([403, "credential_missing"]),
      30_000,
    );
    expect(gateway.process.stderr).not.toMatch(/key-(ann|bob|new)/);
  });

  test("a caller who only listens is subscribed again with their changed secret", async () => {
    writeFileSync(join(keys, "dan"), "key-first");
    const client = await gateway.client("modern", { subject: "dan", server: "far" });
    await client.listen({ resourceSubscriptions: ["test://watched-resource"] });
    const subscribed = (key) =>
      remote.requests.waitFor({
        message: { method: "resources/subscribe" },
        headers: { authorization: `Bearer ${key}` },
      });
    await subscribed("key-first");
    writeFileSync(join(keys, "dan"), "key-second");
    expect((await subscribed("key-second")).message.params.uri).toBe("test://watched-resource");
    await remote.requests.waitFor({ method: "DELETE", headers: { authorization: "Bearer key-first" } });
  });
});

describe("token exchange", () => {
  const remotes = {};
  let issuer;
  let other;
  let replicas;

  beforeAll(async () => {
    [issuer, other] = [await startIssuer(), await startIssuer()];
    onCleanUp(() => Promise.all([issuer.stop(), other.stop()]));
    for (const era of ERAS) remotes[era] = await remoteServer(era);
    const entry = (era) => [era, { url: remotes[era].url, issuer: issuer.url, tokenExchange: issuer.tokenExchange }];
    const config = { issuer: [issuer.url, other.url] };
    replicas = await startReplicas(2, serving(Object.fromEntries(ERAS.map(entry)), { config }));
  });

  async function callerOf(from, sub) {
    const token = await from.token({ sub, aud: `${replicas[0].publicUrl}/mcp` });
    const client = await replicas[0].client("modern", { token, capabilities: ALL_QUESTIONS });
    const issued = () =>
      issuer.exchanges.filter((form) => form.subject_token === token).map((form) => `Bearer ${form.issued}`);
    return { token, client, issued };
  }

  test("another issuer's caller is refused, and their token goes nowhere", async () => {
    const { client } = await callerOf(other, "ann");
    expect(reasonOf(await client.call("modern__echo"))).toEqual([403, "credential_missing"]);
    expect([issuer.exchanges, remotes.modern.requests.all()]).toEqual([[], []]);
  });

  test.each(ERAS)("each token of one person is exchanged once, for a %s server", async (era) => {
    const callers = [await callerOf(issuer, "ann"), await callerOf(issuer, "ann")];
    await Promise.all([...callers, ...callers].map(({ client }) => client.call(`${era}__echo`)));
    for (const { client, issued } of callers) {
      await client.call(`${era}__echo`);
      expect(issued()).toEqual([lastKey(remotes[era])]);
    }
    expect(issuer.exchanges.at(-1)).toMatchObject({ audience: "remote-api", scope: "remote.use" });
  });

  test("a token that is near its expiry, or that the server refuses, is exchanged anew", async () => {
    const [brief, refused] = [await callerOf(issuer, "bob"), await callerOf(issuer, "cat")];
    await refused.client.call("modern__echo");
    remotes.modern.intercept = ({ headers, response }) =>
      headers.authorization === refused.issued()[0] && response.writeHead(401).end();
    const replies = await Promise.all(["a", "b"].map((text) => refused.client.call("modern__echo", { text })));
    expect(replies.map(textOf)).toEqual(["a", "b"]);
    remotes.modern.intercept = undefined;
    expect(refused.issued().slice(1)).toEqual([lastKey(remotes.modern)]);

    issuer.answerExchange = () => ({ expires_in: 0 });
    await brief.client.call("modern__echo");
    const first = lastKey(remotes.modern);
    await brief.client.call("modern__echo");
    issuer.answerExchange = undefined;
    expect(lastKey(remotes.modern)).not.toBe(first);
  });

  test.each([
    ["the caller's own token", (form) => ({ access_token: form.subject_token })],
    ["a token that is no bearer's", () => ({ token_type: "N_A" })],
    ["an error", () => ({ error: "invalid_target" })],
  ])("an answer with %s is refused", async (sub, answerExchange) => {
    const { client } = await callerOf(issuer, sub);
    const before = remotes.modern.requests.all().length;
    issuer.answerExchange = answerExchange;
    expect(reasonOf(await client.call("modern__echo"))).toEqual([403, "credential_missing"]);
    issuer.answerExchange = undefined;
    expect(remotes.modern.requests.all()).toHaveLength(before);
  });

  test("the issuer's error is named, and a resource and Entra's grant can be asked for", async () => {
    const resource = remotes.modern.url;
    const tokenExchange = { ...issuer.tokenExchange, resource, grant: "on-behalf-of" };
    const gateway = await gatewayFor({ far: { url: resource, tokenExchange } }, { config: { issuer: issuer.url } });
    const token = await issuer.token({ sub: "eve", aud: gateway.url });
    issuer.answerExchange = () => ({ error: "invalid_target", error_description: `Not for ${token}` });
    const reply = await (await gateway.client("modern", { token })).call("far__echo");
    issuer.answerExchange = undefined;
    expect(reply.error.message).toContain("invalid_target");
    expect((await gateway.log.waitFor({ error: "invalid_target" })).description).toBe("Not for [hidden]");
    expect(issuer.exchanges.at(-1)).toMatchObject({
      grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer",
      requested_token_use: "on_behalf_of",
      assertion: token,
      resource,
    });
  });

  test.each(ERAS)(
    "a %s server's question is answered through another replica, which does the exchange",
    async (era) => {
      const [asker, answerer] = [await callerOf(issuer, "dan"), await callerOf(issuer, "dan")];
      const asked = await asker.client.call(`${era}__ask`, { message: "sure" });
      const retry = { url: replicas[1].url, params: retryParams(asked.result) };
      expect(textOf(await answerer.client.call(`${era}__ask`, { message: "sure" }, retry))).toBe("sure: yes");
      expect(answerer.issued()).toEqual([
        remotes[era].requests.all({ body: /"answer":"yes"/ }).at(-1).headers.authorization,
      ]);
    },
  );
});
