// What the owner is shown of approvals. The page reads this too, so it imports nothing.

/** A request, or what the owner has decided on it. The subject, the client and the name are the caller's own words. */
export interface ApprovalRow {
  readonly id: string;
  readonly subject: string;
  readonly issuer: string;
  readonly clientId: string | null;
  /** What the client calls itself, or what its token was made for. */
  readonly client: string | null;
  readonly server: string;
  readonly name: string;
  /** What an approval lets run: the one call, any call of the tool, or any call of the server's tools. */
  readonly covers: "call" | "tool" | "server";
  /** Of an open request: whether a call is waiting for the decision now, and if not, why not. */
  readonly agent?: "waiting" | "stopped" | "cancelled" | undefined;
  readonly created: string;
  readonly expires: string;
}

/** The oldest come first. */
export interface ApprovalList {
  readonly open: readonly ApprovalRow[];
  /** Approvals that no call has used yet. */
  readonly unspent: readonly ApprovalRow[];
  /** Approvals that hold for a time. */
  readonly standing: readonly ApprovalRow[];
}

export interface Ruling {
  readonly id: string;
  readonly approve: boolean;
  /** Makes the approval cover any arguments, for this long. */
  readonly forMs?: number | undefined;
  /** With `forMs`, makes it cover all the tools of the server. */
  readonly server?: boolean | undefined;
}
