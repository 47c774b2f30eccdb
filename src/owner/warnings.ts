import { isLoopback } from "../config/addresses.js";
import type { Settings } from "../config/settings.js";

/** What is allowed, but probably less safe than the operator thinks. */
export function warningsFor(settings: Settings): string[] {
  const { auth, limits } = settings;
  const warnings = plainHttp(settings);
  if (!auth) warnings.push("--no-auth lets every program on this machine use the servers.");
  if (auth && limits.callsPerPrincipal >= limits.callsPerServer) {
    warnings.push(
      "one caller can take all of a server's calls. Set limits.callsPerPrincipal below limits.callsPerServer.",
    );
  }
  return warnings;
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
