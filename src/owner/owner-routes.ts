import type { FastifyInstance } from "fastify";
import type { Ruling } from "../features/approvals/approvals.js";
import { GatewayError } from "../protocol/errors.js";
import type { OwnerToken } from "./admin-token.js";
import type { AccessRow, ApprovalList } from "./status-format.js";

declare module "fastify" {
  interface FastifyRequest {
    /** On the admin port, the owner's token that the request came with. */
    owner: OwnerToken | undefined;
  }
}

/** What the status page does for the owner alone. `by` is the id of the owner's token, for the audit log. */
export interface OwnerActions {
  /** It throws if the revocations cannot be read. */
  whyRevoked(token: OwnerToken): string | undefined;
  access(): Promise<AccessRow[]>;
  /** Says whether `access` had such a row. */
  revoke(id: string, by: string): Promise<boolean>;
  approvals(): Promise<ApprovalList>;
  /** JSON text that is safe to show, if the request is open. */
  argumentsOf(id: string): Promise<string | undefined>;
  /** Says whether `approvals` had such a row. */
  decide(ruling: Ruling, by: string): Promise<boolean>;
}

const NOT_OPEN = "That request is not open. It may have been decided, or have lapsed.";

interface WithId {
  readonly Params: { readonly id: string };
}

export function addOwnerRoutes(app: FastifyInstance, actions: OwnerActions): void {
  app.addHook("onRequest", async ({ owner }) => {
    if (owner) return;
    const remedy = "Open the page with the token of `gatehouse token --owner`.";
    throw new GatewayError("policy_denied", "An admin token can only look.", { remedy });
  });

  app.get("/api/approvals", () => actions.approvals());
  app.get<WithId>("/api/approvals/:id", async ({ params }) => {
    const text = await actions.argumentsOf(params.id);
    if (text === undefined) throw gone(NOT_OPEN);
    return { arguments: text };
  });
  app.post<WithId>("/api/approvals/:id", async ({ params, body, owner }, reply) => {
    if (await actions.decide(rulingOf(params.id, body), (owner as OwnerToken).id)) return reply.code(204).send();
    throw gone(NOT_OPEN);
  });

  app.get("/api/access", () => actions.access());
  app.delete<WithId>("/api/access/:id", async ({ params, owner }, reply) => {
    if (await actions.revoke(params.id, (owner as OwnerToken).id)) return reply.code(204).send();
    throw gone("No sign-in or token has that id. It may have expired or been revoked.");
  });
}

function rulingOf(id: string, body: unknown): Ruling {
  const { approve, forMs } = Object(body);
  if (typeof approve === "boolean" && (forMs === undefined || typeof forMs === "number")) return { id, approve, forMs };
  const remedy = 'Send {"approve": true} or {"approve": false}, perhaps with a number of milliseconds as "forMs".';
  throw new GatewayError("params_invalid", "The body is not a decision.", { remedy });
}

function gone(problem: string): GatewayError {
  return new GatewayError("route_unknown", problem, { remedy: "Look at the list again." });
}
