import type { Status, Verdict } from "../../../owner/status-format.js";
import { type Child, html, set } from "./dom.js";
import { badge, figure, listed, plural, prose, type Tone, timeSpan } from "./words.js";

const TONES: Record<Verdict["level"], Tone> = { ok: "good", warning: "warn", failing: "bad" };
const TUNNEL_TONES: Readonly<Record<string, Tone>> = { up: "good", down: "bad" };

export function trafficOf({ timeline, windowMs }: Status): string {
  const calls = timeline.reduce((sum, point) => sum + point.calls, 0);
  const wrong = timeline.reduce((sum, point) => sum + point.problems, 0);
  const traffic = `${plural(calls, "call")} in the last ${timeSpan(windowMs)}`;
  if (wrong === 0) return `${traffic}.`;
  return `${traffic}, of which ${figure(wrong)} failed or ${wrong === 1 ? "was" : "were"} refused.`;
}

export function verdictView(verdict: Verdict, detail: string, status?: Status): Child {
  const { level } = verdict;
  const [first = verdict, ...others] = status?.concerns ?? [];
  const lines = [html("h2", prose(first.text)), others.map(({ text }) => html("h3", prose(text)))];
  const words = html("div.words", set({ role: "status" }, html("div", lines)), html("p", prose(detail)));
  return html(`div.verdict.${TONES[level]}`, words, status && loadView(status));
}

export function identityView({ url, tunnel, role, version, replica, time, startedAt }: Status): Child {
  return [
    html("code", url),
    tunnel && badge(TUNNEL_TONES[tunnel.state] ?? "warn", `tunnel ${tunnel.state}, through ${tunnel.engine}`),
    html(
      "span.muted",
      listed(version, `replica ${replica}`, `up ${timeSpan(time - startedAt)}`, role === "admin" && "view only"),
    ),
  ];
}

function loadView({ servers, streams }: Status): Child {
  const total = (key: "calls" | "queued" | "parked" | "restarts"): number =>
    servers.reduce((sum, server) => sum + server[key], 0);
  const figures = {
    "in flight": total("calls") - total("queued"),
    queued: total("queued"),
    streams,
    questions: total("parked"),
    crashes: total("restarts"),
  };
  return html(
    "dl.load",
    Object.entries(figures).map(([name, value]) => html("div", html("dt", name), html("dd", figure(value)))),
  );
}
