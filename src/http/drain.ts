import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../config/settings.js";
import type { Gateway } from "../gateway/gateway.js";
import { GatewayError } from "../protocol/errors.js";
import type { RequestTracker } from "./request-tracker.js";

const POLL_MS = 20;
/** How long a replica that has been told "yes" may take to send its call. */
const PROMISE_MS = 1000;
const QUIET_MS = 200;
/** A balancer that never stops sending is not waited for any longer than this. */
const LINGER_MS = 2000;
const LAST_WORDS_MS = 500;

/** Settles when no call is running or parked, or when the time for that is up and they have been told so. */
export async function drain(
  gateway: Pick<Gateway, "endListeners" | "endWaits" | "status" | "running">,
  tracker: RequestTracker,
  { drainDelayMs, publicUrl }: Settings,
): Promise<void> {
  tracker.draining = true;
  await sleep(drainDelayMs);
  tracker.refusing = true;
  const deadline = performance.now() + tracker.limits().drainTimeoutMs;
  const idle = (): boolean => {
    gateway.endListeners();
    gateway.endWaits();
    const promised = performance.now() - tracker.promisedAt < PROMISE_MS;
    // A detached call has no request.
    const open = tracker.open.size + gateway.running.size;
    return open === 0 && !promised && gateway.status().every(({ parked }) => parked === 0);
  };
  await waitUntil(deadline, idle);
  // Only a gateway with a public URL can have a balancer in front.
  if (publicUrl !== undefined) {
    const lull = watchForLull(tracker);
    await waitUntil(deadline, () => lull() && idle());
  }
  for (const { cancellation } of tracker.open)
    cancellation.cancel(new GatewayError("shutdown", "The gateway stopped before the call ended."));
  await waitUntil(performance.now() + LAST_WORDS_MS, () => tracker.open.size === 0);
}

/**
 * To a balancer, a request that meets a closing connection looks like a call that may have run, and it cannot send it
 * elsewhere as it does after a 503. So a replica closes when no request has come for a moment.
 */
function watchForLull(tracker: RequestTracker): () => boolean {
  const began = performance.now();
  let seen = tracker.requests;
  let quietPolls = 0;
  return () => {
    // Polls are counted, not time: a process that was kept from running has not looked at its sockets.
    quietPolls = tracker.requests === seen ? quietPolls + 1 : 0;
    seen = tracker.requests;
    return quietPolls * POLL_MS > QUIET_MS || performance.now() - began > LINGER_MS;
  };
}

/** Looking now and then, for these few seconds, spares every request a check. */
async function waitUntil(deadline: number, condition: () => boolean): Promise<void> {
  while (!condition() && performance.now() < deadline) await sleep(POLL_MS);
}
