import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { beforeAll, expect, test } from "vitest";
import { pairingLink } from "../features/devices/phone.js";
import { DENIED, fateOf, openRequests } from "../support/approvals.js";
import { fixture, onCleanUp, projectPath, startReplicas } from "../support/index.js";
import { OAuthClient, statusWith } from "../support/login.js";
import { startReceiver } from "../support/receiver.js";
import { eventually, launchChromium, startRedis } from "./programs.js";

// One owner with one phone, in the order of a day. Two replicas take the phone's requests in turn.

const NAME = "desk.test";
const PHONE = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true, ignoreHTTPSErrors: true };

const server = fixture("modern", { tool: ["echo", "add", "change_list"] });
const trouble = [];
let replicas;
let receiver;
let page;
let agent;

const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const card = (hasText) => page.locator(".request", { hasText });
const tap = (within, name) => within.getByRole("button", { name }).tap();

/** Gives its port. */
async function startTlsProxy() {
  const [key, cert] = ["key", "cert"].map((part) =>
    readFileSync(projectPath(`test/fixtures/tls/localhost-${part}.pem`)),
  );
  let turn = 0;
  const proxy = createServer({ key, cert }, (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const onward = request(replicas[turn++ % 2].origin + url, { method, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    });
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => proxy.close().closeAllConnections());
  return proxy.address().port;
}

beforeAll(async () => {
  const [port, redis] = await Promise.all([startTlsProxy(), startRedis()]);
  receiver = await startReceiver();
  const policy = [{ tools: ["*"] }, { tools: ["echo", "add"], effect: "ask" }];
  const config = { mcpServers: { notes: { ...server, pinTools: true }, other: fixture() }, policy };
  const flags = ["--login", "--redis-url", redis.url, "--notify", receiver.url];
  replicas = await startReplicas(2, { config, flags, publicUrl: `https://${NAME}:${port}` });
  agent = await replicas[0].client("modern", { subject: "sam" });

  // Chromium makes no passkey on a page whose certificate it has only been told to overlook.
  const browser = await launchChromium([`--host-resolver-rules=MAP ${NAME} 127.0.0.1`, "--ignore-certificate-errors"]);
  page = await browser.newPage(PHONE);
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("dialog", (dialog) => dialog.accept());
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
  await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: { protocol: "ctap2", transport: "internal", ...abilities },
  });
});

test("a link pairs the phone", async () => {
  await page.goto((await pairingLink(replicas[0])).href);
  await page.getByLabel("A name for it").fill("Ann's phone");
  expect(new URL(page.url()).hash).toBe("");
  await tap(page, "Pair with a passkey");
  await shows("#access article", /device.*Ann's phone · this page/);
  await receiver.posts.waitFor({ body: /Ann's phone/ });
});

test("a notification's link leads through the sign-in to its request, which the owner approves", async () => {
  await tap(page, "Sign out");
  await shows(".door", "Sign in");
  const call = agent.call("notes__echo", { command: `ls${" ".repeat(440)}; rm -rf ~`, note: "one\nשלום עולם" });
  const { headers } = await receiver.posts.waitFor({ body: /"sam" asks to call "echo"/ });
  await page.goto("about:blank");
  await page.goto(headers.click);
  await tap(page, "Sign in with your passkey");

  await shows(".request", "The agent is waiting");
  await expect
    .poll(() => page.locator(".request dd").allInnerTexts())
    .toEqual(["ls440 spaces; rm -rf ~", "one\nשלום עולם"]);
  expect(await page.locator(".request dd bdi[dir=rtl]").textContent()).toBe("שלום עולם");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  const [approve, deny] = await Promise.all(
    (await card("").getByRole("button").all()).map((each) => each.boundingBox()),
  );
  expect(Math.min(approve.height, deny.height)).toBeGreaterThanOrEqual(44);
  expect(deny.x - approve.x - approve.width).toBeGreaterThanOrEqual(16);
  expect(approve.y + approve.height).toBeLessThan(640);

  await tap(card(""), "Approve once");
  expect(fateOf(await call)).toBe("ran");
  expect(receiver.posts.all({ body: /asks to call/ })).toHaveLength(1);
});

test("a signature for one request approves no other, and the owner denies both", async () => {
  const calls = ["first", "second"].map((text) => agent.call("notes__echo", { text }));
  await Promise.all([shows(".request", "first"), shows(".request", "second")]);
  const { id } = (await openRequests(replicas[1])).find((each) => each.arguments.text === "second");
  await page.route("**/api/approvals/*", (route) => {
    const signed = "gatehouse-signature" in route.request().headers();
    return route.continue(signed ? { url: route.request().url().replace(/\w+$/, id) } : {});
  });
  await tap(card("first"), "Approve once");
  await shows("#toast button", "is not valid");
  await page.unrouteAll();

  await tap(card("first"), "Deny");
  await card("first").waitFor({ state: "detached" });
  await tap(card("second"), "Deny");
  expect((await Promise.all(calls)).map(fateOf)).toEqual([DENIED, DENIED]);
  expect(server.calls("echo")).toHaveLength(1);
});

test("a card says that its call was cancelled, refuses a hasty press aloud, and can allow a whole server", async () => {
  await shows("#approvals", "No call waits");
  const pressed = page.evaluate(() => {
    const { promise, resolve } = Promise.withResolvers();
    const observer = new MutationObserver(() => {
      const button = document.querySelector(".request .danger");
      if (button) resolve([observer.disconnect(), button.click()]);
    });
    observer.observe(document.body, { childList: true, subtree: true });
    return promise;
  });
  const call = agent.openCall("notes__echo", { text: "hasty" });
  await pressed;
  await shows("#toast button", "Press again");
  call.hangUp();
  await shows(".request", "The agent has cancelled the call");

  await tap(card("hasty"), "Allow every tool of notes");
  await shows("#approvals", "sam may call every tool on notes");
  expect(fateOf(await agent.call("notes__add", { a: 1, b: 2 }))).toBe("ran");
  await tap(page, "Withdraw");
  await page.locator("#approvals article").waitFor({ state: "detached" });
});

test("the owner accepts a new tool", async () => {
  const clients = await Promise.all(replicas.map((each) => each.client()));
  const listed = async (client) => (await client.request("tools/list")).text.includes("brand_new");
  for (const client of clients) {
    await listed(client);
    await client.call("notes__change_list", { kind: "tools", add: "brand_new" });
  }
  for (const client of clients) expect(await listed(client)).toBe(false);
  await shows("#pins", "brand_new on notes");
  await tap(page, "Accept 1 tool of notes");
  await eventually(async () => expect(await listed(clients[0])).toBe(true));
});

test("the owner invites a client, finds it, and revokes it and then the phone", async () => {
  await page.locator("#invite > summary").tap();
  await page.getByLabel("Subject").fill("marigold");
  await page.getByRole("checkbox", { name: "notes" }).check();
  await tap(page, "Make a code");
  const code = await page.locator("#invite pre").nth(1).textContent();
  const tokens = await (await OAuthClient.register(replicas[1])).signIn(code);
  await receiver.posts.waitFor({ body: /signed in as marigold/ });
  const invited = await replicas[0].client("modern", { token: tokens.access_token });
  expect((await invited.request("tools/list")).text).not.toContain("other__");

  await shows("#access .search + article", /marigold.*only notes/);
  await page.getByLabel("Search who has access").fill("notes");
  await eventually(async () => expect(await page.locator("#access h3").allTextContents()).toEqual(["marigold"]));
  await page.getByLabel("Search who has access").fill("MARI");
  await tap(page.locator("#access"), "Revoke");
  await eventually(async () => expect(await statusWith(replicas[0], tokens)).toBe(401));

  await page.getByLabel("Search who has access").fill("device");
  await tap(page.locator("#access article", { hasText: "this page" }), "Revoke");
  await tap(page, "Sign in with your passkey");
  await shows("#refusal", "No device is paired");
  expect(trouble).toEqual([]);
});
