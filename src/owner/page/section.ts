import type { FunctionComponent } from "preact";
import type { GatewayStatus } from "../status-format.js";

// A feature adds to the owner's page from its own `page/section.tsx`, whose default export is a Section or a Door.
// The build puts them all into the status feature's script, and each `page/*.css` into its style sheet.

export interface Section<Status = GatewayStatus> {
  /** It is shown to whoever may use this action. */
  readonly action: string;
  /** Lower ones come first. */
  readonly rank: number;
  readonly View: FunctionComponent<{ status: Status }>;
}

/** How a reader proves who they are, at one of the addresses that serve the page. */
export interface Door {
  /** Whether the page was loaded from this door's address. */
  readonly here: boolean;
  /** Whether to show the door without first asking for the status. */
  closed(): boolean;
  headers(): Record<string, string>;
  /** Meets a refusal that asks for more proof. It gives the headers with which to repeat the request, if it can. */
  prove?(refusal: { readonly reason: string }): Promise<Record<string, string> | undefined>;
  readonly View: FunctionComponent<{ refusal: string | undefined }>;
  /** It stands in the header while the reader is signed in. */
  readonly Exit?: FunctionComponent;
}
