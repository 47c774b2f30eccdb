import { USUAL_WORKERS } from "../../../upstream/dialects/dialect.js";
import type { DialectName } from "../../../upstream/upstream.js";
import type { Advice, Result, Trial } from "../report.js";

/** Settings that are safe for what the trials showed. `tools` is every tool that is listed. */
export function advise(dialect: DialectName, tools: readonly string[], trials: readonly Trial[]): Advice {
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
  const usual = USUAL_WORKERS[proven ? "modern" : dialect];

  const reasons = [
    remembers && "Its state lives in its process. Run one replica, or move the state to a shared store.",
    remembers && !exclusive && "Only a process for each caller keeps callers' state apart.",
    exclusive && "Only one process can run on a machine, so all callers must share it.",
    holdsQuestions &&
      "The gateway takes each answer to the worker that asked; replicas need --advertise-url for that. An open question is lost with its worker.",
    outside &&
      "What it keeps outside its process is shared by all callers. Several workers need that store to be safe for several writers, and replicas must all reach the same one.",
    !remembers && doubtful && "Some results prove nothing either way, so it gets no more workers than usual.",
    !remembers && untried > 0 && `Tools that were not called may keep state: ${untried} of ${tools.length}.`,
    !remembers &&
      !exclusive &&
      proven &&
      "Any worker can serve any of these calls, so add workers and replicas as the load needs.",
  ].filter((reason) => typeof reason === "string");

  if (exclusive) return { workers: 1, isolation: "shared", reasons };
  if (remembers) return { workers: 1, isolation: "principal", reasons };
  // stdio does not say whose question it is, so a legacy server can ask only from a process with one caller.
  if (holdsQuestions && dialect === "legacy") return { workers: usual, isolation: "principal", reasons };
  return { workers: usual, isolation: proven && dialect !== "legacy" ? "shared" : "auto", reasons };
}
