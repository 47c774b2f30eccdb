import type { ApprovalList, ApprovalRow } from "../../../owner/status-format.js";
import { byId, type Child, html, keyed, replace, set } from "./dom.js";
import { act, load } from "./session.js";
import { clock, day, listed, plural } from "./words.js";

const HOUR_MS = 3_600_000;
/** When a request leaves, the next one's buttons take its place, and must not get a click that was meant for it. */
const SETTLE_MS = 600;
const MOST_ROWS = 40;
const LONG_CHARACTERS = 500;
/** A longer client id is a seal of the login's, which tells a reader nothing. */
const CLIENT_CHARACTERS = 80;
const RULINGS: Readonly<Record<string, object>> = {
  once: { approve: true },
  hour: { approve: true, forMs: HOUR_MS },
  deny: { approve: false },
};

const section = byId("asking");
const list = byId("approvals");
const notify = byId("notify");

/** Each open request's arguments, which never change, and the notification that announced it. */
const known = new Map<string, { readonly text: string; readonly notification: Notification | undefined }>();
let shown: string | undefined;
let settling: number | undefined;

/** Gives the number of calls that wait. `asks` says whether any call can need approval. */
export async function refreshApprovals(asks: boolean): Promise<number> {
  const { open, standing } = await load<ApprovalList>("api/approvals");
  for (const row of open) {
    if (known.has(row.id)) continue;
    // It may have been decided since the list was made.
    const text = await load<{ arguments: string }>(`api/approvals/${row.id}`).catch(() => undefined);
    if (text && !known.has(row.id)) known.set(row.id, { text: text.arguments, notification: announce(row) });
  }
  forgetAllBut(open);
  const waiting = open.filter(({ id }) => known.has(id));
  section.hidden = !asks && waiting.length + standing.length === 0;
  notify.hidden = !("Notification" in window) || Notification.permission !== "default";
  const ids = JSON.stringify([waiting, standing].map((rows) => rows.map(({ id }) => id)));
  if (ids === shown) return waiting.length;
  settle();
  shown = ids;
  const empty = waiting.length === 0 && html("p.empty", "No call waits for your approval.");
  replace(list, empty, waiting.map(requestView), standing.map(standingView));
  return waiting.length;
}

export function hideApprovals(): void {
  forgetAllBut([]);
  section.hidden = true;
  shown = undefined;
  replace(list);
}

export function listenForDecisions(decided: () => void): void {
  notify.addEventListener("click", () => void Notification.requestPermission().then(decided));
  list.addEventListener("click", async ({ target, detail }) => {
    if (!(target instanceof HTMLButtonElement) || detail > 1 || list.ariaDisabled) return;
    const { id, ruling = "" } = target.dataset;
    await act(byId("approval-problem"), "POST", `api/approvals/${id}`, RULINGS[ruling]);
    decided();
  });
}

/** `disabled` would take the keyboard's focus away. */
function settle(): void {
  clearTimeout(settling);
  list.ariaDisabled = "true";
  settling = setTimeout(() => list.removeAttribute("aria-disabled"), SETTLE_MS);
}

function forgetAllBut(open: readonly ApprovalRow[]): void {
  for (const [id, { notification }] of known) {
    if (open.some((row) => row.id === id)) continue;
    notification?.close();
    known.delete(id);
  }
}

/** It holds no arguments, since a locked screen may show it. */
function announce({ id, subject, server, name }: ApprovalRow): Notification | undefined {
  try {
    if (Notification.permission !== "granted") return undefined;
    const body = `${subject} asks to call ${name} on ${server}.`;
    const notification = new Notification("A call waits for your approval", {
      body,
      tag: id,
      requireInteraction: true,
    });
    notification.addEventListener("click", () => window.focus());
    return notification;
  } catch {
    // Phones' browsers have none for a page.
    return undefined;
  }
}

function requestView({ id, subject, clientId, server, name, created, expires }: ApprovalRow): Child {
  const facts = listed(
    `request ${id}`,
    `asked at ${clock(Date.parse(created))}`,
    `lapses at ${clock(Date.parse(expires))}`,
    clientId !== null && clientId.length <= CLIENT_CHARACTERS && `client ${clientId}`,
  );
  const parts = [
    html(
      "h3",
      html("bdi", subject),
      " asks to call ",
      html("bdi", html("code.tool", name)),
      " on ",
      html("bdi", server),
    ),
    html("p.muted", facts),
    argumentsView(known.get(id)?.text ?? ""),
    html(
      "div.buttons",
      button(id, "once", "Approve once"),
      button(id, "deny", "Deny"),
      button(id, "hour", "Approve this tool for 1 hour, with any arguments"),
    ),
  ];
  return keyed(id, html("article.request", parts));
}

function standingView({ id, subject, server, name, expires }: ApprovalRow): Child {
  const words = [html("bdi", subject), " may call ", html("bdi", html("code", name)), " on ", html("bdi", server)];
  const line = html(
    "div.line",
    html("p", words, ` until ${day(expires)}`),
    html("span.end", button(id, "deny", "End")),
  );
  return keyed(`standing ${id}`, html("article", line));
}

function button(id: string, ruling: string, label: string): Element {
  return set({ type: "button", "data-id": id, "data-ruling": ruling }, html("button", label));
}

/** Each argument has a box of its own, so that a long one cannot push another out of sight. */
function argumentsView(text: string): Child {
  if (text === "{}") return html("p.muted", "It has no arguments.");
  const members = text.startsWith("{") ? membersOf(text) : [];
  const rows = members.length > 0 && members.length <= MOST_ROWS ? members : [["all", text] as const];
  return html(
    "dl.arguments",
    rows.map(([name, value]) => [
      html(
        "dt",
        html("code", name),
        value.length > LONG_CHARACTERS && html("p.warn", plural(value.length, "character")),
      ),
      html("dd", html("pre", value)),
    ]),
  );
}

/** Cuts an object's text at its own commas and colons. Parsing it would round numbers and drop a repeated key. */
function membersOf(text: string): (readonly [string, string])[] {
  const members: [string, string][] = [];
  let [depth, start, colon, quoted] = [0, 1, 0, false];
  for (let at = 1; at < text.length; at++) {
    const character = text.charAt(at);
    if (character === "\\") at++;
    else if (character === '"') quoted = !quoted;
    else if (quoted) continue;
    else if (depth === 0 && character === ":") colon = at;
    else if (depth === 0 && ",}".includes(character)) {
      members.push([text.slice(start + 1, colon - 1), text.slice(colon + 1, at)]);
      start = at + 1;
    } else if ("{[".includes(character)) depth++;
    else if ("}]".includes(character)) depth--;
  }
  return members;
}
