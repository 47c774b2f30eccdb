import { closeSync, openSync } from "node:fs";
import { isatty } from "node:tty";
import { setFlagsFromString } from "node:v8";
import { startReplica } from "../app/replica.js";
import type { Sources } from "../config/load-settings.js";
import { endpointPath } from "../http/endpoints.js";

const LAST_LOG_MS = 1000;
/** Under npm, one Ctrl-C arrives twice: from the terminal, and passed on. */
const ECHO_MS = 250;
const PARENT_POLL_MS = 500;
const INTERRUPTED = 130;

/** Runs a gateway until a signal stops it. */
export async function serve(sources: Sources): Promise<void> {
  const onTerminal = isatty(process.stderr.fd);
  const attended = onTerminal && hasTerminal();
  // A log that nobody reads any more is no reason to drop calls.
  process.stderr.on("error", () => {});
  const starting = startReplica(sources, onTerminal);
  const stopped = new Promise<void>((resolve) => {
    let stoppedAt: number | undefined;
    const stop = (signal: NodeJS.Signals): void => {
      stoppedAt ??= performance.now();
      if (signal === "SIGINT" && performance.now() - stoppedAt > ECHO_MS) process.exit(INTERRUPTED);
      resolve();
    };
    process.on("SIGTERM", stop).on("SIGINT", stop).on("SIGBREAK", stop);
    whenNpxEnds(() => stop("SIGTERM"));
    process.on("SIGHUP", (signal) => {
      // The signal also means that the terminal has closed, and then nobody wants the gateway left on the network.
      // On Windows it means nothing else.
      if (process.platform === "win32" || (attended && !hasTerminal())) stop(signal);
      else if (stoppedAt === undefined)
        starting.then(({ host }) => host.actions.as("signal").ask("reload")).catch(() => {});
    });
  });

  const replica = await starting;
  // After one busy spell V8 would take every request for long-lived, and collecting them would cost a fifth of the rate.
  // It is set this late because a changed flag voids the compiled code that Node's own modules load from.
  setFlagsFromString("--no-allocation-site-pretenuring");
  const { http, address, events, log } = replica.host;
  const loading = onTerminal ? import("./banner.js") : undefined;
  const banner = (): void => void loading?.then(({ showBanner }) => showBanner(replica));
  // Each name of a tunnel needs a banner of its own, since a code works for one URL.
  if (onTerminal && address.learned) events.on("reachable", banner);
  else if (onTerminal) banner();
  else
    log.info(
      {
        url: address.url + endpointPath(undefined),
        port: http.port,
        adminPort: replica.admin?.port,
        replica: http.tracker.replica,
        pid: process.pid,
      },
      "listening",
    );

  try {
    await Promise.race([stopped, replica.ready]);
  } catch (error) {
    await replica.close();
    throw error;
  }
  await stopped;
  log.info({}, onTerminal ? "stopping; press Ctrl-C again to stop at once" : "stopping");
  await replica.close();
  log.info({}, "stopped");
  await new Promise((resolve) => {
    log.flush(resolve);
    setTimeout(resolve, LAST_LOG_MS);
  });
  process.exit(0);
}

/** npx passes a signal to a shell of its own, which on Debian ends without passing it on. */
function whenNpxEnds(stop: () => void): void {
  const { npm_lifecycle_event: event, npm_lifecycle_script: script = "" } = process.env;
  if (event !== "npx" || !/^['"]?gatehouse['"]?$/.test(script)) return;
  const shell = process.ppid;
  setInterval(() => process.ppid === shell || stop(), PARENT_POLL_MS).unref();
}

/** When a session's shell ends, its processes lose their terminal at once, though standard error is still open to it. */
function hasTerminal(): boolean {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}
