import { isIP } from "node:net";
import { HOST_NAME, toUrl } from "../../config/addresses.js";
import type { FeatureSettings } from "../../config/feature-settings.js";
import { setting, textAs } from "../../config/values.js";

export interface SshRelay {
  readonly user: string;
  readonly host: string;
  /** Empty, like `user`, when the user's ssh configuration decides. */
  readonly port: string;
  /** The Unix socket on the relay. */
  readonly socket: string;
}

/** Each part becomes an argument of ssh, so none may look like an option, or hold what ssh would expand. */
export function readSshRelay(text: string): SshRelay | undefined {
  const url = /^ssh:\/\/[^?#]*$/.test(text) ? toUrl(text) : undefined;
  if (!url || url.password) return undefined;
  const user = url.username.replaceAll("%40", "@");
  const host = url.hostname.replace(/^\[(.*)\]$/, "$1");
  const socket = url.pathname.length > 1 ? url.pathname : "/run/gatehouse/tunnel.sock";
  const plain = /^(\w[\w.@-]*)?$/.test(user) && (isIP(host) || HOST_NAME.test(host)) && /^[\w./-]*\w$/.test(socket);
  return plain ? { user, host, port: url.port, socket } : undefined;
}

function readTunnel(text: string): string | undefined {
  return ["cloudflare", "tailscale", "off"].includes(text) || readSshRelay(text) ? text : undefined;
}

const declared = {
  keys: {
    tunnel: setting(
      textAs(readTunnel, "Write cloudflare, tailscale, off or ssh://USER@HOST[:PORT][/SOCKET], with no password.")
        .transform((engine) => (engine === "off" ? undefined : engine))
        .optional(),
      "Reach the gateway from anywhere, through cloudflare, tailscale or ssh://USER@HOST, which turns the login on. off sets a saved tunnel aside.",
      { flag: "<engine>", tunnels: true },
    ),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    tunnel: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,

  derive({ tunnel }, { given, diagnostics }): undefined {
    if (tunnel?.startsWith("ssh:") && !given.has("publicUrl"))
      diagnostics.error(
        given.get("tunnel"),
        "The gateway must know the URL that the relay serves. Add --public-url, such as https://desk.example.com.",
      );
  },

  // A project's .env file may well hold the tunnel's token beside the server's keys.
  deriveServer(server, { tunnel }, { env, diagnostics }) {
    const token = env.TUNNEL_TOKEN?.trim();
    if (tunnel !== "cloudflare" || !token) return undefined;
    const kept = Object.entries(server.env).filter(([name, [value]]) => {
      if (typeof value !== "string" || value.trim() !== token) return true;
      diagnostics.notice(name, "Skipped: this is the tunnel's token, which no server is given.");
      return false;
    });
    return { env: Object.fromEntries(kept) };
  },
};
