import type { Advice, Evidence, Result, Trial } from "../report.js";

/** Enough to keep serving while one is busy or being replaced. */
const POOL_WORKERS = 2;

/** Settings that are safe for what the trials showed. A `personal` server's env names the caller. */
export function advise({ dialect, offer, trials }: Evidence, personal: boolean): Advice {
  const tools = offer?.tools ?? [];
  const found = (result: Result, ...kinds: Trial["kind"][]): boolean =>
    trials.some((trial) => trial.result === result && kinds.includes(trial.kind));
  const called = new Set(trials.filter(({ kind }) => kind === "call").map(({ name }) => name));
  const untried = tools.filter((name) => !called.has(name)).length;
  const remembers = found("state", "list", "call");
  const holdsQuestions = found("state", "question");
  const exclusive = found("unknown", "workers");
  const outside = found("outside", "list", "call");
  const doubtful = found("unknown", "list", "call", "question") || found("failed", "list", "call", "question");
  const proven = untried === 0 && called.size > 0 && !doubtful && !outside && !holdsQuestions;

  const reasons = [
    remembers && "Its state lives in its process. Run one replica, or move the state to a shared store.",
    remembers && !exclusive && "Only a process for each caller keeps callers' state apart.",
    exclusive && "Only one process can run on a machine, so all callers must share it.",
    holdsQuestions &&
      "The gateway takes each answer to the worker that asked; replicas need --advertise-url for that. An open question is lost with its worker.",
    outside &&
      "What it keeps outside its process is shared by all callers. Several workers need that store to be safe for several writers, and replicas must all reach the same one.",
    !remembers && doubtful && "Some results prove nothing either way, so the defaults are the safe choice.",
    !remembers && untried > 0 && `Tools that were not called may keep state: ${untried} of ${tools.length}.`,
    personal && "Its env names the caller, which needs a process for each.",
    !personal &&
      !remembers &&
      !exclusive &&
      proven &&
      `Any worker can serve any of these calls, so use --isolation shared --workers ${POOL_WORKERS}, and add workers and replicas as the load needs.`,
  ].filter((reason) => typeof reason === "string");

  if (exclusive && !personal) return { workers: 1, isolation: "shared", reasons };
  // NEXUS keeps its state in the app.
  const pooled = !personal && !remembers && (proven || dialect === "nexus");
  return pooled
    ? { workers: POOL_WORKERS, isolation: "shared", reasons }
    : { workers: 1, isolation: "principal", reasons };
}
