import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export interface ClientFile {
  /** Whose it is, as the owner is told. */
  readonly client: string;
  readonly path: string;
}

function foldersIn(folder: string, pattern: RegExp): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => pattern.test(name)).map((name) => join(folder, name));
}

/** Where the clients keep their user's servers on this system. The files need not exist. */
export function clientFiles(env: NodeJS.ProcessEnv, platform = process.platform, home = homedir()): ClientFile[] {
  const isWindows = platform === "win32";
  const xdg = env.XDG_CONFIG_HOME || join(home, ".config");
  const windows = env.APPDATA || join(home, "AppData", "Roaming");
  const apps = isWindows ? windows : platform === "darwin" ? join(home, "Library", "Application Support") : xdg;
  const local = env.LOCALAPPDATA || join(home, "AppData", "Local");
  // Claude Desktop's usual Windows build is packaged, and sees a roaming folder of its own.
  const packaged = isWindows
    ? [
        ...foldersIn(join(local, "Packages"), /^Claude_/i).map((each) => join(each, "LocalCache", "Roaming", "Claude")),
        ...foldersIn(join(local, "Claude-Data"), /^claude_/i),
      ]
    : [];
  const zed = isWindows ? join(apps, "Zed") : join(platform === "darwin" ? join(home, ".config") : xdg, "zed");
  const paths = {
    "Claude Desktop": [join(apps, "Claude"), ...packaged].map((folder) => join(folder, "claude_desktop_config.json")),
    "Claude Code": [join(env.CLAUDE_CONFIG_DIR || home, ".claude.json")],
    Cursor: [join(home, ".cursor", "mcp.json")],
    "VS Code": ["Code", "Code - Insiders"].flatMap((build) =>
      ["mcp.json", "settings.json"].map((name) => join(apps, build, "User", name)),
    ),
    Windsurf: [join(home, ".codeium", "windsurf", "mcp_config.json")],
    Codex: [join(env.CODEX_HOME || join(home, ".codex"), "config.toml")],
    "Gemini CLI": [join(home, ".gemini", "settings.json")],
    Zed: [join(zed, "settings.json")],
    opencode: ["opencode.json", "opencode.jsonc"].map((name) => join(xdg, "opencode", name)),
  };
  return Object.entries(paths).flatMap(([client, each]) => each.map((path) => ({ client, path })));
}
