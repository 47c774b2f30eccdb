// The service's gateway, as the owner's commands see it over the control socket.
import { setTimeout as sleep } from "node:timers/promises";
import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { homeLogFile } from "../../log/home-logs.js";
import { LogReader } from "../../log/log-reader.js";
import { type Action, change, query } from "../../owner/actions.js";
import type { EditActions } from "../../owner/config-editor.js";
import { ControlClient } from "../../owner/control-client.js";
import { withProgress } from "../../owner/progress.js";
import type { StatusActions } from "../../owner/status-actions.js";
import { SetupError } from "../../protocol/errors.js";
import { succeeds } from "./manager.js";

const POLL_MS = 100;
const READY_WITHIN_S = 75;
const STOP_WITHIN_MS = 5 * 60_000;

/** What the service logs when it ends before it is ready. */
export const NOT_STARTED = "the service did not start";

type ServiceActions = { serviceIsReady: Action<void, boolean>; stopService: Action<void, void> };

export type ServiceGateway = ControlClient<
  ServiceActions & StatusActions & EditActions & { invite: Action<object, { code: string }> }
>;

export function start({ collect }: Host): Extension {
  let isReady = false;
  const actions: ServiceActions = {
    serviceIsReady: query({ run: () => isReady }),
    // On Windows no process can send another a signal that it may handle.
    stopService: change({ run: () => void setImmediate(() => process.emit("SIGTERM", "SIGTERM")), audit: () => [] }),
  };
  return {
    actions,
    // The features before this one have begun their work by now. If one fails, the gateway says why and stops.
    async listening() {
      void succeeds(Promise.all(collect("ready").map((wait) => wait()))).then((ready) => {
        isReady = ready;
      });
    },
  };
}

export async function serviceGateway(home: string): Promise<ServiceGateway | undefined> {
  for (const gateway of await ControlClient.all(home))
    if (await gateway.has("serviceIsReady").catch(() => false)) return gateway as ServiceGateway;
  return undefined;
}

/** Has the gateway finish its running calls and exit. */
export async function drain(home: string): Promise<void> {
  await (await serviceGateway(home))?.ask("stopService");
  const deadline = performance.now() + STOP_WITHIN_MS;
  while (performance.now() < deadline && (await serviceGateway(home))) await sleep(POLL_MS);
}

/** Runs `start`, and gives the gateway once clients can reach it. Throws with the cause if it does not come up. */
export async function startAndWait(home: string, start: () => Promise<void>): Promise<ServiceGateway> {
  const log = new LogReader(homeLogFile(home, "gatehouse"));
  log.seekFromEnd(0);
  await withProgress("Starting the service", start());
  return withProgress("Waiting until it is ready", untilReady(home, log));
}

async function untilReady(home: string, log: LogReader): Promise<ServiceGateway> {
  let gateway: ServiceGateway | undefined;
  for (const deadline = performance.now() + READY_WITHIN_S * 1000; performance.now() < deadline; await sleep(POLL_MS)) {
    gateway = await serviceGateway(home);
    if (await gateway?.ask("serviceIsReady").catch(() => false)) return gateway as ServiceGateway;
    for await (const { msg, cause, next } of log.read())
      if (msg === NOT_STARTED) throw new SetupError(`${msg}: ${cause}\n${next}`);
  }
  const said = (await gateway?.ask("status"))?.summaries.join(" ") ?? "Its gateway does not answer.";
  throw new SetupError(
    `the service is installed, but not ready after ${READY_WITHIN_S} s. ${said}\nIt keeps trying. Follow it with: gatehouse logs -f`,
  );
}
