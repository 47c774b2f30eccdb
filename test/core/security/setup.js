import { join } from "node:path";
import { followJsonLines, onCleanUp, startGateway, tempDir } from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";

/** A reply's status, and the gateway's reason if it refused. */
export const verdict = ({ status, error }) => (error?.data?.reason ? `${status} ${error.data.reason}` : `${status}`);

/** The parameters of a reply's WWW-Authenticate header. */
export function challengeOf({ headers }) {
  const pairs = (headers["www-authenticate"] ?? "").matchAll(/(\w+)="([^"]*)"/g);
  return Object.fromEntries([...pairs].map(([, name, value]) => [name, value]));
}

/** Resolves with a notification stream that is open, for a raw client of either era. */
export async function openStream(client, uris = []) {
  if (client.listen) return client.listen({ toolsListChanged: true, resourceSubscriptions: uris });
  const stream = await client.stream();
  for (const uri of uris) await client.request("resources/subscribe", { uri });
  return stream;
}

/** Resolves once the gateway has taken up the new configuration. */
export async function reload(gateway, config) {
  const reloaded = gateway.log.next({ msg: "configuration reloaded" });
  gateway.writeConfig(config);
  await reloaded;
}

export async function loopbackIssuer(options) {
  const issuer = await startIssuer(options);
  onCleanUp(() => issuer.stop());
  return issuer;
}

/** A gateway with `audit`, a feed of its audit log, and `entryOf(reply)`. */
export async function startAudited({ flags = [], auditFile = join(tempDir(), "audit.jsonl"), ...options }) {
  const gateway = await startGateway({ ...options, flags: [...flags, "--audit-file", auditFile] });
  const audit = followJsonLines(auditFile);
  const entryOf = ({ headers }) => audit.waitFor({ requestId: headers["x-request-id"] });
  return Object.assign(gateway, { auditFile, audit, entryOf });
}
