import type { Replica } from "../app/replica.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import type { Backend } from "../gateway/backend.js";
import type { Host } from "../host/host.js";
import { endpointPath } from "../http/endpoints.js";
import { hideServerOutput } from "../log/logger.js";
import { standardError } from "../log/standard-error.js";
import { statusLink } from "../owner/admin-token.js";
import { curlCommand } from "../owner/client-configs.js";
import { withProgress } from "../owner/progress.js";
import { tokenArguments } from "../owner/recipes.js";
import { serverRecord } from "../owner/server-records.js";
import { ownCommand } from "../owner/terminal.js";
import { giveOwnerToken, giveToken, localUser, TOKEN_HOURS } from "../owner/tokens.js";
import { printable } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import { withTimeout } from "../protocol/with-timeout.js";

const WAIT_FOR_SERVERS_MS = 10_000;
const HOLDER = "the banner";

/** Tells the person at the terminal what is being served, and how to reach it. It holds tokens, so it is never logged. */
export async function showBanner({ host, admin, warm }: Replica): Promise<void> {
  const { gateway, http, address, collect, log } = host;
  await withProgress("Starting the servers", withTimeout(warm, WAIT_FOR_SERVERS_MS));
  const url = address.url + endpointPath(undefined);
  const { settings, backends } = gateway.routes;
  const servers = [...backends.values()].map((backend) => describe(backend, settings.mergesServers));
  const quiet = log.level === "info" && hasLogin(host);
  const paragraphs = [
    [
      `Gatehouse ${PRODUCT.version} is serving ${url}`,
      ...servers,
      ...collect("summary").map((summary) => printable(`  ${summary()}`)),
    ].join("\n"),
    ...(address.learned && hasLogin(host) ? [] : await howToConnect(host, url)),
    admin
      ? `Status page: ${statusLink(admin.url, await giveOwnerToken(host, HOLDER))}`
      : "For a status page and metrics, use --admin-port, or set GATEHOUSE_ADMIN_PORT=9090.",
    ...(quiet ? ["Servers' stderr is not shown from here on. To see it, use --log-level debug."] : []),
    ...(await Promise.all(collect("banner").map((paragraph) => paragraph()))),
  ];
  if (http.tracker.draining) return;
  if (quiet) hideServerOutput();
  log.flush();
  standardError().write(`\n${paragraphs.join("\n\n")}\n\n`);
}

function hasLogin({ actions }: Host): boolean {
  return actions.all.has("invite");
}

async function howToConnect(host: Host, url: string): Promise<string[]> {
  const { gateway, address } = host;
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
  const token = await giveToken(host, HOLDER, { subject });
  return [
    printable(`Try it, with a token for ${subject} that lasts ${TOKEN_HOURS} hours${scopes}:`),
    curlCommand(url, token),
    `${hasLogin(host) ? "For a client that cannot sign in" : "To connect claude-code, cursor or vscode"}:\n${ownCommand()} ${tokenArguments(settings, address.url, "claude-code")}`,
  ];
}

function describe(backend: Backend, mergesServers: boolean): string {
  const { name, product, state, faults, failure, dialect, version } = serverRecord(backend);
  const states = {
    ready: [product, `${dialect} dialect (${version})`].filter(Boolean).join(", "),
    starting: "still starting",
    dormant: "starts when it is first needed",
    degraded: faults[0]?.problem,
    failing: `failed to start: it ${failure}`,
  };
  return printable(`  ${mergesServers ? name : "server"}: ${states[state]}`);
}
