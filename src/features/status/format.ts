import type { GatewayStatus, Recipe } from "../../owner/status-format.js";

// What the page is sent. The page is built apart from the rest, so this imports nothing that needs Node.

export interface Overview extends GatewayStatus {
  /** "admin" may only look. */
  readonly role: "admin" | "owner";
  /** The reader's own row of `access`. */
  readonly accessId: string | undefined;
  /** The names of the actions that the reader may use. */
  readonly actions: readonly string[];
  readonly replica: string;
  readonly tunnel?: { readonly state: string; readonly engine: string };
  readonly time: number;
  readonly startedAt: number;
  /** Whether any call can need the owner's approval. */
  readonly asks: boolean;
  readonly draining: boolean;
  readonly streams: number;
  readonly windowMs: number;
  readonly timeline: readonly Point[];
  readonly calls: readonly CallRecord[];
  readonly problems: readonly Problem[];
  readonly recipes: readonly Recipe[];
  /** Differs whenever the palette may. */
  readonly paletteVersion: string;
}

/** One step of the plot. A step with no call is left out. */
export interface Point {
  /** When the step ends. */
  readonly time: number;
  readonly spanMs: number;
  readonly calls: number;
  /** The part of `calls` that was refused or went wrong. */
  readonly problems: number;
  readonly medianMs?: number;
  readonly p99Ms?: number;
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
