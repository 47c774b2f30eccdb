import type { Settings } from "../../config/settings.js";
import { SetupError } from "../../protocol/errors.js";
import type { Driver } from "./driver.js";

/** Funnel in the foreground, which Tailscale takes down when the process ends. */
export function tailscaleDriver({ publicUrl }: Settings, platform = process.platform): Driver {
  if (publicUrl) throw new SetupError("a Funnel gets its URL from Tailscale. Remove --public-url.");
  return {
    program: "tailscale",
    offPath: platform === "darwin" ? "/Applications/Tailscale.app/Contents/MacOS/Tailscale" : undefined,
    installation: "Install it from https://tailscale.com/download, and sign in with: tailscale up",
    // With no terminal, as under launchd, the macOS app would open its window instead.
    env: { TAILSCALE_BE_CLI: "1" },
    callerHeader: "x-forwarded-for",
    maxBackoffMs: 30_000,
    args: (port) => ["funnel", String(port)],
    async follow(lines, ready) {
      let stage: "starting" | "announced" | "ready" = "starting";
      for await (const line of lines) {
        const [url] = /https:\/\/\S+/.exec(line) ?? [];
        if (line.includes("Available on the internet:")) stage = "announced";
        if (!url || stage === "ready") continue;
        // Any earlier link is one that the owner must visit, and tailscale would wait for that without end.
        if (stage === "starting") return;
        stage = "ready";
        ready(url);
      }
    },
    mistakes: [
      [/logged out|NeedsLogin|is stopped|log in at/i, "Sign in with: tailscale up"],
      [/access denied/i, "Let your user run a Funnel with: sudo tailscale set --operator=$USER"],
      [
        /listener already exists|already in use/i,
        "Port 443 of this machine is already served. See: tailscale funnel status",
      ],
      [/Funnel not available|not enabled|to enable/i, "Enable HTTPS and Funnel for this machine at that link."],
    ],
    // A service may start before Tailscale does.
    hindrances: [[/failed to connect to local|doesn't appear to be running/i, "Start Tailscale."]],
  };
}
