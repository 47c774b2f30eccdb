import { beforeAll, expect, test } from "vitest";
import { ADMIN_FLAGS, ownerToken } from "../support/admin.js";
import { fixture, startGateway } from "../support/index.js";
import { launchChromium } from "./programs.js";
import { openStatusPage } from "./status-page.js";

const HOSTILE = `<img src=x onerror="document.title='owned'"></pre><script>document.title='owned'</script>`;
const NAME = "gateway.test";

let browser;
let gateway;
let token;
let client;
let crash;

beforeAll(async () => {
  browser = await launchChromium([`--host-resolver-rules=MAP ${NAME} 127.0.0.1`]);
  const tool = ["echo", "crash", "fail", "change_list", "write", HOSTILE];
  const mcpServers = { notes: { ...fixture("modern", { name: HOSTILE, tool }), workers: 1 }, old: fixture("legacy") };
  gateway = await startGateway({ config: { mcpServers }, flags: [...ADMIN_FLAGS, "--allow-host", NAME] });
  [token, client] = await Promise.all([ownerToken(gateway), gateway.client()]);

  await client.call("old__echo");
  crash = await client.call("notes__crash", { code: 3 });
  await client.call("notes__write", { stream: "stderr", text: `\u001b[31mdisk full\u001b[0m\n${HOSTILE}\n` });
  await client.call("notes__echo", {}, { token: await gateway.token({ audience: "https://other.example/mcp" }) });
  await client.call(`${HOSTILE}${"w".repeat(300)}`);
  await (await gateway.client("modern", { subject: `${HOSTILE}\u202e` })).call("notes__echo");
});

const open = (options) => openStatusPage(browser, gateway, token, options);

test("the link opens a page that shows a crashed worker and a refused token, with cause and remedy", async () => {
  const { page, trouble, shows } = await open();
  await shows("#verdict", /All is well.*6 calls in the last 5 min, of which 3 failed/);
  await shows("#palette", /\d+ tools: about [\d,]+ tokens/);
  expect(page.url()).toBe(`${gateway.adminOrigin}/`);

  const [notes, old] = await page.locator("#servers article").allTextContents();
  expect(notes).toMatch(/ready.*1 crash.*modern dialect.*pid \d+.*disk full\n/s);
  expect(old).toContain("legacy dialect");
  const problems = await page.locator("#problems article").allInnerTexts();
  expect(problems[0]).toMatch(/worker_crashed.*exited with code 3.*may have run/s);
  expect(problems.find((text) => text.startsWith("token_audience"))).toMatch(/other\.example.*--public-url/s);
  expect((await page.locator("#palette .ranking code").allTextContents()).join()).toMatch(/old__/);
  expect(await page.locator("#plots rect.wrong").count()).toBeGreaterThan(0);
  expect(await page.locator("#plots path.main").getAttribute("d")).toMatch(/^M[\d.]+ [\d.]+/);
  expect(await page.locator("#connect").innerText()).toContain(
    `gatehouse token --for claude-code --port ${gateway.port}`,
  );
  expect(trouble).toEqual([]);
});

test("text from servers and callers stays text", async () => {
  const { page, trouble, shows } = await open();
  await page.locator("#servers article summary").first().click();
  for (const part of ["#servers .muted", "#servers pre", "#problems", "#calls", "#palette"])
    await shows(part, "<img src=x");
  expect(await page.locator("main img, main script").count()).toBe(0);
  expect(await page.locator("#calls").textContent()).toContain(`${HOSTILE}\ufffd`);
  expect([await page.title(), trouble]).toEqual(["All is well · Gatehouse", []]);
  const injection = page.locator("#calls").evaluate((element) => element.insertAdjacentHTML("afterbegin", "<b>"));
  await expect(injection).rejects.toThrow(/TrustedHTML/);
});

test("it follows the gateway, and keeps what the reader has opened and typed", async () => {
  const { page, shows } = await open();
  const summary = page.locator("#problems article", { hasText: "worker_crashed" }).locator("summary");
  await summary.click();
  const { headers } = await client.call("notes__fail", { code: -32001, message: "no" });
  await shows("#calls", headers["x-request-id"]);
  expect(await summary.evaluate((element) => [element.parentNode.open, element.matches(":focus")])).toEqual([
    true,
    true,
  ]);

  await page.getByLabel("Filter calls").fill(crash.headers["x-request-id"]);
  await client.call("notes__change_list", { kind: "tools", add: "brand_new" });
  await shows("#palette", "notes__brand_new");
  expect(await page.locator("#calls article").allInnerTexts()).toEqual([expect.stringContaining("exited with code 3")]);
});

test("without an admin token it shows nothing and asks for one", async () => {
  const { page, shows } = await open({ link: gateway.adminOrigin, permissions: ["clipboard-read", "clipboard-write"] });
  const enter = async (text) => {
    await page.getByLabel("Token").fill(text);
    await page.getByRole("button", { name: "Open" }).click();
  };
  await enter(client.token);
  await shows("#refusal", "not an owner's token");
  expect(await page.content()).not.toContain("notes");

  await enter(token);
  await shows("#servers", "notes");
  await page.reload();
  await page.getByRole("button", { name: "Copy" }).first().click();
  await expect
    .poll(() => page.evaluate(() => navigator.clipboard.readText()), { timeout: 20_000 })
    .toMatch(/^gatehouse token/);
});

/** Runs in the page. Gives WCAG's contrast ratio of the least legible text, and the brightness of the page. */
function measureColours() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const fillStyle of layers) Object.assign(canvas, { fillStyle }).fillRect(0, 0, 1, 1);
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const ratios = [...document.querySelectorAll("body *")]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node.nodeValue?.trim()))
    .map((element) => [luminance(behind(element)) + 0.05, luminance([getComputedStyle(element).color]) + 0.05])
    .map((pair) => Math.max(...pair) / Math.min(...pair));
  return { contrast: Math.min(...ratios), brightness: luminance(behind(document.body)) };
}

test.for([
  ["light", 1280],
  ["dark", 1280],
  ["light", 340],
])("it is legible in %s at %i pixels, and nothing sticks out", async ([colorScheme, width]) => {
  const { page } = await open({ colorScheme, viewport: { width, height: 800 } });
  await page.locator("#palette strong").waitFor({ state: "attached" });
  for (const folded of await page.locator(".panel:not([open])").elementHandles()) await folded.click();
  const { contrast, brightness } = await page.evaluate(measureColours);
  expect(contrast).toBeGreaterThanOrEqual(4.5);
  expect(brightness > 0.5).toBe(colorScheme === "light");
  const overflow = (element) => element.scrollWidth - element.clientWidth;
  for (const part of ["html", "#calls .card"]) expect(await page.locator(part).evaluate(overflow)).toBe(0);
});

test("it says when all is well, when a server cannot start, and when the gateway has gone", async () => {
  const mcpServers = { good: { ...fixture(), workers: 1 } };
  const own = await startGateway({ config: { mcpServers }, secret: gateway.secret, flags: ADMIN_FLAGS });
  const { shows } = await open({ link: `${own.adminOrigin}/#token=${await ownerToken(own)}` });
  await shows("#verdict", "All is well");
  own.writeConfig({ mcpServers: { ...mcpServers, broken: { command: "no-such-program" } } });
  await shows("#verdict", "1 server cannot start");
  await shows("#servers article:first-child", /broken.*no-such-program.*not found.*Install the program/);
  await shows("#servers .remedy", own.configFile);
  await own.stop();
  await shows("#verdict", "The gateway does not answer");
});

test("the page opens under a name from --allow-host", async () => {
  const { page, shows } = await open({ link: `${gateway.adminOrigin.replace("127.0.0.1", NAME)}/#token=${token}` });
  page.setDefaultTimeout(15_000);
  await shows("#servers article", "legacy dialect");
  expect(await page.locator("#servers article").count()).toBe(2);
});
