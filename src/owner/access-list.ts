import { type GrantRecord, grantOf, hashOf, keyIdsOf } from "../auth/grant-records.js";
import { EMBEDDED_ISSUER } from "../auth/issuers/embedded-issuer.js";
import type { Authenticator, Sighting } from "../auth/tokens/authenticator.js";
import { canonicalAudience } from "../auth/tokens/verified-token.js";
import type { ActionContext } from "./actions.js";
import type { AccessRow } from "./status-format.js";

/** How long an outside issuer's subject is listed after its last call. */
const LATELY_MS = 24 * 3_600_000;
const LAST_DATE = Date.UTC(9999, 0);

/** What only a running gateway has. */
export interface Running {
  readonly authenticator: Authenticator | undefined;
}

/**
 * Every recorded grant that is still good, and the subjects of outside issuers seen lately, as far as this process has
 * read the ledger. With no gateway running, that is for any URL and any secret.
 */
export function listAccess(context: ActionContext, running?: Running): AccessRow[] {
  const { grants } = context;
  const seen = running?.authenticator?.seen.toSorted((a, b) => a.at - b.at) ?? [];
  const lastCalls = new Map(seen.map(({ token, at }) => [token.caller.grant.id, at]));
  const works = running ? worksAt(context, running) : () => true;
  const forgeable = running !== undefined && context.secrets.anyInHome;
  const rows = outsideRows(seen.filter(({ token }) => !grants.hasEnded(token.caller.grant)));
  for (const [id, { value, expires = LAST_DATE }] of grants.peekAll()) {
    if (!works(value) || grants.hasEnded(grantOf(id, value))) continue;
    const { kind, subject, client, scopes, readOnly = false, only = null, host = null, created } = value;
    const times = isoTimes(created, Math.max(value.lastSeen ?? created, lastCalls.get(id) ?? 0), expires);
    const server = /\/servers\/([^/]+)\/mcp$/.exec(value.resource ?? "")?.[1];
    const terms = { scopes, readOnly, only: server ? [decodeURIComponent(server)] : only };
    rows.push({ id, kind, subject, client, host, ...terms, ...times, unbound: forgeable && !!value.unbound?.length });
  }
  return rows.sort((a, b) => a.created.localeCompare(b.created));
}

/** A token for the name that a tunnel had before is refused, and so is one for another gateway of this home. */
function worksAt({ settings, address, secrets }: ActionContext, running: Running): (record: GrantRecord) => boolean {
  const { audiences, servers } = settings();
  const others = new Set([audiences, ...servers.map((server) => server.audiences)].flat().map(canonicalAudience));
  const serves = (resource: string): boolean =>
    resource.startsWith(`${canonicalAudience(address.url)}/`) || others.has(resource);
  const keyIds = keyIdsOf(secrets);
  return ({ keyId, resource }) =>
    (keyId === undefined || keyIds.includes(keyId)) &&
    (resource === null || (running.authenticator !== undefined && serves(canonicalAudience(resource))));
}

function outsideRows(seen: readonly Sighting[]): AccessRow[] {
  const since = Date.now() - LATELY_MS;
  const lately = seen.filter(({ token, at }) => token.caller.issuer !== EMBEDDED_ISSUER && at > since);
  const latest = new Map(lately.map((each) => [each.token.caller.principal, each]));
  return [...latest.values()].map(({ token: { caller, expiresAt }, at }) => ({
    id: `subject-${Buffer.from(hashOf(caller.principal), "base64url").toString("hex", 0, 8)}`,
    kind: "subject",
    subject: caller.subject,
    client: caller.grant.client,
    host: null,
    scopes: caller.scopes,
    readOnly: false,
    only: null,
    ...isoTimes(caller.grant.issuedAt ?? at, at, expiresAt),
    unbound: false,
  }));
}

function isoTimes(
  created: number,
  lastSeen: number,
  expires: number,
): Pick<AccessRow, "created" | "lastSeen" | "expires"> {
  // An issuer may name a time that no Date can hold.
  const iso = (time: number): string => new Date(Math.min(Math.max(time, 0), LAST_DATE)).toISOString();
  return { created: iso(created), lastSeen: iso(lastSeen), expires: iso(expires) };
}
