import type { Point, Status } from "../../../owner/status-format.js";
import { type Child, html, svg } from "./dom.js";
import { clock, figure, plural, timeSpan } from "./words.js";

// Shapes are drawn in a 100 by 100 box that is stretched to fit. Labels stay outside it, and keep their size.
const BOX = 100;
/** A step that has only just begun would turn one call into a huge rate. */
const SHORTEST_SPAN_MS = 1000;
const HEADLINE_MS = 30_000;

type Scale = (value: number) => number;
type Quantile = "medianMs" | "p99Ms";

export function plotsView(status: Status): Child {
  const x: Scale = (time) => Math.max(0, BOX * (1 - (status.time - time) / status.windowMs));
  return [ratePlot(status, x), latencyPlot(status, x)];
}

function perSecond(calls: number, spanMs: number): number {
  return (calls * 1000) / Math.max(spanMs, SHORTEST_SPAN_MS);
}

function ratePlot(status: Status, x: Scale): Child {
  const points = status.timeline.filter(({ calls }) => calls > 0);
  const top = roundUp(Math.max(1, ...points.map(({ calls, spanMs }) => perSecond(calls, spanMs))));
  const bar = (point: Point, calls: number, look: string): Child => {
    // One failure among thousands of calls must still show.
    const height = Math.max(3, (BOX * perSecond(calls, point.spanMs)) / top);
    const left = x(point.time - point.spanMs);
    const hint = `${clock(point.time)}: ${plural(point.calls, "call")}, ${figure(point.problems)} failed or refused`;
    const width = Math.max(0.2, (x(point.time) - left) * 0.8);
    return calls > 0 && svg(`rect.${look}`, { x: left, width, y: BOX - height, height }, svg("title", {}, hint));
  };
  const recent = status.timeline.filter(({ time }) => time > status.time - HEADLINE_MS);
  const sum = (key: "calls" | "spanMs"): number => recent.reduce((total, point) => total + point[key], 0);
  return frame(status, {
    title: "Calls a second",
    now: figure(perSecond(sum("calls"), sum("spanMs"))),
    legend: { main: "all", wrong: "failed or refused" },
    ticks: [top, top / 2, 0].map(figure),
    shapes: [
      points.map((point) => bar(point, point.calls, "main")),
      points.map((point) => bar(point, point.problems, "wrong")),
    ],
  });
}

/** The scale is logarithmic, because one tool takes a millisecond and the next a minute. */
function latencyPlot(status: Status, x: Scale): Child {
  const { timeline } = status;
  const values = timeline.flatMap(({ medianMs, p99Ms }) => [medianMs ?? [], p99Ms ?? []].flat());
  const low = values.length > 0 ? Math.floor(Math.log10(Math.min(...values))) : 0;
  const decades = 2 * Math.max(1, Math.ceil((Math.log10(Math.max(1, ...values)) - low) / 2));
  const y: Scale = (ms) => BOX * (1 - (Math.log10(ms) - low) / decades);
  const line = (key: Quantile, look: string): Child => {
    const pieces = timeline.map((point, index) => {
      const ms = point[key];
      if (ms === undefined) return "";
      // A line of no length shows as a dot, for a step whose neighbours had no calls.
      return `${timeline[index - 1]?.[key] === undefined ? "M" : "L"}${x(point.time - point.spanMs / 2)} ${y(ms)}h0`;
    });
    return svg(`path.${look}`, { d: pieces.join("") });
  };
  const latest = timeline.findLast(({ medianMs }) => medianMs !== undefined)?.medianMs;
  return frame(status, {
    title: "Latency",
    now: latest === undefined ? "–" : timeSpan(latest),
    legend: { main: "median", tail: "99th percentile" },
    ticks: [low + decades, low + decades / 2, low].map((power) => timeSpan(10 ** power)),
    shapes: [line("p99Ms", "tail"), line("medianMs", "main")],
  });
}

interface Plot {
  readonly title: string;
  readonly now: string;
  /** What each look stands for. */
  readonly legend: Readonly<Record<string, string>>;
  /** Top, middle and bottom. */
  readonly ticks: readonly string[];
  readonly shapes: Child;
}

function frame({ windowMs }: Status, { title, now, legend, ticks, shapes }: Plot): Child {
  const label = `${title} over the last ${timeSpan(windowMs)}; now ${now}`;
  const box = { viewBox: `0 0 ${BOX} ${BOX}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  const keys = Object.entries(legend).map(([look, text]) => html(`span.key.${look}`, text));
  const grid = svg("path.grid", { d: `M0 0H${BOX}M0 ${BOX / 2}H${BOX}M0 ${BOX}H${BOX}` });
  return html(
    "figure.card.plot",
    html("figcaption", html("span", title), html("strong", now), html("span.legend", keys)),
    html(
      "div.ticks",
      ticks.map((tick) => html("span", tick)),
    ),
    svg("svg", box, grid, shapes),
    html("div.times", html("span", `${timeSpan(windowMs)} ago`), html("span", "now")),
  );
}

/** The next round number whose half is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
