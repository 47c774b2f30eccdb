// What the admin listener gives the status page. The page is built apart from the rest, so this imports nothing.

/** One step of the plot. */
export interface Point {
  /** When the step ended, or now for the last one. */
  readonly time: number;
  readonly spanMs: number;
  readonly calls: number;
  /** The part of `calls` that was refused or went wrong. */
  readonly problems: number;
  readonly medianMs?: number | undefined;
  readonly p99Ms?: number | undefined;
}

export interface CallRecord {
  readonly time: number;
  readonly requestId: string;
  readonly subject?: string | undefined;
  readonly address?: string | undefined;
  readonly server?: string | undefined;
  readonly method?: string | undefined;
  readonly name?: string | undefined;
  /** The name that the caller used. `name` is the server's own. */
  readonly calledAs?: string | undefined;
  readonly outcome: string;
  readonly durationMs: number;
  readonly reason?: string | undefined;
  readonly cause?: string | undefined;
  readonly remedy?: string | undefined;
}

/** Calls that went wrong in the same way on the same server. */
export interface Problem {
  readonly count: number;
  /** Whether a server or the gateway is at fault, and not the caller. */
  readonly serious: boolean;
  /** Newest first, and never empty. */
  readonly latest: readonly CallRecord[];
}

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
  readonly state: "dormant" | "starting" | "ready" | "failing";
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
  /** What to do about `failure`, and in which file. */
  readonly remedy?: string | undefined;
  /** What the last worker to fail wrote. */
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
  readonly kind: "sign-in" | "token" | "owner" | "subject";
  readonly subject: string;
  readonly client: string | null;
  readonly scopes: readonly string[];
  readonly created: string;
  /** The same as `created` until it is used. */
  readonly lastSeen: string;
  readonly expires: string;
}

/** A call that waits for the owner, or an approval that holds for a time. */
export interface ApprovalRow {
  readonly id: string;
  readonly subject: string;
  readonly issuer: string;
  readonly clientId: string | null;
  readonly server: string;
  readonly name: string;
  readonly created: string;
  readonly expires: string;
}

export interface ApprovalList {
  readonly open: readonly ApprovalRow[];
  readonly standing: readonly ApprovalRow[];
}

export interface Status {
  /** Whose token asked. */
  readonly role: "admin" | "owner";
  readonly verdict: Verdict;
  /** The parts of the verdict, in its order. */
  readonly concerns: readonly Verdict[];
  readonly version: string;
  readonly replica: string;
  readonly url: string;
  readonly tunnel?:
    | { readonly state: string; readonly engine: string; readonly problem?: string | undefined }
    | undefined;
  readonly time: number;
  readonly startedAt: number;
  /** Whether any call can need the owner's approval. */
  readonly asks: boolean;
  readonly draining: boolean;
  readonly streams: number;
  readonly servers: readonly ServerRecord[];
  readonly windowMs: number;
  readonly timeline: readonly Point[];
  readonly calls: readonly CallRecord[];
  readonly problems: readonly Problem[];
  readonly recipes: readonly Recipe[];
  /** Differs whenever the palette may. */
  readonly paletteVersion: string;
}

export interface ToolRecord {
  readonly name: string;
  readonly description?: string | undefined;
  readonly tokens: number;
}

export interface ServerTools {
  readonly server: string;
  readonly tools?: readonly ToolRecord[] | undefined;
  /** Why the list is missing, or is an earlier one. */
  readonly note?: string | undefined;
  /** Set when the server failed to list, and may do better at any time. */
  readonly askAgain?: boolean | undefined;
}

export interface Palette {
  readonly servers: readonly ServerTools[];
  /** With search disclosure, the size of the tools that clients see in place of all these. */
  readonly searchTokens?: number | undefined;
}
