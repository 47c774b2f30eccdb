import { spawn } from "node:child_process";

const OPENERS: Partial<Record<NodeJS.Platform, readonly string[]>> = {
  darwin: ["open"],
  // `start` would have a shell read the URL.
  win32: ["rundll32", "url.dll,FileProtocolHandler"],
};

/** Opens a web URL in the user's browser, if there is one. Print the URL too. */
export function openBrowser(url: string): void {
  const { platform, env } = process;
  // With no display, xdg-open starts a browser in the terminal.
  if (!OPENERS[platform] && !env.DISPLAY && !env.WAYLAND_DISPLAY) return;
  const [command = "xdg-open", ...args] = OPENERS[platform] ?? [];
  const withoutOurs = Object.fromEntries(Object.entries(env).filter(([name]) => !name.startsWith("GATEHOUSE_")));
  spawn(command, [...args, url], { env: withoutOurs, stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}
