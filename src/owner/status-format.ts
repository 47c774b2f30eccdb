// What the owner's commands and page are told. The page is built apart from the rest, so this imports nothing.

export interface WorkerRecord {
  readonly id: string;
  readonly pid?: number | undefined;
  readonly state: string;
  readonly calls: number;
  /** The subject that it belongs to, if it is not shared. */
  readonly subject?: string | undefined;
  readonly stderr: readonly string[];
}

export interface ServerRecord {
  readonly name: string;
  /** The name and version that the server gives itself. */
  readonly product?: string | undefined;
  readonly state: "dormant" | "starting" | "ready" | "degraded" | "failing";
  /** The worst comes first. Each `problem` follows the server's name, and `cause` is a sentence that says more. */
  readonly faults: readonly {
    readonly problem: string;
    readonly cause?: string | undefined;
    readonly remedy?: string | undefined;
  }[];
  readonly dialect?: string | undefined;
  readonly version?: string | undefined;
  readonly isolation: "shared" | "principal";
  readonly calls: number;
  readonly queued: number;
  readonly parked: number;
  readonly restarts: number;
  /** Healthy workers that the gateway ended, by reason. */
  readonly evictions: Readonly<Record<string, number>>;
  readonly failure?: string | undefined;
  /** What to do about its faults, and in which file. */
  readonly remedy?: string | undefined;
  /** While it has a fault, what the worker that had it last wrote. */
  readonly stderr: readonly string[];
  readonly workers: readonly WorkerRecord[];
}

/** How to set up one client. */
export interface Recipe {
  readonly client: string;
  readonly steps: readonly { readonly say: string; readonly code: string }[];
}

export interface Verdict {
  /** A concern that is "ok" is only a remark. */
  readonly level: "ok" | "warning" | "failing";
  /** It may be sent to a phone, so it holds nothing that a program wrote or that a file says. */
  readonly text: string;
  /** A concern's cause, for the owner alone. */
  readonly detail?: string | undefined;
}

/** One line of `gatehouse access`. Nothing in it is a credential. */
export interface AccessRow {
  readonly id: string;
  /** "token", "owner", "subject" for one of an outside issuer, or a feature's own, such as "sign-in". */
  readonly kind: string;
  readonly subject: string;
  readonly client: string | null;
  /** Where its client went back to after signing in. */
  readonly host: string | null;
  readonly scopes: readonly string[];
  readonly readOnly: boolean;
  /** The only servers that it may use, or null for all. */
  readonly only: readonly string[] | null;
  /** It is from release 0.2, and until it is used a copy of the home could forge it. */
  readonly unbound: boolean;
  readonly created: string;
  /** The same as `created` until it is used. */
  readonly lastSeen: string;
  readonly expires: string;
}

/** Features add members of their own. */
export interface GatewayStatus {
  readonly version: string;
  readonly pid: number;
  readonly url: string;
  readonly verdict: Verdict;
  /** The parts of the verdict, in its order. */
  readonly concerns: readonly Verdict[];
  /** What the features say of themselves, a line each. */
  readonly summaries: readonly string[];
  readonly servers: readonly ServerRecord[];
}
