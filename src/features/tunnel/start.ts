import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { warning } from "../../owner/health.js";
import type { Verdict } from "../../owner/status-format.js";
import { Moves } from "./moves.js";
import { PROBE_PATH } from "./probe.js";
import { Tunnel, type TunnelStatus } from "./tunnel.js";

const STATES = ["starting", "up", "unverified", "down"];

export function start(host: Host): Extension {
  const { settings, env, address, log, http, events } = host;
  const tunnel = new Tunnel(settings(), env, address, log);
  address.learned = true;
  address.temporary = settings().tunnel === "cloudflare" && settings().publicUrl === undefined;
  const moves = new Moves(host);
  tunnel.on("probed", () => events.emit("reachable")).on("changed", () => events.emit("health"));
  return {
    async routes(app) {
      app.get(PROBE_PATH, (_request, reply) => reply.header("cache-control", "no-store").send(tunnel.probe.nonce));
    },
    concerns: [() => concernOf(tunnel.status), () => moves.concern],
    observer: moves,
    readings: [
      {
        name: "tunnel_state",
        help: "1 for the state that the tunnel is in.",
        type: "gauge",
        labels: ["state"],
        read: () => STATES.map((state) => [{ state }, Number(tunnel.status.state === state)]),
      },
    ],
    status(role) {
      tunnel.doubt();
      // The problem may quote the engine's stderr.
      return { tunnel: role === "owner" ? tunnel.status : { ...tunnel.status, problem: undefined } };
    },
    summary() {
      const { engine, state, problem } = tunnel.status;
      return `tunnel: ${state}, through ${engine}${problem ? `. ${problem}` : ""}`;
    },
    async listening() {
      const { callerHeader } = tunnel.driver;
      tunnel.start(callerHeader ? await http.listenForTunnel(callerHeader) : http.port);
    },
    ready: async () => tunnel.ready,
    close: () => tunnel.close(),
  };
}

function concernOf({ state, problem = "" }: TunnelStatus): Verdict | undefined {
  if (state === "up") return undefined;
  // An engine that is being started again after a failure carries nothing either.
  if (state !== "unverified" && problem) return { level: "failing", text: "The tunnel is down", detail: problem };
  return warning(`The tunnel is ${state}. ${problem}`.trim());
}
