import type { CallRecord, Palette, Status, Verdict } from "../../../owner/status-format.js";
import { hideAccess, listenForRevocations, refreshAccess } from "./access.js";
import { hideApprovals, listenForDecisions, refreshApprovals } from "./approvals.js";
import { callsView, problemsView } from "./calls.js";
import { connectView, copySnippet } from "./connect.js";
import { byId, html, replace, show } from "./dom.js";
import { paletteView } from "./palette.js";
import { plotsView } from "./plots.js";
import { serversView } from "./servers.js";
import { hasToken, keepToken, load, Refusal, RequestFailure, takeTokenFromLink } from "./session.js";
import { identityView, trafficOf, verdictView } from "./verdict.js";
import { clock, prose } from "./words.js";

const REFRESH_MS = 1000;
/** A gateway that is stuck must not go on looking well. */
const STATUS_PATIENCE_MS = 5000;
/** A server that announces changes all the time is not asked for its list each second. */
const PALETTE_REST_MS = 5000;

const gate = byId("gate");
const board = byId("board");
const filter = byId<HTMLInputElement>("filter");
const tokenInput = byId<HTMLInputElement>("token");

let latest: Status | undefined;
let paletteVersion: string | undefined;
let paletteDueAt = 0;
let waiting = 0;
let loadingApprovals = false;

function showVerdict(verdict: Verdict, detail: string, status?: Status): void {
  replace(byId("verdict"), verdictView(verdict, detail, status));
  document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${verdict.text} · Gatehouse`;
  board.classList.toggle("stale", status === undefined);
  gate.hidden = true;
}

function showStatus(status: Status): void {
  latest = status;
  board.hidden = false;
  showVerdict(status.verdict, trafficOf(status), status);
  replace(byId("identity"), identityView(status));
  show(byId("plots"), plotsView(status));
  show(byId("servers"), serversView(status));
  show(byId("problems"), problemsView(status));
  void refreshCalls(status);
  show(byId("connect"), connectView(status));
}

function showGate(): void {
  latest = undefined;
  gate.hidden = false;
  board.hidden = true;
  document.title = "Gatehouse";
  replace(byId("verdict"));
  replace(byId("identity"));
  hideOwnersParts();
}

function hideOwnersParts(): void {
  waiting = 0;
  hideApprovals();
  hideAccess();
}

async function refreshOwnersParts({ role, asks }: Status): Promise<void> {
  if (role !== "owner") return hideOwnersParts();
  void refreshAccess();
  if (loadingApprovals) return;
  loadingApprovals = true;
  // While the ledger is away the verdict says so, and the last list stands.
  waiting = await refreshApprovals(asks).catch(() => waiting);
  loadingApprovals = false;
}

/** The gateway does the filtering, since it keeps far more failures than the page is sent. */
async function refreshCalls({ calls }: Status): Promise<void> {
  const wanted = filter.value.trim();
  const path = `api/calls?${new URLSearchParams({ filter: wanted })}`;
  const found = wanted ? await load<CallRecord[]>(path).catch(() => undefined) : calls;
  if (found && wanted === filter.value.trim()) show(byId("calls"), callsView(found, wanted !== ""));
}

async function refreshPalette(version: string): Promise<void> {
  if (version === paletteVersion || performance.now() < paletteDueAt) return;
  paletteDueAt = Number.POSITIVE_INFINITY;
  try {
    const palette = await load<Palette>("api/palette");
    replace(byId("palette"), paletteView(palette));
    paletteVersion = palette.servers.some(({ askAgain }) => askAgain) ? undefined : version;
  } catch {
    show(byId("palette"), html("p.empty", "The tools could not be listed. Trying again."));
    paletteVersion = undefined;
  }
  paletteDueAt = performance.now() + PALETTE_REST_MS;
}

async function refresh(): Promise<void> {
  takeTokenFromLink();
  if (!hasToken()) return showGate();
  let status: Status;
  try {
    status = await load<Status>("api/status", STATUS_PATIENCE_MS);
  } catch (error) {
    if (error instanceof Refusal) {
      show(byId("refusal"), prose(error.message));
      return showGate();
    }
    const age = latest ? ` What follows is from ${clock(latest.time)}.` : "";
    const text = error instanceof RequestFailure ? error.message : "The gateway does not answer";
    return showVerdict({ level: "failing", text }, `Trying again.${age}`);
  }
  showStatus(status);
  void refreshPalette(status.paletteVersion);
  void refreshOwnersParts(status);
}

async function keepRefreshing(): Promise<void> {
  try {
    await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

gate.addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(tokenInput.value);
  tokenInput.value = "";
  show(byId("refusal"));
  void refresh();
});
filter.addEventListener("input", () => latest && refreshCalls(latest));
listenForDecisions(refresh);
listenForRevocations(refresh);
byId("connect").addEventListener("click", copySnippet);
show(byId("palette"), html("p.empty", "Asking the servers."));
void keepRefreshing();
