import type { VNode } from "preact";
import type { ApiError } from "../../../owner/page/api.js";
import { Badge, Prose, type Tone } from "../../../owner/page/parts.js";
import { clock, figure, listed, plural, timeSpan } from "../../../owner/page/words.js";
import type { Verdict } from "../../../owner/status-format.js";
import type { Overview } from "../format.js";

const TONES: Record<Verdict["level"], Tone> = { ok: "good", warning: "warn", failing: "bad" };
const TUNNEL_TONES: Readonly<Record<string, Tone>> = { up: "good", down: "bad" };

export function Identity({ status }: { status: Overview }): VNode {
  const { url, tunnel, role, version, replica, time, startedAt } = status;
  return (
    <p id="identity">
      <code>{url}</code>
      {tunnel && (
        <Badge tone={TUNNEL_TONES[tunnel.state] ?? "warn"}>
          tunnel {tunnel.state}, through {tunnel.engine}
        </Badge>
      )}
      {role === "admin" && <Badge tone="idle">view only</Badge>}
      <span class="muted roomy">{listed(version, `replica ${replica}`, `up ${timeSpan(time - startedAt)}`)}</span>
    </p>
  );
}

export function VerdictView({ status, error }: { status: Overview | undefined; error: ApiError | undefined }): VNode {
  if (error) {
    const note = `Trying again.${status ? ` What follows is from ${clock(status.time)}.` : ""}`;
    return <Banner level="failing" lines={[{ level: "failing", text: error.message }]} note={note} />;
  }
  if (!status) return <p class="empty">Loading…</p>;
  const { verdict, concerns } = status;
  const lines = verdict.level === "ok" ? [{ ...verdict, text: "All is well" }, ...concerns] : concerns;
  return <Banner level={verdict.level} lines={lines} note={trafficOf(status)} load={<Load status={status} />} />;
}

function Banner(props: { level: Verdict["level"]; lines: readonly Verdict[]; note: string; load?: VNode }): VNode {
  return (
    <div id="verdict" class={`verdict ${TONES[props.level]}`}>
      <div class="words">
        <div role="status">
          {props.lines.map(({ text, detail }, index) => {
            const Heading = index === 0 ? "h2" : "h3";
            return [
              <Heading>
                <Prose text={text} />
              </Heading>,
              detail && <pre>{detail}</pre>,
            ];
          })}
        </div>
        <p>{props.note}</p>
      </div>
      {props.load}
    </div>
  );
}

function trafficOf({ timeline, windowMs }: Overview): string {
  const calls = timeline.reduce((sum, point) => sum + point.calls, 0);
  const wrong = timeline.reduce((sum, point) => sum + point.problems, 0);
  const traffic = `${plural(calls, "call")} in the last ${timeSpan(windowMs)}`;
  if (wrong === 0) return `${traffic}.`;
  return `${traffic}, of which ${figure(wrong)} failed or ${wrong === 1 ? "was" : "were"} refused.`;
}

function Load({ status: { servers, streams } }: { status: Overview }): VNode {
  const total = (key: "calls" | "queued" | "parked" | "restarts"): number =>
    servers.reduce((sum, server) => sum + server[key], 0);
  const figures = {
    "in flight": total("calls") - total("queued"),
    queued: total("queued"),
    streams,
    questions: total("parked"),
    crashes: total("restarts"),
  };
  return (
    <dl class="load roomy">
      {Object.entries(figures).map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{figure(value)}</dd>
        </div>
      ))}
    </dl>
  );
}
