import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, ownerToken } from "../../support/admin.js";
import { contentsOf, fateOf, NO_WAIT, openRequests, PENDING } from "../../support/approvals.js";
import { fixture, followJsonLines, get, openHttp, runGatehouse, startGateway, tempDir } from "../../support/index.js";
import { ledgerFile } from "../../support/ledger.js";
import { startReceiver } from "../../support/receiver.js";
import { Phone, pairingLink } from "./phone.js";

const PUBLIC_URL = "https://desk.example/team";
const APPROVE = { approve: true };

const outcome = ({ status, json }) => json?.reason ?? status;

describe("a paired device", () => {
  let gateway;
  let receiver;
  let audit;
  let link;
  let phone;
  let client;

  beforeAll(async () => {
    const file = join(tempDir(), "audit.jsonl");
    receiver = await startReceiver();
    const flags = [
      "--login",
      "--pin-tools",
      "--ask",
      "all",
      "--notify",
      receiver.url,
      "--audit-file",
      file,
      ...NO_WAIT,
      ...ADMIN_FLAGS,
    ];
    gateway = await startGateway({ server: fixture(), flags, publicUrl: PUBLIC_URL });
    [audit, client] = [followJsonLines(file), await gateway.client()];
  });

  /** Gives the path at which the owner decides on a new request. */
  async function ask(text) {
    const { result } = await client.call("echo", { text });
    return `api/approvals/${result._meta["gatehouse/approvalUrl"].split("=")[1]}`;
  }

  test("comes from one link, with user verification, and until then /owner is like any unknown path", async () => {
    const [owner, other] = await Promise.all(["owner", "other"].map((path) => get(`${gateway.origin}/${path}`)));
    expect([owner.status, owner.json.error.message]).toEqual([404, other.json.error.message]);
    link = await pairingLink(gateway);
    expect(link.href).toMatch(/^https:\/\/desk\.example\/team\/owner\/#pair=[\w-]{32}$/);
    expect((await client.call("echo")).text).not.toContain("/owner");

    phone = Object.assign(new Phone(gateway, link), { verifies: false });
    expect(outcome(await phone.pair(link))).toBe("passkey_refused");
    phone.verifies = true;
    const paired = await phone.pair(link);
    expect(paired.headers["set-cookie"][0]).toMatch(
      /; Path=\/team\/owner; Max-Age=43200; HttpOnly; SameSite=Strict; Secure$/,
    );
    expect((await new Phone(gateway, link).pair(link)).json.message).toContain("has been used");

    await audit.waitFor({ event: "device", outcome: "paired", client: "Ann's phone" });
    await receiver.posts.waitFor({ body: /"Ann's phone" has been paired/, headers: { click: `${PUBLIC_URL}/owner/` } });
    for (const secret of [link.hash, phone.cookie])
      expect(contentsOf(gateway.home)).not.toContain(secret.split("=")[1]);
  });

  test("signs in with its passkey alone, once for each challenge, and its cookie opens nothing else", async () => {
    const stranger = new Phone(gateway, link);
    const authorization = `Bearer ${await ownerToken(gateway)}`;
    expect(outcome(await stranger.send("GET", "api/status", undefined, { authorization }))).toBe("passkey_required");
    expect(outcome(await stranger.signIn())).toBe("passkey_refused");
    for (const junk of [{}, [], { id: 1, response: null }])
      expect(outcome(await stranger.send("POST", "session", junk))).toBe("passkey_refused");

    const answer = phone.sign((await phone.send("POST", "session/options", {})).json);
    expect(outcome(await phone.send("POST", "session", answer))).toBe(204);
    expect(outcome(await stranger.send("POST", "session", answer))).toBe("passkey_refused");
    expect((await phone.send("GET", "api/status")).json.role).toBe("owner");

    const headers = { cookie: phone.cookie };
    expect((await adminGet(gateway, "/api/status", undefined, headers)).status).toBe(401);
    expect((await client.call("echo", {}, { token: phone.cookie.split("=")[1], headers })).status).toBe(401);
    const sibling = { origin: "https://desk.example:8443" };
    expect(outcome(await phone.send("GET", "api/status", undefined, sibling))).toBe("origin_refused");
    expect(outcome(await phone.send("DELETE", "api/access/any", undefined, { origin: null }))).toBe("origin_refused");
  });

  test("widens access only with a fresh signature for that very action", async () => {
    const [wanted, other] = [await ask("wanted"), await ask("other")];
    expect(outcome(await phone.send("POST", wanted, APPROVE))).toBe("signature_required");
    expect(outcome(await phone.send("POST", "api/invitations", {}))).toBe("signature_required");
    expect(outcome(await phone.send("POST", "api/pins", { server: "default" }))).toBe("signature_required");

    const signature = await phone.signatureFor(wanted, APPROVE);
    const signIn = {
      "gatehouse-signature": JSON.stringify(phone.sign((await phone.send("POST", "session/options", {})).json)),
    };
    const misuses = [
      [other, APPROVE, signature],
      [wanted, { ...APPROVE, forMs: 60_000 }, signature],
      ["api/invitations", {}, signature],
      [wanted, APPROVE, signIn],
      [wanted, APPROVE, { "gatehouse-signature": "{" }],
    ];
    for (const misuse of misuses) expect(outcome(await phone.send("POST", ...misuse))).toBe("passkey_refused");
    expect(outcome(await phone.send("POST", wanted, APPROVE, signature))).toBe(204);
    const fates = [await client.call("echo", { text: "wanted" }), await client.call("echo", { text: "other" })];
    expect(fates.map(fateOf)).toEqual(["ran", PENDING]);
    await audit.waitFor({ event: "approval", outcome: "approved", by: "device" });

    const invitation = ["api/invitations", {}, await phone.signatureFor("api/invitations", {})];
    expect((await phone.send("POST", ...invitation)).json.code).toBeTypeOf("string");
    expect(outcome(await phone.send("POST", ...invitation))).toBe("passkey_refused");
  });

  test("denies with its cookie alone, signs out, and is a row of access that revoke ends", async () => {
    const path = await ask("unwanted");
    expect(outcome(await phone.send("POST", path, { approve: false }))).toBe(204);
    expect((await openRequests(gateway)).map(({ id }) => id)).not.toContain(path.split("/")[2]);

    const { cookie } = phone;
    await phone.send("DELETE", "session");
    expect(outcome(await phone.send("GET", "api/status", undefined, { cookie }))).toBe("passkey_required");
    await phone.signIn();

    const { id, client } = (await phone.send("GET", "api/access")).json.find(({ kind }) => kind === "device");
    expect(client).toBe("Ann's phone");
    expect((await runGatehouse(["access"], gateway)).stdout).toMatch(/Ann's phone at desk\.example.* never/);
    expect((await runGatehouse(["revoke", "--id", id], gateway)).stdout).toMatch(/^Revoked/);
    expect((await phone.send("GET", "api/status")).status).toBe(404);
    await pairingLink(gateway);
    expect([await phone.send("GET", "api/status"), await phone.signIn()].map(outcome)).toEqual([
      "passkey_required",
      "passkey_refused",
    ]);
  });
});

test("access that ends while a request's body is on its way decides nothing, and a link ends too", async () => {
  const gateway = await startGateway({ server: fixture(), flags: ["--ask", "all", ...NO_WAIT, ...ADMIN_FLAGS] });
  const [link, spare, token] = await Promise.all([pairingLink(gateway), pairingLink(gateway), ownerToken(gateway)]);
  const phone = new Phone(gateway, link);
  await phone.pair(link);
  await (await gateway.client()).call("echo");
  const [{ id }] = await openRequests(gateway);

  const begin = (base, headers) =>
    openHttp(`${base}/api/approvals/${id}`, {
      headers: { "content-type": "application/json", ...headers },
      body: '{"approve":',
      partial: true,
    });
  const approval = begin(gateway.adminOrigin, { authorization: `Bearer ${token}` });
  const denial = begin(`${gateway.origin}/owner`, { origin: phone.origin, cookie: phone.cookie });
  await Promise.all(["owner", "operator"].map((subject) => runGatehouse(["revoke", "--subject", subject], gateway)));
  const fresh = await pairingLink(gateway);
  approval.request.end("true}");
  denial.request.end("false}");
  const outcomes = (await Promise.all([approval.finished, denial.finished])).map(outcome);
  expect(outcomes).toEqual(["token_revoked", "passkey_required"]);
  expect(await openRequests(gateway)).toMatchObject([{ id }]);
  expect([await phone.pair(spare), await phone.pair(fresh)].map(outcome)).toEqual(["passkey_refused", 204]);
});

test("a cookie shows nothing while the ledger is damaged, since its revocation may be what is lost", async () => {
  const gateway = await startGateway({ server: fixture() });
  const link = await pairingLink(gateway);
  const phone = new Phone(gateway, link);
  await phone.pair(link);
  writeFileSync(ledgerFile(gateway.home), "{");
  await gateway.log.waitFor({ msg: /Every token is refused/ });
  const { status, text } = await phone.send("GET", "api/status");
  expect([status, text.includes(gateway.home)]).toEqual([503, false]);
});

test("with no public URL and no admin port, a pairing is for localhost, and outlasts a restart", async () => {
  let gateway = await startGateway({ server: fixture() });
  const link = await pairingLink(gateway);
  expect(link.origin).toBe(`http://localhost:${gateway.port}`);
  const phone = new Phone(gateway, link);
  await phone.pair(link);
  gateway = await gateway.restart();
  expect((await phone.send("GET", "api/status")).json.servers).toHaveLength(1);
  expect((await get(`${gateway.origin}/owner`)).text).toContain('src="./owner/main.js"');
});

test.for([
  ["https://192.0.2.7", "is an IP address"],
  ["http://desk.example", "plain HTTP"],
])("pair refuses %s", async ([publicUrl, why]) => {
  const gateway = await startGateway({ server: fixture(), publicUrl });
  expect(await runGatehouse(["pair"], gateway)).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(why),
  });
});
