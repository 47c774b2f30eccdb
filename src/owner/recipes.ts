import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { DEFAULT_PORT, isLoopback } from "../config/addresses.js";
import type { Settings } from "../config/settings.js";
import { endpointPath } from "../http/endpoints.js";
import { shellWord } from "../platform/shell.js";
import { CLIENTS, connectionName, foreignToken } from "./client-configs.js";
import type { Recipe } from "./status-format.js";

type Step = Recipe["steps"][number];

/** The arguments that print a client's configuration for this gateway from another terminal. */
export function tokenArguments({ publicUrl, host, tls }: Settings, baseUrl: string, client: string): string {
  const { port } = new URL(baseUrl);
  const usual = publicUrl === undefined && host === "127.0.0.1" && !tls && port !== "";
  const where = usual ? (Number(port) === DEFAULT_PORT ? [] : ["--port", port]) : ["--public-url", shellWord(baseUrl)];
  return ["token", "--for", client, ...where].join(" ");
}

/**
 * How to connect each client, with the `scopes` that the policy asks for.
 * None holds a token: an admin token must not lead to one that can call tools.
 */
export function recipesFor(
  settings: Settings,
  baseUrl: string,
  scopes: readonly string[],
  hasLogin: boolean,
): Recipe[] {
  const connection = { name: connectionName(undefined), url: baseUrl + endpointPath(undefined) };
  const embedded = settings.auth && usesEmbeddedIssuer(settings);
  const scoped = settings.auth && scopes.length > 0;
  const command = (what: string, words: string): Step => ({
    say: `Where the gateway runs, this prints ${what}.${scoped ? " Leave out the scopes that the client should not have." : ""}`,
    code: `gatehouse ${words}${scoped ? ` --scope ${shellWord(scopes.join(" "))}` : ""}`,
  });
  const fromIssuer = { say: "The policy asks for these scopes in the issuer's token.", code: scopes.join(" ") };
  const recipes = Object.entries(CLIENTS).map(([name, client]): Recipe => {
    const token = embedded ? "YOUR_TOKEN" : foreignToken(client, settings.auth);
    const use = { say: client.use, code: client.configure({ ...connection, token }) };
    const print = command("what follows with a token in it", tokenArguments(settings, baseUrl, name));
    return { client: client.title, steps: embedded ? [print, use] : scoped ? [use, fromIssuer] : [use] };
  });
  if (!hasLogin) return recipes;
  const add = {
    say: "Add a server or connector with this URL. The client opens a page that asks for a code.",
    code: connection.url,
  };
  const client = isLoopback(new URL(baseUrl).hostname) ? "A client that signs in" : "ChatGPT or claude.ai";
  return [{ client, steps: [add, command("the code", "invite")] }, ...recipes];
}
