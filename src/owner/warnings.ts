import { isLoopback } from "../config/addresses.js";
import type { Settings } from "../config/settings.js";
import { quote } from "../protocol/errors.js";
import { type Exposure, exposuresOf } from "./exposure.js";

/** What is allowed, but probably less safe than the operator thinks. */
export function warningsFor(settings: Settings): string[] {
  const { auth, limits } = settings;
  const warnings = [...exposuresOf(settings).map(describe), ...plainHttp(settings), ...selfApproval(settings)];
  if (!auth) warnings.push("--no-auth lets every program on this machine use the servers.");
  if (auth && limits.callsPerPrincipal >= limits.callsPerServer) {
    warnings.push(
      "one caller can take all of a server's calls. Set limits.callsPerPrincipal below limits.callsPerServer.",
    );
  }
  return warnings;
}

function selfApproval({ ask, policy = [], servers }: Settings): string[] {
  const unconfined = servers.filter(({ sandbox, remote }) => !sandbox && !remote).map(({ name }) => quote(name));
  if (unconfined.length === 0 || !(ask || policy.some(({ effect }) => effect === "ask"))) return [];
  return [
    `approvals are on, but a server with no sandbox can reach the control socket, so a caller who can make it run a command could approve their own calls. Use --sandbox minimal for: ${unconfined.join(", ")}.`,
  ];
}

function plainHttp({ tls, host, publicUrl }: Settings): string[] {
  if (!tls && !isLoopback(host)) {
    return [
      `plain HTTP on ${host} shows tokens to the network. Use --tls-cert and --tls-key, or let only a TLS proxy reach this port.`,
    ];
  }
  if (!publicUrl?.startsWith("http:") || isLoopback(new URL(publicUrl).hostname)) return [];
  return [`plain HTTP to ${publicUrl} shows tokens to the network. Give --public-url an https address.`];
}

function describe({ cause, byLink }: Exposure): string {
  return byLink
    ? `${cause}. Name the file by its real path, or move the link.`
    : `${cause}, so its callers may be able to read or change it. Give the server "sandbox": "minimal" or a narrower directory, or move that file.`;
}
