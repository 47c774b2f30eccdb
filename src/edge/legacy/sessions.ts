import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { unpack } from "../../cluster/hop-format.js";
import { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import { withoutTasksExtension } from "../../protocol/capabilities.js";
import { GatewayError } from "../../protocol/errors.js";
import { singleHeader } from "../../protocol/header-agreement.js";
import { LEGACY_VERSIONS, NEWEST_LEGACY_VERSION } from "../../protocol/versions.js";
import { Sealer } from "../../secrets/seal.js";
import type { EdgeHost } from "../edge-host.js";
import type { RequestContext } from "../responder.js";

export const SESSION_HEADER = "mcp-session-id";
const SESSION_MS = 30 * 24 * 60 * 60 * 1000;
/** The id travels in a header, which proxies keep short. */
const CARRIED_BYTES = 600;
const QUESTION_MODES: Readonly<Record<string, readonly string[]>> = {
  elicitation: ["form", "url"],
  sampling: ["tools", "context"],
  roots: [],
};

/** What a legacy client said in `initialize`. */
export interface Session {
  readonly id: string;
  readonly version: string;
  readonly capabilities: JsonObject;
  readonly clientInfo: Json | undefined;
}

const BEFORE_INITIALIZE = { version: "2024-11-05", capabilities: JsonObject.EMPTY, clientInfo: undefined };

type Sealed = Omit<Session, "capabilities"> & { readonly capabilities: Json };

/** There is no table of sessions: the id is a seal that holds all there is to know. */
export class Sessions {
  readonly #sealer: Sealer;
  /** Spares a busy client's every request the decryption. */
  readonly #opened = new LRUCache<string, { session: Session; principal: string; endpoint: string | undefined }>({
    max: 2000,
    ttl: 60_000,
  });

  constructor(readonly host: EdgeHost) {
    this.#sealer = new Sealer(host.secrets, "session");
  }

  begin({ caller, endpoint, connection }: RequestContext, params: JsonObject): { session: Session; header: string } {
    const wanted = params.string("protocolVersion") ?? "";
    const info = params.object("clientInfo");
    const named = info?.string("name") !== undefined && info.string("version") !== undefined;
    const clientInfo = named ? info.filter(({ key }) => key === "name" || key === "version").toJson() : undefined;
    const session: Session = {
      id: connection ?? randomUUID(),
      version: LEGACY_VERSIONS.includes(wanted) ? wanted : NEWEST_LEGACY_VERSION,
      capabilities: carriedCapabilities(params.object("capabilities") ?? JsonObject.EMPTY),
      clientInfo: clientInfo && clientInfo.length <= CARRIED_BYTES / 2 ? clientInfo : undefined,
    };
    const sealed: Sealed = { ...session, capabilities: session.capabilities.toJson() };
    return { session, header: this.#sealer.seal(sealed, this.host.gateway.binding(caller, endpoint), SESSION_MS) };
  }

  /** Gives undefined for a request that names no session. */
  open({ caller, endpoint, mirrors, connection }: RequestContext): Session | undefined {
    const header = singleHeader(mirrors.headers, SESSION_HEADER);
    if (header === undefined) return connection === undefined ? undefined : { ...BEFORE_INITIALIZE, id: connection };
    const known = this.#opened.get(header);
    if (known?.principal === caller.principal && known.endpoint === endpoint) return known.session;
    const sealed = this.#sealer.open<Sealed>(header, this.host.gateway.binding(caller, endpoint));
    if (!sealed)
      throw new GatewayError("session_unknown", "The session has expired, or is not yours on this endpoint.");
    const session = { ...sealed, capabilities: unpack(sealed.capabilities) };
    this.#opened.set(header, { session, principal: caller.principal, endpoint });
    return session;
  }
}

/** A legacy client cannot use tasks here. Of a very long declaration, only what questions need is kept. */
function carriedCapabilities(declared: JsonObject): JsonObject {
  const carried = withoutTasksExtension(declared).without("tasks");
  if (carried.toJson().length <= CARRIED_BYTES) return carried;
  const essentials = Object.entries(QUESTION_MODES).flatMap(([name, modes]) => {
    const capability = declared.object(name);
    return capability
      ? [[name, Object.fromEntries(modes.filter((mode) => capability.has(mode)).map((mode) => [mode, {}]))]]
      : [];
  });
  return JsonObject.of(Object.fromEntries(essentials));
}
