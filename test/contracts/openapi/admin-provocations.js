// Ways to get each status of the status page's data routes.
import { randomUUID } from "node:crypto";
import { mintOwnerToken } from "../../../src/owner/admin-token.ts";
import { Secrets } from "../../../src/secrets/secret.ts";
import { adminGet, adminTokenOf, ownerToken } from "../../support/admin.js";
import { sendHttp } from "../../support/index.js";

/** The gateway must ask for approval of `one__counter`, and not wait for it. */
export function adminProvocations({ method, path, security }, gateway, common) {
  const owner = mintOwnerToken(new Secrets(gateway.secret), "olive", 60_000).token;
  const ownersOnly = !security.some((scheme) => "adminToken" in scheme);
  const send = (token, id = "absent", decision = { approve: false }) =>
    sendHttp(gateway.adminOrigin + path.replace("{id}", id), {
      method,
      headers: {
        Authorization: token && `Bearer ${token}`,
        ...(method === "POST" && { "Content-Type": "application/json" }),
      },
      body: method === "POST" ? JSON.stringify(decision) : undefined,
    });

  /** Adds a row to the route's list, and gives its id. */
  async function newRow() {
    if (path.startsWith("/api/access")) return (await ownerToken(gateway)).split("_")[1];
    await (await gateway.client("modern", { subject: randomUUID() })).call("one__counter");
    return (await adminGet(gateway, "/api/approvals", owner)).json.open.at(-1).id;
  }
  const succeed = async () => (ownersOnly ? send(owner, await newRow()) : [send(owner), send(adminTokenOf(gateway))]);
  const noRows = /pins|invitations/.test(path) && {
    200: () => send(owner, "", {}),
    204: () => send(owner, "", { server: "one" }),
    400: () => [send(owner, "", { server: 1 }), send(owner, "", { server: "absent" })],
  };

  return {
    200: succeed,
    204: succeed,
    400: async () => [send(owner, "absent", {}), send(owner, await newRow(), { approve: true, forMs: 1 })],
    401: async () => [send(), send(await gateway.token())],
    403: () => [...common[403](), ...(ownersOnly ? [send(adminTokenOf(gateway))] : [])],
    404: () => send(owner),
    ...noRows,
  };
}
