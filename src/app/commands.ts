import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { type IssuedToken, keyIdsOf, recordToken } from "../auth/tokens/access-records.js";
import type { Ruling } from "../features/approvals/approvals.js";
import { invite } from "../features/login/invite.js";
import { acceptPins, listPins } from "../features/pins/actions.js";
import { endpointPath } from "../http/endpoints.js";
import { accessTo } from "../owner/access-list.js";
import { serverRecords } from "../owner/server-records.js";
import { quote, SetupError } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import { withTimeout } from "../protocol/with-timeout.js";
import type { Parts } from "./parts.js";
import type { ReloadOutcome } from "./reloader.js";

const START_WAIT_MS = 5000;

/**
 * What a running gateway does for its owner. Each command takes the parts and perhaps an input, and gives what JSON
 * can carry. The message of what it throws is printed.
 */
const COMMANDS = {
  status: ({ gateway, address, tunnel, health }: Parts) => ({
    version: PRODUCT.version,
    pid: process.pid,
    url: address.url + endpointPath(undefined),
    verdict: health.verdict,
    tunnel: tunnel?.status,
    servers: serverRecords(gateway.routes),
  }),

  /** Waits a while for the servers that it has started, since how they fare is part of the outcome. */
  async reload({ reloader, upstreams, gateway }: Parts): Promise<ReloadOutcome> {
    const { applied, lines } = reloader.reload();
    if (!applied) return { applied, lines };
    await withTimeout(upstreams.settle(gateway), START_WAIT_MS);
    const warnings = gateway.status().flatMap(({ name, state, failure }) => {
      if (state === "failing") return `Warning: the server ${quote(name)} ${failure}.`;
      return state === "starting" ? `The server ${quote(name)} is still starting.` : [];
    });
    return { applied, lines: [...lines, ...warnings] };
  },

  /** What a token must have for this gateway to take it. */
  issuing: ({ gateway: { routes }, address, secrets, admin, tunnel }: Parts) => ({
    publicUrl: address.url,
    awaitsTunnel: tunnel !== undefined && address.publicUrl === undefined,
    adminUrl: admin?.url ?? null,
    embedded: routes.settings.auth && usesEmbeddedIssuer(routes.settings),
    keyIds: keyIdsOf(secrets),
  }),

  invite,

  pins: listPins,

  acceptPins,

  approvals: async ({ approvals }: Parts) => (await approvals()).listWithArguments(),

  decide: async ({ approvals }: Parts, ruling: Ruling) => (await approvals()).decide(ruling, { by: "socket" }),

  recordToken: ({ ledger }: Parts, token: IssuedToken) => recordToken(ledger, token),

  access: accessTo,

  /** Acts on `revoked.jsonl` without waiting for the next poll, and says whether Redis has it now. */
  async applyRevocations({ revocations, ledger }: Parts): Promise<boolean> {
    await revocations.refresh();
    return ledger.shared;
  },
};

export type Commands = typeof COMMANDS;

export async function runCommand(parts: Parts, name: string, input: unknown): Promise<unknown> {
  if (!Object.hasOwn(COMMANDS, name)) {
    throw new SetupError(`the running gateway (${PRODUCT.version}) has no command ${quote(name)}. Restart it.`);
  }
  const command: (parts: Parts, input: never) => unknown = COMMANDS[name as keyof Commands];
  return command(parts, input as never);
}
