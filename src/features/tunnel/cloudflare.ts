import { devNull } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../../config/settings.js";
import { SetupError } from "../../protocol/errors.js";
import type { Driver } from "./driver.js";

const METRICS_ADDRESS = /Starting metrics server on (127\.0\.0\.1:\d+)/;
const CONNECTED = /Registered tunnel connection/;
const POLL_MS = 100;
const ANSWER_MS = 5000;
/** cloudflared retries a refusal for ever, since a new tunnel is refused until Cloudflare's edge has heard of it. */
const MAX_REFUSALS = 5;
/** These choose the way to Cloudflare. Others could change where the tunnel leads, or log callers' headers. */
const TRANSPORT_VARIABLE = /^TUNNEL_(?:TRANSPORT_PROTOCOL|EDGE_IP_VERSION|EDGE_BIND_ADDRESS|REGION|POST_QUANTUM)$/;

/** A named tunnel if there is a TUNNEL_TOKEN, and otherwise a quick one. */
export function cloudflareDriver(settings: Settings, env: NodeJS.ProcessEnv): Driver {
  const token = env.TUNNEL_TOKEN?.trim() || undefined;
  requireFit(settings, token !== undefined);
  const common = ["tunnel", "--no-autoupdate", "--loglevel", "info", "--metrics", "127.0.0.1:0"];
  let metricsUrl = "";
  return {
    program: "cloudflared",
    installation:
      "Install it from https://github.com/cloudflare/cloudflared/releases, or with: brew install cloudflared",
    env: {
      ...Object.fromEntries(Object.entries(env).filter(([name]) => TRANSPORT_VARIABLE.test(name))),
      TUNNEL_TOKEN: token,
    },
    callerHeader: token ? undefined : "cf-connecting-ip",
    maxBackoffMs: 30_000,
    // The ingress rules of ~/.cloudflared/config.yaml would take the place of --url.
    args: (port) => [...common, ...(token ? ["run"] : ["--config", devNull, "--url", `http://127.0.0.1:${port}`])],
    async follow(lines, ready, ended) {
      let refusals = 0;
      for await (const line of lines) {
        const [, metrics] = METRICS_ADDRESS.exec(line) ?? [];
        if (metrics) {
          metricsUrl = `http://${metrics}`;
          // It fails only once the run has ended.
          urlWhenReady(metricsUrl, settings.publicUrl, ended).then(ready, () => {});
        }
        if (CONNECTED.test(line)) refusals = 0;
        if (/Register tunnel error.*Unauthorized/.test(line) && ++refusals === MAX_REFUSALS) return;
      }
    },
    // It reconnects by itself, and a quick tunnel that is restarted loses its name and with that every sign-in.
    responds: () =>
      fetch(`${metricsUrl}/ready`, { signal: AbortSignal.timeout(ANSWER_MS) })
        .then((response) => response.text())
        .then(
          () => true,
          // Any other failure may be the gateway's own, such as a lack of file descriptors.
          (error: Error) => error.name !== "TimeoutError",
        ),
    reconnected: CONNECTED,
    shown: (line) => (/^\S+ INF /.test(line) ? undefined : token ? line.replaceAll(token, "[TUNNEL_TOKEN]") : line),
    mistakes: token
      ? [[/token is not valid|Unauthorized/, "Set TUNNEL_TOKEN to the token that Cloudflare shows for the tunnel."]]
      : [],
    hindrances: [
      [/\b429\b/, "Cloudflare limits how often a quick tunnel can be made. Wait a few minutes, or use a named tunnel."],
      [/with quic/i, "If this network blocks UDP, set TUNNEL_TRANSPORT_PROTOCOL=http2."],
    ],
  };
}

// `legacySse` belongs to another feature, which a build may leave out.
function requireFit(settings: Settings & { legacySse?: boolean }, named: boolean): void {
  const { publicUrl, advertiseUrl, port, legacySse } = settings;
  if (!named && publicUrl)
    throw new SetupError(
      "a quick tunnel gets its URL from Cloudflare. Remove --public-url, or set TUNNEL_TOKEN for a named tunnel.",
    );
  if (!named && legacySse)
    throw new SetupError(
      "a quick tunnel holds back the GET stream on which HTTP+SSE answers. Remove --legacy-sse, or use another kind of tunnel.",
    );
  if (!named) return;
  if (!publicUrl)
    throw new SetupError("a named tunnel needs its URL. Add --public-url, or unset TUNNEL_TOKEN for a quick tunnel.");
  if (advertiseUrl)
    throw new SetupError(
      "a named tunnel leads to --port, and would put the replicas' hop on the internet. Remove --advertise-url.",
    );
  if (port === 0)
    throw new SetupError(
      "a named tunnel leads to the port that is set in your Cloudflare account. Give that one as --port.",
    );
}

/** A quick tunnel's name is known before it is connected, so the name alone proves nothing. */
async function urlWhenReady(metrics: string, named: string | undefined, signal: AbortSignal): Promise<string> {
  for (; ; await sleep(POLL_MS, undefined, { signal })) {
    try {
      const connections = await fetch(`${metrics}/ready`, { signal });
      await connections.body?.cancel();
      if (!connections.ok) continue;
      if (named) return named;
      const { hostname } = (await (await fetch(`${metrics}/quicktunnel`, { signal })).json()) as { hostname: string };
      if (hostname) return hostname.startsWith("https://") ? hostname : `https://${hostname}`;
    } catch {
      // The metrics server is not answering yet.
    }
  }
}
