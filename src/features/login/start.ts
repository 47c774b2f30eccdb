import type { Parts } from "../../app/parts.js";
import { canonicalAudience } from "../../auth/tokens/verified-token.js";
import type { LedgerError } from "../../storage/ledger/ledger.js";
import type { LoginEndpoint } from "./context.js";
import { Login } from "./login.js";
import { loginRoutes } from "./routes.js";

export { LoginIssuer } from "./login-issuer.js";

/** Adds the login to a gateway that does not listen yet. */
export async function addLogin(parts: Parts, onTerminal: boolean): Promise<void> {
  const { gateway, server, address, secrets, ledger, revocations } = parts;
  // A terminal announces each sign-in, at any log level.
  const log = onTerminal && !parts.log.isLevelEnabled("warn") ? parts.log.child({}, { level: "warn" }) : parts.log;
  // Every replica must know the id before the first token names it. Redis may yet come back, but a home will not mend.
  await ledger.identify().catch((error: LedgerError) => {
    if (!ledger.shared || error.damaged) throw error;
  });
  const login = new Login({
    ...{ address, secrets, ledger, revocations, log },
    settings: () => gateway.routes.settings,
    endpointOf: (resource) => endpointOf(parts, canonicalAudience(resource)),
  });
  server.register((app) => loginRoutes(app, login));
}

/** The public URL alone, or its origin, means `/mcp`. */
function endpointOf({ gateway, server: { endpoints }, address }: Parts, resource: string): LoginEndpoint | undefined {
  if (resource === address.url || resource === new URL(address.url).origin) return endpoints.find(undefined);
  const { palette, servers } = gateway.routes.settings;
  const names = palette ? servers.map(({ name }) => name) : [];
  return [undefined, ...names].map((name) => endpoints.find(name)).find(({ url }) => url === resource);
}
