import { type RecordedFault, startFault } from "../health.js";
import type { Upstream, UpstreamStatus } from "../upstream.js";
import type { PoolContext } from "./pool-context.js";
import type { Scheduler } from "./scheduler.js";

const STALLED = "has a worker that does not answer";

/** The server's record, as the owner is shown it. Its state is "ready" only while it has no fault. */
export function statusOf(
  upstream: Upstream,
  { server, health, workers, restarts, evictions, lastStderr }: PoolContext,
  { connector, supervisor }: Scheduler,
): Omit<UpstreamStatus, "calls" | "queued" | "parked"> {
  const { profile, separate } = upstream;
  const living = [...workers.values()].filter(({ state }) => state !== "ended");
  // Looked up now, so that a program which is installed later needs no watching.
  const unrunnable = upstream.state === "dormant" ? connector.check?.() : undefined;
  const failure = upstream.state === "failing" ? supervisor.common.fault : unrunnable;
  const stalled = living.find((worker) => worker.stalled);
  const faults: RecordedFault[] = [
    ...(failure ? [{ ...startFault(failure, "cannot start"), stderr: lastStderr }] : []),
    ...health.faults,
    ...(stalled ? [{ problem: STALLED, stderr: stalled.output.lastStderr }] : []),
  ];
  return {
    name: server.name,
    state: failure ? "failing" : faults.length > 0 ? "degraded" : upstream.state,
    dialect: profile?.dialect,
    version: profile?.version,
    isolation: separate ? "principal" : "shared",
    restarts,
    evictions: { ...evictions },
    faults,
    failure: failure?.problem,
    stderr: faults.length === 0 ? [] : (faults[0]?.stderr ?? living.at(-1)?.output.lastStderr ?? lastStderr),
    workers: living.map((worker) => ({
      id: worker.id,
      pid: worker.pid,
      state: supervisor.serving.has(worker) ? worker.state : "retiring",
      calls: worker.load,
      owner: worker.owner,
      stderr: worker.output.lastStderr,
    })),
  };
}
