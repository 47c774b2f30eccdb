import { expect, test } from "vitest";
import { Phone, pairingLink } from "../features/devices/phone.js";
import { fateOf, NO_WAIT } from "../support/approvals.js";
import { fixture, startGateway, startReplicas } from "../support/index.js";
import { eventually, startRedis } from "./programs.js";

const publicUrl = "https://desk.example/team";

const outcome = ({ status, json }) => json?.reason ?? status;

test("a link and a signature work once across replicas, and what one ends the other refuses at once", async () => {
  const redis = await startRedis();
  const flags = ["--redis-url", redis.url, "--login", "--ask", "all", ...NO_WAIT];
  const replicas = await startReplicas(2, { server: fixture(), flags, publicUrl });
  // One replica gets the whole path, and the other what is left by a proxy that strips it.
  const [a, b] = [{ origin: `${replicas[0].origin}/team` }, replicas[1]];
  const link = await pairingLink(b);
  await eventually(async () => expect((await new Phone(a, link).send("GET", "")).status).toBe(200));
  const rivals = [new Phone(a, link), new Phone(b, link)];
  const pairings = (await Promise.all(rivals.map((each) => each.pair(link)))).map(outcome);
  expect(pairings.toSorted()).toEqual([204, "passkey_refused"]);
  const phone = rivals[pairings.indexOf(204)];
  const at = (gateway) => Object.assign(phone, { gateway });

  const invitation = ["api/invitations", {}, await at(a).signatureFor("api/invitations", {})];
  const invited = await Promise.all([a, b, a, b].map((each) => at(each).send("POST", ...invitation)));
  expect(invited.map(outcome).sort()).toEqual([200, ...Array(3).fill("passkey_refused")]);

  const client = await b.client();
  const { result } = await client.call("echo");
  const approval = [`api/approvals/${result._meta["gatehouse/approvalUrl"].split("=")[1]}`, { approve: true }];
  const earlier = { cookie: phone.cookie, signature: await at(a).signatureFor(...approval) };
  await at(b).send("DELETE", "session");
  expect(outcome(await at(a).send("GET", "api/status", undefined, { cookie: earlier.cookie }))).toBe(
    "passkey_required",
  );
  await at(a).signIn();
  expect(outcome(await at(b).send("POST", ...approval, earlier.signature))).toBe("passkey_refused");

  const signature = await at(b).signatureFor(...approval);
  await pairingLink(b);
  await at(a).send("DELETE", `api/access/${(await phone.send("GET", "api/status")).json.accessId}`);
  expect(outcome(await at(b).send("POST", ...approval, signature))).toBe("passkey_required");
  expect(fateOf(await client.call("echo"))).toBe("approval_pending");
});

test("the page opens while Redis is away, but not on a replica that has never read it", async () => {
  const redis = await startRedis();
  const options = { server: fixture(), flags: ["--redis-url", redis.url], publicUrl };
  const gateway = await startGateway(options);
  const link = await pairingLink(gateway);
  const phone = new Phone(gateway, link);
  await phone.pair(link);
  await redis.stop();
  await eventually(async () => expect((await phone.send("GET", "api/status")).json.verdict.text).toContain("Redis"));
  phone.gateway = await startGateway({ ...options, secret: gateway.secret });
  expect((await phone.send("GET", "api/status")).status).toBe(503);
});
