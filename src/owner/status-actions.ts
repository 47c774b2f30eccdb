import { keyIdsOf } from "../auth/grant-records.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import type { Gateway } from "../gateway/gateway.js";
import { endpointPath } from "../http/endpoints.js";
import { PRODUCT } from "../protocol/product.js";
import { type Action, type ActionContext, type Actor, query } from "./actions.js";
import { type Health, verdictOf } from "./health.js";
import { serverRecords } from "./server-records.js";
import type { GatewayStatus } from "./status-format.js";
import { namesOf } from "./tokens.js";

/** What a token must have for this gateway to take it. */
export interface Issuing {
  readonly publicUrl: string;
  readonly awaitsTunnel: boolean;
  readonly adminUrl: string | null;
  readonly embedded: boolean;
  readonly keyIds: readonly string[];
  readonly servers: readonly string[];
}

export type StatusActions = { status: Action<void, GatewayStatus>; issuing: Action<void, Issuing> };

interface StatusSources extends ActionContext {
  readonly gateway: Gateway;
  readonly health: Health;
}

/** What a running gateway tells of itself. */
export function statusActions(
  { settings, address, secrets, gateway, health }: StatusSources,
  extensions: readonly { status?(role: Actor["role"]): object; summary?(): string }[],
  admin: { readonly url: string } | undefined,
): StatusActions {
  return {
    status: query({
      role: "view",
      async run(_input, { role }) {
        await gateway.retryServers();
        const { concerns } = health;
        const status: GatewayStatus = {
          version: PRODUCT.version,
          pid: process.pid,
          url: address.url + endpointPath(undefined),
          verdict: verdictOf(concerns),
          concerns,
          ...Object.assign({}, ...extensions.map(({ status }) => status?.(role))),
          summaries: extensions.flatMap(({ summary }) => summary?.() ?? []),
          servers: serverRecords(gateway.routes),
        };
        return role === "owner" ? status : JSON.parse(JSON.stringify(status, forViewer));
      },
    }),
    issuing: query({
      run: () => ({
        publicUrl: address.url,
        awaitsTunnel: address.learned && address.publicUrl === undefined,
        adminUrl: admin?.url ?? null,
        embedded: settings().auth && usesEmbeddedIssuer(settings()),
        keyIds: keyIdsOf(secrets),
        servers: namesOf(settings()),
      }),
    }),
  };
}

/** Leaves out what programs wrote and what files say, wherever in the status it stands. */
function forViewer(key: string, value: unknown): unknown {
  if (key === "stderr" || key === "summaries") return [];
  return key === "detail" || key === "cause" ? undefined : value;
}
