import type { ServerSettings } from "../config/settings.js";
import type { JsonObject } from "../json/json-object.js";

export type DialectName = NonNullable<ServerSettings["dialect"]>;

/** What a handshake found out. */
export interface Profile {
  readonly dialect: DialectName;
  readonly version: string;
  /** Whether the server names itself as NEXUS, in whichever dialect. */
  readonly nexus: boolean;
  /** The result of `server/discover` or `initialize`, as the server wrote it. */
  readonly greeting: JsonObject;
  /** The same, as a valid result of `server/discover`. */
  readonly discovery: JsonObject;
}
