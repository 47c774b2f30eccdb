import { canonicalAudience } from "../../auth/tokens/verified-token.js";
import { isLoopback } from "../../config/addresses.js";
import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { ownCommand } from "../../owner/terminal.js";
import { namesOf } from "../../owner/tokens.js";
import { permits } from "../../platform/paths.js";
import { messageOf, printable, SetupError } from "../../protocol/errors.js";
import { INVITATION_MINUTES, type LoginActions, loginActions } from "./actions.js";
import type { LoginEndpoint } from "./context.js";
import { Login } from "./login.js";
import { LoginIssuer } from "./login-issuer.js";
import { loginRoutes } from "./routes.js";

export async function start(host: Host): Promise<Extension> {
  const { settings, address, secrets, ledger, grants, events } = host;
  // A terminal announces each sign-in, at any log level.
  const log = host.onTerminal && !host.log.isLevelEnabled("info") ? host.log.child({}, { level: "info" }) : host.log;
  // Redis may yet come back, but a home will not mend.
  if (ledger.problem?.damaged) throw ledger.problem;
  if (!ledger.shared && !permits(settings().home, "W_OK"))
    throw new SetupError(
      `the login cannot keep its ledger in ${settings().home}. Point GATEHOUSE_HOME at a writable folder.`,
    );
  const login = new Login({
    ...{ settings, address, secrets, ledger, grants, events, log },
    endpointOf(resources) {
      const [first, ...others] = resources.map((resource) => endpointOf(host, resource));
      return others.every((other) => other === first) ? first : undefined;
    },
  });
  return {
    verifier: new LoginIssuer(secrets, grants, address),
    routes: (app) => loginRoutes(app, login),
    actions: loginActions(host, true),
    banner: () => howToSignIn(host),
  };
}

/** The public URL alone, or its origin, means `/mcp`. A client may name its own URL whole, with a query. */
function endpointOf({ settings, http: { endpoints }, address }: Host, named: string): LoginEndpoint | undefined {
  const spelt = canonicalAudience(named.replace(/\?[^#]*/, ""));
  const alias = address.aliases.find((base) => `${spelt}/`.startsWith(`${base}/`));
  const resource = alias ? address.url + spelt.slice(alias.length) : spelt;
  if (resource === address.url || resource === new URL(address.url).origin) return endpoints.find(undefined);
  return [undefined, ...namesOf(settings())].map((name) => endpoints.find(name)).find(({ url }) => url === resource);
}

async function howToSignIn({ gateway, address, actions }: Host): Promise<string> {
  const command = `${ownCommand()} invite --port ${address.port}`;
  try {
    const { url, code } = await actions.as<LoginActions>("gateway").ask("invite", {});
    const scopes = gateway.routes.policy.restricts ? ", and gives no scopes" : "";
    const clients =
      !address.learned && isLoopback(new URL(url).hostname)
        ? "Claude Code or another client on this machine"
        : "ChatGPT, claude.ai, Claude Code or another client";
    return [
      `To sign in from ${clients}, give it the URL, and type the code into the page that opens.`,
      `  URL:  ${url}\n  Code: ${code}`,
      `The code works once, within ${INVITATION_MINUTES} minutes${scopes}. For another: ${command}`,
    ].join("\n\n");
  } catch (error) {
    return printable(`There is no code to sign in with yet: ${messageOf(error)} Make one with: ${command}`);
  }
}
