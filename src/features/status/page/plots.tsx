import type { ComponentChildren, VNode } from "preact";
import { Panel } from "../../../owner/page/parts.js";
import { clock, figure, plural, timeSpan } from "../../../owner/page/words.js";
import type { Overview, Point } from "../format.js";

// Shapes are drawn in a 100 by 100 box that is stretched to fit. Labels stay outside it, and keep their size.
const BOX = 100;
const HEADLINE_MS = 30_000;

export function Plots({ status }: { status: Overview }): VNode {
  const now = Math.max(status.time, status.timeline.at(-1)?.time ?? 0);
  const x = (time: number): number => BOX * Math.max(0, 1 - (now - time) / status.windowMs);
  return (
    <Panel id="plots" title={`The last ${timeSpan(status.windowMs)}`} wide minor>
      {ratePlot(status, x)}
      {latencyPlot(status, x)}
    </Panel>
  );
}

function ratePlot({ timeline, time }: Overview, x: (time: number) => number): VNode {
  const top = roundUp(Math.max(1, ...timeline.map(({ calls, spanMs }) => (1000 * calls) / spanMs)));
  const bar = (point: Point, calls: number, look: string): VNode | false => {
    // One failure among thousands of calls must still show.
    const height = Math.max(3, (BOX * 1000 * calls) / point.spanMs / top);
    const left = x(point.time - point.spanMs);
    return (
      calls > 0 && (
        <rect class={look} x={left} width={(x(point.time) - left) * 0.8} y={BOX - height} height={height}>
          <title>{`${clock(point.time)}: ${plural(point.calls, "call")}, ${figure(point.problems)} failed or refused`}</title>
        </rect>
      )
    );
  };
  const recent = timeline.reduce((sum, point) => sum + (point.time > time - HEADLINE_MS ? point.calls : 0), 0);
  return (
    <Plot
      title="Calls a second"
      now={figure((1000 * recent) / HEADLINE_MS)}
      legend={{ main: "all", wrong: "failed or refused" }}
      ticks={[top, top / 2, 0].map(figure)}
    >
      {timeline.map((point) => [bar(point, point.calls, "main"), bar(point, point.problems, "wrong")])}
    </Plot>
  );
}

/** The scale is logarithmic, because one tool takes a millisecond and the next a minute. */
function latencyPlot({ timeline }: Overview, x: (time: number) => number): VNode {
  const points = timeline.filter((point): point is Required<Point> => point.medianMs !== undefined);
  const values = points.flatMap(({ medianMs, p99Ms }) => [medianMs, p99Ms]);
  const low = values.length > 0 ? Math.floor(Math.log10(Math.min(...values))) : 0;
  const decades = 2 * Math.max(1, Math.ceil((Math.log10(Math.max(1, ...values)) - low) / 2));
  const y = (ms: number): number => BOX * (1 - (Math.log10(ms) - low) / decades);
  const line = (key: "medianMs" | "p99Ms"): string => {
    const pieces = points.map(({ time, spanMs, [key]: ms }, index) => {
      // A line of no length shows as a dot, for a step whose neighbours had no calls.
      return `${points[index - 1]?.time === time - spanMs ? "L" : "M"}${x(time - spanMs / 2)} ${y(ms)}h0`;
    });
    return pieces.join("");
  };
  const latest = points.at(-1);
  return (
    <Plot
      title="Latency"
      now={latest ? timeSpan(latest.medianMs) : "–"}
      legend={{ main: "median", tail: "99th percentile" }}
      ticks={[low + decades, low + decades / 2, low].map((power) => timeSpan(10 ** power))}
    >
      <path class="tail" d={line("p99Ms")} />
      <path class="main" d={line("medianMs")} />
    </Plot>
  );
}

interface PlotProps {
  readonly title: string;
  readonly now: string;
  /** What each look stands for. */
  readonly legend: Readonly<Record<string, string>>;
  /** Top, middle and bottom. */
  readonly ticks: readonly string[];
  readonly children: ComponentChildren;
}

function Plot({ title, now, legend, ticks, children }: PlotProps): VNode {
  return (
    <figure>
      <figcaption class="line">
        {title} <strong>{now}</strong>
        <span class="end">
          {Object.entries(legend).map(([look, text]) => (
            <span class={`key ${look}`}>{text}</span>
          ))}
        </span>
      </figcaption>
      <div class="ticks">
        {ticks.map((tick) => (
          <span>{tick}</span>
        ))}
      </div>
      <svg viewBox={`0 0 ${BOX} ${BOX}`} preserveAspectRatio="none" role="img" aria-label={`${title}, now ${now}`}>
        <path class="grid" d={`M0 0H${BOX}M0 ${BOX / 2}H${BOX}M0 ${BOX}H${BOX}`} />
        {children}
      </svg>
    </figure>
  );
}

/** The next round number whose half is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
