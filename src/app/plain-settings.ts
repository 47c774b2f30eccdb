import { DEFAULT_PORT, readBaseUrl } from "../config/addresses.js";
import type { Sources } from "../config/load-settings.js";
import { homeOf } from "../config/located.js";
import type { TokenSettings } from "../owner/tokens.js";

const OTHER_VARIABLE = /^GATEHOUSE_(?!(HOME|SECRET|PREVIOUS_SECRET|PORT|PUBLIC_URL)$)/i;

/**
 * What `loadSettings` gives when at most the port, the URL, the home and the secrets are set, in a small part of its
 * time. Gives undefined for anything else, and for a port or URL with a mistake, which `loadSettings` then explains.
 */
export function plainSettings({ flags, env }: Sources): TokenSettings | undefined {
  const {
    port = env.GATEHOUSE_PORT || DEFAULT_PORT,
    publicUrl: url = env.GATEHOUSE_PUBLIC_URL || undefined,
    ...others
  } = flags;
  const publicUrl = url === undefined ? undefined : readBaseUrl(String(url));
  const secrets = { secret: env.GATEHOUSE_SECRET, previousSecret: env.GATEHOUSE_PREVIOUS_SECRET || undefined };
  const plain =
    Object.keys(others).length === 0 &&
    !Object.keys(env).some((name) => OTHER_VARIABLE.test(name)) &&
    /^\d+$/.test(String(port)) &&
    Number(port) <= 65_535 &&
    (url === undefined || publicUrl !== undefined);
  if (!plain) return undefined;
  const listener = { host: "127.0.0.1", port: Number(port), publicUrl, tls: undefined };
  const unset = { redisUrl: undefined, issuers: [], palette: false, servers: [] };
  return { ...secrets, ...listener, ...unset, home: homeOf(env), auth: true };
}
