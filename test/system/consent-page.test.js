import { once } from "node:events";
import { createServer } from "node:http";
import { beforeAll, expect, test } from "vitest";
import { fixture, onCleanUp } from "../support/index.js";
import { codeFor } from "../support/invitations.js";
import { OAuthClient, startLoginGateway, statusWith } from "../support/login.js";
import { launchChromium } from "./programs.js";

const HOSTILE = `<img src=x onerror="document.title='owned'">${"w".repeat(200)}`;

let browser;
let gateway;
let client;
let site;
let url;

beforeAll(async () => {
  [browser, gateway] = await Promise.all([launchChromium(), startLoginGateway({ server: fixture() })]);
  const server = createServer((request, response) => {
    response.setHeader("content-type", "text/html");
    response.end(request.url === "/frame" ? `<iframe src="${url}"></iframe>` : `came by ${request.method}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void server.close().closeAllConnections());
  site = `localhost:${server.address().port}`;
  client = await OAuthClient.register(gateway, { client_name: HOSTILE, redirect_uris: ["http://localhost/back"] });
  url = client.authorizationUrl({ redirect_uri: `http://${site}/back` });
});

async function open(options, at = url) {
  const page = await browser.newPage(options);
  onCleanUp(() => page.close());
  await page.goto(at);
  return page;
}

async function returnedTo(page) {
  await page.getByText("came by GET").waitFor();
  return Object.fromEntries(new URL(page.url()).searchParams);
}

test("with no scripts, a wrong code shows the form again and the right one signs in, beside a second tab", async () => {
  const context = await browser.newContext({ javaScriptEnabled: false });
  onCleanUp(() => context.close());
  const [page, second] = [await context.newPage(), await context.newPage()];
  for (const tab of [page, second]) await tab.goto(url);
  expect(await page.locator("h1").innerText()).toContain(site);
  const type = async (code) => {
    await page.getByLabel("One-time code").fill(code);
    await page.keyboard.press("Enter");
  };

  await type("wrong");
  expect(await page.getByRole("alert").innerText()).toContain("wrong, used or expired");
  await type(await codeFor(gateway));
  const tokens = (await client.exchange((await returnedTo(page)).code)).json;
  expect(await statusWith(gateway, tokens)).toBe(200);
});

test("on a small phone, a wrong code stays in its field, which has the focus, under a message in view", async () => {
  const page = await open({ viewport: { width: 360, height: 640 }, isMobile: true });
  const field = page.getByLabel("One-time code");
  await field.fill('ABCD-"><b>');
  await page.keyboard.press("Enter");
  await page.locator("#code[aria-invalid]:focus").waitFor();
  expect(await field.inputValue()).toBe('ABCD-"><b>');
  for (const element of [page.getByRole("alert"), field]) {
    const { y, height } = await element.boundingBox();
    expect([y >= 0, y + height <= 640]).toEqual([true, true]);
  }
});

test("a second click, while the first has no answer yet, signs in", async () => {
  const page = await open();
  await page.getByLabel("One-time code").fill(await codeFor(gateway));
  // The gateway takes the first form, and the browser drops its answer for the second.
  const form = await page.evaluate(() => Object.fromEntries(new FormData(document.forms[0])));
  expect((await page.request.post(`${gateway.origin}/authorize`, { form, maxRedirects: 0 })).status()).toBe(303);
  await page.getByRole("button", { name: "Give access" }).click();
  const tokens = (await client.exchange((await returnedTo(page)).code)).json;
  expect(await statusWith(gateway, tokens)).toBe(200);
});

test("Cancel tells the client", async () => {
  const page = await open();
  await page.getByRole("button", { name: "Cancel" }).click();
  expect(await returnedTo(page)).toMatchObject({ error: "access_denied", iss: gateway.origin });
});

test("on a phone in the dark, the page is dark, fits, and shows a hostile name as unverified text", async () => {
  const page = await open({ viewport: { width: 320, height: 640 }, isMobile: true, colorScheme: "dark" });
  expect(await page.locator("dd").first().innerText()).toMatch(/^<img src=x .*w \(unverified\)/);
  const seen = await page.evaluate(() => ({
    width: document.documentElement.scrollWidth,
    images: document.images.length,
    background: getComputedStyle(document.body).backgroundColor,
  }));
  expect(seen).toEqual({ width: 320, images: 0, background: "rgb(17, 20, 24)" });
});

test("another site cannot frame the page", async () => {
  const page = await open({}, `http://${site}/frame`);
  expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
});
