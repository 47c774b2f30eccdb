import { isIP } from "node:net";
import { isLoopback } from "../../config/addresses.js";
import type { Host } from "../../host/host.js";

export const OWNER_PATH = "/owner";

const WILDCARDS = ["0.0.0.0", "::"];

/** The address of the owner's page, with its final slash, or why no passkey can be used there. */
export function siteOf({ address, settings }: Pick<Host, "address" | "settings">): URL | string {
  const site = new URL(`${address.url}${OWNER_PATH}/`);
  if (address.publicUrl === undefined) {
    const { host } = settings();
    if (address.learned) return "the tunnel has no URL yet. Try again in a moment.";
    if (isLoopback(host) || WILDCARDS.includes(host)) site.hostname = "localhost";
  }
  const { hostname, protocol } = site;
  const remedy = "Give --public-url an https URL with a host name, or use --tunnel.";
  if (isIP(hostname) || hostname.startsWith("["))
    return `a passkey belongs to a host name, and ${hostname} is an IP address. ${remedy}`;
  if (protocol !== "https:" && !/(^|\.)localhost$/.test(hostname))
    return `browsers make no passkey over plain HTTP, except on localhost. ${remedy}`;
  return site;
}
