import type { ServerSettings } from "../../config/settings.js";
import type { ContextSize } from "../../protocol/context-size.js";
import type { DialectName } from "../../upstream/profile.js";
import type { Difference } from "./compare/differences.js";

/** Goes up when a key of the JSON report is removed or changes its meaning. */
export const REPORT_VERSION = 1;

/** From best to worst. State outranks a failure, since it is an answer whatever else went wrong. */
export const EXIT_CODES = { stateless: 0, inconclusive: 0, failed: 2, stateful: 1 } as const;
export type CheckVerdict = keyof typeof EXIT_CODES;

/** From best to worst. */
export const RESULTS = ["same", "varies", "outside", "unknown", "failed", "state"] as const;
export type Result = (typeof RESULTS)[number];

/** What came of trying one list, call or question. */
export interface Trial {
  readonly kind: "list" | "call" | "question" | "workers";
  readonly name: string;
  readonly result: Result;
  readonly detail: string;
  readonly differences: readonly Difference[];
}

export function trialOf(kind: Trial["kind"], name: string, result: Result, detail: string): Trial {
  return { kind, name, result, detail, differences: [] };
}

export interface Warning {
  readonly rule: string;
  readonly message: string;
  /** The tools or methods that it is about. */
  readonly subjects: readonly string[];
}

export interface Offer {
  readonly tools: readonly string[];
  readonly prompts: number;
  readonly resources: number;
  readonly resourceTemplates: number;
  readonly context: ContextSize;
}

export interface Advice {
  readonly workers: number;
  readonly isolation: NonNullable<ServerSettings["isolation"]>;
  readonly reasons: readonly string[];
}

/** One thing that a deployment should do, such as refuse a request with no token. */
export interface ProbeResult {
  readonly name: string;
  readonly passed: boolean;
  readonly detail: string;
}

export interface SeenReplica {
  readonly id: string;
  readonly answers: number;
  readonly workers: readonly string[];
}

/** One server, or one deployment. It is filled in as the check goes, so a failure loses nothing. */
export interface Evidence {
  readonly name: string;
  serverInfo?: { readonly name: string | undefined; readonly version: string | undefined };
  dialect?: DialectName;
  protocolVersion?: string;
  startMs?: number;
  offer?: Offer;
  probes?: ProbeResult[];
  replicas?: SeenReplica[];
  warnings: Warning[];
  trials: Trial[];
  advice?: Advice;
  error?: string;
  stderr?: readonly string[];
}

export type TargetReport = Evidence & { readonly verdict: CheckVerdict };

export interface CheckReport {
  readonly version: number;
  readonly verdict: CheckVerdict;
  readonly error?: string;
  readonly targets: readonly TargetReport[];
}

export function concluded(evidence: Evidence): TargetReport {
  const some = (result: Result): boolean => evidence.trials.some((trial) => trial.result === result);
  const called = evidence.trials.some(({ kind }) => kind === "call");
  if (some("state")) return { ...evidence, verdict: "stateful" };
  if (some("failed") || evidence.error) return { ...evidence, verdict: "failed" };
  return { ...evidence, verdict: called && !some("unknown") && !some("outside") ? "stateless" : "inconclusive" };
}

export function worstOf(targets: readonly TargetReport[]): CheckVerdict {
  const verdicts = Object.keys(EXIT_CODES) as CheckVerdict[];
  return verdicts.findLast((verdict) => targets.some((target) => target.verdict === verdict)) ?? "failed";
}
