import { beforeAll, expect, test } from "vitest";
import { ADMIN_FLAGS, adminTokenOf, ownerToken } from "../support/admin.js";
import { fixture, followJsonLines, tempDir } from "../support/index.js";
import { invite, OAuthClient, startLoginGateway, statusWith } from "../support/login.js";
import { launchChromium } from "./programs.js";
import { openStatusPage } from "./status-page.js";

const server = fixture();
let browser;
let gateway;
let audit;
let token;

beforeAll(async () => {
  const file = `${tempDir()}/audit.jsonl`;
  const policy = [{ tools: ["*"] }, { tools: ["echo"], effect: "ask" }];
  const config = { mcpServers: { notes: { ...server, workers: 1 } }, policy, audit: { file } };
  [browser, gateway] = await Promise.all([launchChromium(), startLoginGateway({ config, flags: ADMIN_FLAGS })]);
  audit = followJsonLines(file);
  token = await ownerToken(gateway);
});

const open = (options) => openStatusPage(browser, gateway, token, options);
const ran = (text) => server.calls("echo").filter(({ params }) => params.arguments.text === text).length;
const press = (page, text, name) =>
  page.locator("#approvals article", { hasText: text }).getByRole("button", { name }).click();

/** Runs in the page. A headless browser shows no notification, so they are collected. */
function collectNotifications() {
  window.notifications = [];
  window.Notification = class extends EventTarget {
    static permission = "granted";
    constructor(title, { body }) {
      super();
      window.notifications.push(Object.assign(this, { text: `${title}: ${body}` }));
    }
    close() {
      this.closed = true;
    }
  };
}

test.for(["modern", "legacy"])("the owner approves one call of a %s client and denies another", async (era) => {
  const { page, shows, trouble } = await open({ prepare: collectNotifications });
  const client = await gateway.official(era, { subject: era });
  const [wanted, unwanted] = [`wanted by ${era}`, `refused to ${era}`];
  const calls = [wanted, unwanted].map((text) => client.callTool({ name: "notes__echo", arguments: { text } }));
  for (const text of [wanted, unwanted]) await shows("#approvals article", text);
  expect(ran(wanted)).toBe(0);

  await press(page, wanted, "Approve once");
  expect((await calls[0]).isError).toBeFalsy();
  await shows("#approvals:not(:has(article + article)) article", unwanted);
  await press(page, unwanted, "Deny");
  expect(await calls[1]).toMatchObject({ isError: true, _meta: { "gatehouse/reason": "approval_denied" } });
  expect([ran(wanted), ran(unwanted)]).toEqual([1, 0]);

  await shows("#approvals", "No call waits");
  await shows("#calls", "The owner denied the call");
  await shows(".verdict", "All is well");
  const notification = { text: `A call waits for your approval: ${era} asks to call echo on notes.`, closed: true };
  expect(await page.evaluate(() => notifications.map((each) => ({ ...each })))).toEqual([notification, notification]);
  await audit.waitFor({ subject: era, outcome: "denied", by: "owner-token", tokenId: token.split("_")[1] });
  expect(trouble).toEqual([]);
});

test("arguments are shown whole and as text, to the owner alone, and the keyboard keeps its place", async () => {
  const client = await gateway.client("modern", { subject: "eve" });
  const long = `${"x".repeat(5000)}end`;
  const given = `{"text":"<b>a</b>\\u202e\\u001b[2K","big":12345678901234567891,"long":"${long}"}`;
  const call = client.openCall("notes__echo", { mark: 1 }, { body: (text) => text.replace('{"mark":1}', given) });
  const { page, shows } = await open();
  await shows("#approvals article", "eve");
  await page.getByRole("button", { name: "3,203 characters not shown" }).click();
  expect(await page.locator("#approvals dd").allTextContents()).toEqual([
    "<b>a</b>\\u202e\\u001b[2K",
    "12345678901234567891",
    long,
  ]);

  const viewer = await openStatusPage(browser, gateway, adminTokenOf(gateway));
  await viewer.shows("#identity", "view only");
  expect(await viewer.page.content()).not.toMatch(/1234567890123|Approve once|Revoke/);
  expect(viewer.trouble).toEqual([]);

  const forAnHour = page.getByRole("button", { name: "for 1 h" }).first();
  await forAnHour.focus();
  const second = client.openCall("notes__echo", { text: "second" });
  await shows("#approvals", "second");
  await forAnHour.click({ trial: true });
  await page.keyboard.press("Enter");
  for (const each of [call, second]) expect((await each.finished).result.isError).toBeFalsy();
  await shows("#approvals", "eve may call echo on notes with any arguments");
  await press(page, "eve may call", "Withdraw");
  await shows("#approvals", "No call waits");
});

test("the owner revokes a sign-in, and then the page's own token", async () => {
  const tokens = await (await OAuthClient.register(gateway)).signIn(await invite(gateway, "--subject", "sam"));
  const { page, shows } = await open();
  page.on("dialog", (dialog) => dialog.accept());
  const row = (hasText) => page.locator("#access article", { hasText });
  await shows("#access article", /sam.*sign-in.*Notebook/);
  expect(await page.locator("#access .card").evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);
  expect(await statusWith(gateway, tokens)).toBe(200);

  await row("sam").getByRole("button", { name: "Revoke" }).click();
  await row("sam").waitFor({ state: "detached" });
  expect(await statusWith(gateway, tokens)).toBe(401);
  await audit.waitFor({ subject: "sam", by: "owner-token" });

  await row("this page").getByRole("button", { name: "Revoke" }).click();
  await shows("#refusal", "revoked");
});
