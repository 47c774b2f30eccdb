import { fileURLToPath } from "node:url";
import type { Replica } from "../app/replica.js";
import { giveOwnerToken, giveToken } from "../app/running-tokens.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { isLoopback } from "../config/addresses.js";
import { INVITATION_MINUTES, invite } from "../features/login/invite.js";
import type { TunnelStatus } from "../features/tunnel/tunnel.js";
import type { Backend } from "../gateway/backend.js";
import { endpointPath } from "../http/endpoints.js";
import { standardError } from "../log/standard-error.js";
import { statusLink } from "../owner/admin-token.js";
import { curlCommand, shellWord } from "../owner/client-configs.js";
import { tokenArguments } from "../owner/recipes.js";
import { serverRecord } from "../owner/server-records.js";
import { localUser, TOKEN_HOURS } from "../owner/tokens.js";
import { messageOf, printable } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import { withTimeout } from "../protocol/with-timeout.js";

const WAIT_FOR_SERVERS_MS = 10_000;
const HOLDER = "the banner";

/** Tells the person at the terminal what is being served, and how to reach it. It holds tokens, so it is never logged. */
export async function showBanner(replica: Replica): Promise<void> {
  const { gateway, server, address, admin, tunnel, sandboxDefault, warm, log } = replica;
  await withTimeout(warm, WAIT_FOR_SERVERS_MS);
  const url = address.url + endpointPath(undefined);
  const { settings, backends } = gateway.routes;
  const servers = [...backends.values()].map((backend) => describe(backend, settings.palette));
  const warning = sandboxDefault.warningFor(settings);
  const paragraphs = [
    ...(warning ? [printable(`Warning: ${warning}.`)] : []),
    [
      `Gatehouse ${PRODUCT.version} is serving ${url}`,
      ...servers,
      ...(tunnel ? [describeTunnel(tunnel.status)] : []),
    ].join("\n"),
    ...(tunnel && settings.login ? [] : await howToConnect(replica, url)),
    admin
      ? `Status page: ${statusLink(admin.url, await giveOwnerToken(replica, HOLDER))}`
      : "For a status page and metrics, use --admin-port, or set GATEHOUSE_ADMIN_PORT=9090.",
    ...(settings.login ? [await howToSignIn(replica)] : []),
  ];
  if (server.tracker.draining) return;
  log.flush();
  standardError().write(`\n${paragraphs.join("\n\n")}\n\n`);
}

async function howToConnect(replica: Replica, url: string): Promise<string[]> {
  const { gateway, address } = replica;
  const { policy } = gateway.routes;
  const settings = { ...gateway.routes.settings, port: address.port, publicUrl: address.publicUrl };
  if (!settings.auth) return ["No token is needed. Try it:", curlCommand(url, undefined)];
  if (!usesEmbeddedIssuer(settings)) {
    const issuers = settings.issuers.map((issuer) => issuer.url).join(" or ");
    return [
      `Give your client that URL; it gets its token from ${issuers}. With one in $TOKEN, try it:`,
      curlCommand(url, "$TOKEN"),
    ];
  }
  const subject = localUser();
  const scopes = policy.restricts ? " and has no scopes" : "";
  const token = await giveToken(replica, HOLDER, { subject });
  return [
    printable(`Try it, with a token for ${subject} that lasts ${TOKEN_HOURS} hours${scopes}:`),
    curlCommand(url, token),
    `${settings.login ? "For a client that cannot sign in" : "To connect claude-code, cursor or vscode"}:\n${ownCommand()} ${tokenArguments(settings, address.url, "claude-code")}`,
  ];
}

async function howToSignIn(replica: Replica): Promise<string> {
  const { gateway, address, control } = replica;
  const where = control.problem === undefined ? `--port ${address.port}` : `--public-url ${shellWord(address.url)}`;
  const command = `${ownCommand()} invite ${where}`;
  try {
    const { url, code } = await invite(replica, {});
    const scopes = gateway.routes.policy.restricts ? ", and gives no scopes" : "";
    const clients = isLoopback(new URL(url).hostname)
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

/** What npm or npx has started is not on the PATH of another terminal. */
function ownCommand(): string {
  const main = fileURLToPath(new URL("main.js", import.meta.url));
  return process.env.npm_command ? `node ${shellWord(main)}` : "gatehouse";
}

function describeTunnel({ engine, state, problem }: TunnelStatus): string {
  return printable(`  tunnel: ${state}, through ${engine}${problem ? `. ${problem}` : ""}`);
}

function describe(backend: Backend, palette: boolean): string {
  const { name, product, state, failure, dialect, version } = serverRecord(backend);
  const states = {
    ready: [product, `${dialect} dialect (${version})`].filter(Boolean).join(", "),
    starting: "still starting",
    dormant: "starts when it is first needed",
    failing: `failed to start: it ${failure}`,
  };
  return printable(`  ${palette ? name : "server"}: ${states[state]}`);
}
