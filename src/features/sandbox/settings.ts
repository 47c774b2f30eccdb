import { isRecord } from "../../config/located.js";
import { nearest } from "../../config/spelling.js";
import { choice, group, oneOrMore, setting, text, toggle } from "../../config/values.js";

const MODES = ["off", "minimal"] as const;

export const sandboxMode = choice(...MODES);

export const sandboxListsSchema = group({
  read: setting(oneOrMore(text).optional(), "Files and folders that the server can read."),
  write: setting(oneOrMore(text).optional(), "Files and folders that it can read and change."),
  network: setting(toggle.prefault(false), "Give it the machine's whole network, loopback included."),
});

/** Other programs have a key `sandbox` too. A value that is close to one of ours is ours, so that a slip is an error. */
export function isOwnSandbox(value: unknown): boolean {
  if (typeof value === "string") return value.includes("${") || nearest(value, MODES) !== undefined;
  if (!isRecord(value)) return false;
  const keys = Object.keys(sandboxListsSchema.shape);
  const members = Object.entries(value);
  return members.length === 0 || members.some(([key, member]) => nearest(key, keys) && !isRecord(member));
}

/** The paths are absolute. Only VS Code's rules deny any. */
export interface SandboxLists {
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly network: boolean;
  readonly denyRead: readonly string[];
  readonly denyWrite: readonly string[];
}

/** All that it takes to confine one server. */
export interface Sandbox {
  /** Left out, the sandbox is the minimal one. */
  readonly lists?: SandboxLists | undefined;
  /** Nobody asked for it, so a machine that cannot provide it may go without. */
  readonly byDefault: boolean;
  /** The gateway's own files and folders. */
  readonly hidden: readonly string[];
  readonly gatewayHome: string;
  readonly auditFile: string | undefined;
  /** Sets the server apart from those of other gateways on the same home. */
  readonly identity: string;
}
