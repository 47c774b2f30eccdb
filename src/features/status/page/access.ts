import type { AccessRow } from "../../../owner/status-format.js";
import { byId, type Child, html, keyed, replace, set, show, table } from "./dom.js";
import { act, isOwnToken, load } from "./session.js";
import { badge, day, prose } from "./words.js";

const COLUMNS = ["Subject", "Kind", "Client", "Scopes", "Last seen", "Expires", "Id"];
const KINDS: Readonly<Record<AccessRow["kind"], string>> = {
  "sign-in": "sign-in",
  token: "token",
  owner: "owner's token",
  subject: "issuer's subject",
};
const REST_MS = 3000;

const section = byId("who");
const list = byId("access");
let rows: readonly AccessRow[] = [];
let dueAt = 0;

export async function refreshAccess(): Promise<void> {
  if (performance.now() < dueAt) return;
  dueAt = Number.POSITIVE_INFINITY;
  section.hidden = false;
  try {
    rows = await load<AccessRow[]>("api/access");
    const none = html("p.empty", "No sign-in or token is recorded, and nobody has called lately.");
    show(list, rows.length === 0 ? none : table("access", [...COLUMNS, ""], rows.map(rowView)));
  } catch (error) {
    replace(list, html("p.empty", prose((error as Error).message)));
  }
  dueAt = performance.now() + REST_MS;
}

export function hideAccess(): void {
  section.hidden = true;
  dueAt = 0;
  replace(list);
}

export function listenForRevocations(revoked: () => void): void {
  list.addEventListener("click", async ({ target }) => {
    const row = rows.find(({ id }) => target instanceof HTMLButtonElement && id === target.dataset.id);
    if (!row || !confirm(questionAbout(row))) return;
    await act(byId("access-problem"), "DELETE", `api/access/${encodeURIComponent(row.id)}`);
    getSelection()?.empty();
    dueAt = 0;
    revoked();
  });
}

function questionAbout({ id, kind, subject }: AccessRow): string {
  if (isOwnToken(id)) return "Revoke the token with which you opened this page? You will need a new one.";
  const what = kind === "subject" ? "every token" : `this ${KINDS[kind]}`;
  return `Revoke ${what} of ${JSON.stringify(subject)}? It stops working at once.`;
}

function rowView({ id, kind, subject, client, scopes, created, lastSeen, expires }: AccessRow): Child {
  const unseen = kind !== "sign-in" && kind !== "subject" && lastSeen === created;
  const cells = html(
    "tr",
    html("td.text", subject),
    html("td", badge("idle", KINDS[kind])),
    html("td.text", isOwnToken(id) ? "this page" : (client ?? "")),
    html("td.text", scopes.join(" ")),
    html("td.muted.seen", !unseen && day(lastSeen)),
    html("td.muted.expires", day(expires)),
    html("td.muted.text", html("code", id)),
    html("td.action", set({ type: "button", "data-id": id }, html("button", "Revoke"))),
  );
  return keyed(id, html("tbody", cells));
}
