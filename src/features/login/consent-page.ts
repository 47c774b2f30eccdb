import { createHash } from "node:crypto";
import type { Consent, SignedIn } from "./authorizer.js";
import { destinationOf } from "./redirect-uri.js";

const STYLE = `
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --rule: #c5cad3; --ink: #1b2028; --muted: #5b6472;
  --main: #2b62bd; --warn: #8a5600; --bad: #bb2a25 }
@media (prefers-color-scheme: dark) { :root { --page: #111418; --card: #1a1e24; --rule: #424a56; --ink: #e4e8ee;
  --muted: #9aa4b2; --main: #7aa9f2; --warn: #e9b949; --bad: #ff8a80 } }
* { box-sizing: border-box; margin: 0 }
body { padding: clamp(12px, 6vh, 64px) 12px; font: 16px/1.5 system-ui, sans-serif; color: var(--ink);
  background: var(--page); overflow-wrap: anywhere }
main, form { display: grid; grid-template-columns: minmax(0, 1fr); gap: 16px }
main { max-width: 480px; margin: auto; padding: clamp(16px, 5vw, 32px); background: var(--card); border-radius: 12px }
form { gap: 8px }
h1 { font-size: 18px; font-weight: 400 }
h1 strong { display: block; font-size: 26px; line-height: 1.25 }
dt, small { font-size: 14px; color: var(--muted) }
dd { overflow: hidden }
dd + dt { margin-top: 8px }
label { font-weight: 600 }
code { font: 0.95em ui-monospace, monospace }
input, button { padding: 10px 12px; font: inherit; color: inherit; background: none; border: 1px solid var(--rule);
  border-radius: 8px }
input { width: 100%; font: 18px ui-monospace, monospace; text-transform: uppercase }
button { cursor: pointer }
button:first-of-type { margin-top: 8px; font-weight: 600; color: var(--card); background: var(--main); border: 0 }
mark { font-weight: 600; color: var(--warn); background: none }
.caution { padding-left: 12px; border-left: 4px solid var(--warn) }
[role=alert] { color: var(--bad) }
[aria-invalid] { border-color: var(--bad); scroll-margin: 96px }
`;

export const PAGE_HEADERS = {
  "content-type": "text/html; charset=utf-8",
  // There is no form-action, because Chrome would apply it to the redirect back to the client, and to any after that.
  "content-security-policy": `default-src 'none'; style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'; base-uri 'none'; frame-ancestors 'none'`,
  "x-frame-options": "DENY",
  "x-content-type-options": "nosniff",
  // With no-referrer, the form would be posted with the Origin "null", which the guard refuses.
  "referrer-policy": "same-origin",
};

const DESTINATIONS = {
  site: "You will return to this site, and it gets the access.",
  loopback: "You will return to a program on this device, and it gets the access. Any program can use that address.",
  application: "You will return to whichever app opens such links on this device, and it gets the access.",
};

class Markup {
  constructor(readonly text: string) {}
}

/** Every value becomes text, unless it was made by this tag. */
function html(parts: TemplateStringsArray, ...values: (string | Markup)[]): Markup {
  const escaped = (value: string | Markup): string =>
    value instanceof Markup ? value.text : value.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  return new Markup(String.raw({ raw: parts }, ...values.map(escaped)));
}

function page(title: string, content: Markup): string {
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${new Markup(STYLE)}</style>
</head>
<body>
<main>${content}</main>
</body>
</html>
`.text;
}

/** Anyone can register under any name, so the page leads with what cannot be made up: where the sign-in goes. */
export function consentPage({ request, sealed, problem, typed = "" }: Consent, action: string): string {
  const { client, endpoint, redirectUri } = request;
  const { kind, host } = destinationOf(redirectUri);
  const source = client.publisher
    ? html`<small>(as described by ${client.publisher})</small>`
    : html`<mark>(unverified)</mark><br><small>The client chose this name, and anyone can choose any name.</small>`;
  const reach =
    endpoint.server === undefined ? "every server of this gateway" : html`the server <b>${endpoint.server}</b>`;
  // The focus scrolls the field into view on a small screen, and with it the message above.
  const retry = problem ? html` autofocus aria-invalid="true"` : "";
  return page(
    `Give access to ${host}?`,
    html`
<h1>Give access to <strong>${host}</strong></h1>
<p>${DESTINATIONS[kind]}</p>
<dl>
<dt>Client</dt>
<dd><bdi>${client.name}</bdi> ${source}</dd>
<dt>What it will reach</dt>
<dd>The tools, prompts and resources of ${reach}, as far as the one-time code allows.<br><small>${endpoint.url}</small></dd>
</dl>
<p class="caution"><b>Go on only if you have just started this sign-in yourself.</b> If someone sent you this link, close the page.</p>
<form method="post" action="${action}">
<input type="hidden" name="request" value="${sealed}">
<label for="code">One-time code</label>
${problem ? html`<p id="problem" role="alert">${problem}</p>` : ""}
<input id="code" name="code" value="${typed}"${retry} required maxlength="64" autocomplete="off" autocapitalize="characters" spellcheck="false" aria-describedby="problem help" placeholder="XXXX-XXXX-XXXX-XXXX">
<small id="help">Take it from the gateway's terminal, or run <code>gatehouse invite</code> on that machine.</small>
<button>Give access</button>
<button name="cancel" value="yes" formnovalidate>Cancel</button>
</form>
`,
  );
}

export function signedInPage({ signedIn: { client } }: SignedIn): string {
  const content = html`<h1><strong>Signed in</strong></h1><p><bdi>${client.name}</bdi> has access. You can close this page.</p>`;
  return page("Signed in", content);
}

export function errorPage(problem: string): string {
  return page("The sign-in failed", html`<h1><strong>The sign-in failed</strong></h1><p role="alert">${problem}</p>`);
}
