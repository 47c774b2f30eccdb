import { randomUUID } from "node:crypto";
import * as z from "zod";
import { readWebUrl } from "../../../config/addresses.js";
import type { RuleSettings, Settings } from "../../../config/settings.js";
import { type ActionContext, change, query } from "../../../owner/actions.js";
import { messageOf, quote, SetupError } from "../../../protocol/errors.js";
import { fixedHeaders, type RemoteSettings, signsIn } from "../settings.js";
import type { Authorization, Client } from "./client.js";
import type { Authority } from "./discovery.js";
import { clientOf, isFor, type SignIn, type SignInRecords } from "./records.js";

const named = z.object({ name: z.string() });

/** A sign-in for which the owner is at the issuer. */
interface Pending {
  readonly signIn: SignIn;
  readonly authorization: Authorization;
}

export type SignInActions = ReturnType<typeof signInActions>;

export function signInActions(host: ActionContext, records: SignInRecords) {
  /** By the server's name. A later `login` takes the place of an earlier one. */
  const pending = new Map<string, Pending>();
  const remoteOf = (name: string): RemoteSettings | undefined =>
    host.settings().servers.find((server) => server.name === name)?.remote;

  function requireRemote(name: string): RemoteSettings {
    const remote = remoteOf(name);
    if (!remote)
      throw new SetupError(
        `no remote server named ${quote(name)} is served. Add it with \`gatehouse add NAME URL\`, or check its name, and that remoteServers is on.`,
      );
    if (signsIn(remote)) return remote;
    throw new SetupError(
      `the server ${quote(name)} gets its credential from its entry. To sign in instead, remove its Authorization header, its callers' own headers or its tokenExchange.`,
    );
  }

  return {
    "remote-file": query({ run: () => ({ file: host.settings().configFile }) }),

    "remote-users": query({ input: named, run: ({ name }) => usersOf(name, host.settings()) }),

    "remote-server": query({
      input: named,
      run: ({ name }) => ({
        callbackPort: requireRemote(name).oauth?.callbackPort,
        users: usersOf(name, host.settings()),
      }),
    }),

    "remote-authorize": query({
      input: named.extend({ redirectUri: z.string() }),
      async run({ name, redirectUri }): Promise<string> {
        const { url, ...started } = await begin(name, requireRemote(name), redirectUri, records);
        pending.set(name, started);
        return url;
      },
    }),

    "remote-login": change({
      input: named.extend({ query: z.string() }),
      widens: () => true,
      async run({ name, query: answer }) {
        const started = pending.get(name);
        if (!started)
          throw new SetupError("since this sign-in began, another has replaced it or the gateway has restarted.");
        const { signIn, authorization } = started;
        const { redeem } = await import("./client.js");
        const { tokens, granted } = await redeem(signIn.authority, signIn.client, authorization, answer);
        pending.delete(name);
        // A later sign-in that asks for one more scope would not get the issuer's defaults again.
        const scopes = signIn.scopes.length > 0 ? signIn.scopes : granted;
        await records.signIns.update(name, () => ({ ...signIn, scopes, tokens }));
        return { issuer: signIn.authority.metadata.issuer, scopes, renews: tokens.refresh !== undefined };
      },
      audit: ({ issuer, scopes }, { name }) => ({ event: "remote-login", server: name, issuer, scopes }),
    }),

    "remote-logout": change({
      input: named,
      async run({ name }): Promise<{ found: boolean; unrevoked?: string | undefined; unsaved?: string | undefined }> {
        const { signIns, demands } = records;
        const signIn = await signIns.get(name).catch(() => signIns.peek(name));
        const failureOf = (work: Promise<unknown>): Promise<string | undefined> =>
          work.then(() => undefined, messageOf);
        const removals = [signIns, demands].map((kept) => kept.update(name, () => null, { insist: true }));
        const unsaved = await failureOf(Promise.all(removals).then(() => signIn && records.ledger.compact()));
        if (!signIn?.tokens) return { found: signIn !== undefined, unsaved };
        const { revoke } = await import("./client.js");
        const unrevoked = await failureOf(revoke(signIn.authority, clientOf(signIn, remoteOf(name)), signIn.tokens));
        return { found: true, unrevoked, unsaved };
      },
      audit: ({ found, unrevoked }, { name }) =>
        found ? { event: "remote-logout", server: name, revoked: unrevoked === undefined } : [],
    }),
  };
}

async function begin(
  name: string,
  remote: RemoteSettings,
  redirectUri: string,
  records: SignInRecords,
): Promise<Pending & { url: string }> {
  const [{ discover }, { authorize, register }] = await Promise.all([import("./discovery.js"), import("./client.js")]);
  const { url, oauth } = remote;
  const [stored, demanded] = [await records.signIns.get(name), await records.demands.get(name)];
  const earlier = stored && isFor(remote, stored) ? stored : undefined;
  const demands = demanded?.url === url ? demanded : undefined;
  const { authority, scopes: offered } = await discover({
    url,
    headers: fixedHeaders(remote) ?? {},
    issuer: oauth?.issuer,
    resourceMetadata: demands?.resourceMetadata,
  });
  const kept = earlier?.authority.metadata.issuer === authority.metadata.issuer ? earlier.scopes : [];
  const usual = oauth?.scopes ?? [...kept, ...offered, ...(demands?.offered ?? [])];
  const wanted = new Set([...usual, ...(demands?.scopes ?? [])]);
  // Alone, it would take the place of the issuer's default scopes.
  if (wanted.size > 0 && authority.metadata.scopes_supported?.includes("offline_access")) wanted.add("offline_access");
  const scopes = [...wanted];
  const preset = presetClient(name, remote, authority, earlier);
  // An issuer that has forgotten a client says so only in the browser, so each sign-in registers a new one.
  const client = preset ?? (await register(authority, redirectUri, scopes));
  const signIn = { id: randomUUID(), url, authority, client, preset: preset !== undefined, scopes };
  return { signIn, ...(await authorize(authority, client, redirectUri, scopes)) };
}

/** The entry's own client. Unless its id is a metadata document's URL, it belongs to one issuer. */
function presetClient(
  name: string,
  { oauth }: RemoteSettings,
  { metadata: { issuer } }: Authority,
  earlier: SignIn | undefined,
): Client | undefined {
  if (!oauth?.clientId) return undefined;
  const portable = readWebUrl(oauth.clientId) !== undefined && oauth.clientSecret === undefined;
  const known = earlier?.preset && earlier.client.id === oauth.clientId ? earlier.authority.metadata.issuer : issuer;
  if (portable || known === issuer) return { id: oauth.clientId, secret: oauth.clientSecret };
  throw new SetupError(
    `the server's issuer is now ${quote(issuer)}, and its oauth.clientId was used with ${quote(known)}. If the client is the new issuer's, run \`gatehouse logout ${name}\` first.`,
  );
}

/** Who would use the owner's account, in a few words each. */
function usersOf(server: string, { auth, policy, issuers }: Settings): string[] {
  if (!auth) return ["anybody who can reach the gateway, since it asks for no token"];
  const everybody =
    issuers.length > 0
      ? `everybody with a token from ${issuers.map(({ url }) => url).join(" or ")}`
      : "everybody to whom you give a token or a sign-in";
  if (!policy) return [everybody];
  const allowing = policy.filter(({ effect, servers }) => effect === "allow" && (servers?.includes(server) ?? true));
  return allowing.length > 0
    ? [...new Set(allowing.map((rule) => callersOf(rule) ?? everybody))]
    : ["nobody yet, since no rule of the policy allows this server"];
}

function callersOf({ subjects, scopes, claims, issuer }: RuleSettings): string | undefined {
  const conditions = [
    issuer && `a token from ${issuer}`,
    scopes && `the scope ${scopes.join(" and ")}`,
    ...Object.entries(claims ?? {}).map(([claim, values]) => `${claim} ${values.join(" or ")}`),
  ].filter(Boolean);
  const who = subjects?.join(", ");
  return conditions.length > 0 ? `${who ?? "callers"} with ${conditions.join(" and ")}` : who;
}
