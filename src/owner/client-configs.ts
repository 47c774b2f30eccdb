import { continuedLines, shellWord } from "../platform/shell.js";
import { Meta } from "../protocol/meta-keys.js";
import { MODERN_VERSION } from "../protocol/versions.js";

export interface ClientTarget {
  /** What the client will call the gateway. */
  readonly name: string;
  readonly url: string;
  /** A token, which needs no quoting, or a shell variable. Without one, the client signs in or needs none. */
  readonly token: string | undefined;
}

export interface ClientForm {
  readonly title: string;
  /** What to do with the configuration. */
  readonly use: string;
  /** Whether it can get a token from an OAuth issuer by itself. */
  readonly signsIn: boolean;
  configure(target: ClientTarget): string;
}

export const CLIENTS = {
  "claude-code": {
    title: "Claude Code",
    use: "Run this command. Add `--scope user` to have it in every project.",
    signsIn: true,
    // --header takes any number of values, so it has to come after the name and the URL.
    configure: ({ name, url, token }) =>
      continuedLines([
        `claude mcp add --transport http ${shellWord(name)} ${shellWord(url)}`,
        token && `--header ${bearer(token)}`,
      ]),
  },
  "claude-desktop": {
    title: "Claude Desktop",
    use: "Merge this into `claude_desktop_config.json`, which Settings > Developer > Edit Config opens.",
    signsIn: true,
    // The file takes stdio servers only. The token is in a variable, since on Windows a space splits an argument.
    configure({ name, url, token }) {
      const args = ["-y", "mcp-remote", url];
      if (/^http:\/\/(?!(localhost|127\.0\.0\.1)[:/])/.test(url)) args.push("--allow-http");
      if (token) args.push("--header", `Authorization:\${AUTH_HEADER}`);
      return json({
        mcpServers: { [name]: { command: "npx", args, env: token && { AUTH_HEADER: `Bearer ${token}` } } },
      });
    },
  },
  codex: {
    title: "Codex",
    use: "Add this to `~/.codex/config.toml`.",
    signsIn: true,
    configure: ({ name, url, token }) =>
      `[mcp_servers.${name}]\nurl = ${JSON.stringify(url)}` +
      (token ? `\nhttp_headers = { Authorization = "Bearer ${token}" }` : ""),
  },
  cursor: {
    title: "Cursor",
    use: "Merge this into `~/.cursor/mcp.json`.",
    signsIn: true,
    configure: ({ name, url, token }) => json({ mcpServers: { [name]: { url, headers: headersOf(token) } } }),
  },
  gemini: {
    title: "Gemini CLI",
    use: "Merge this into `~/.gemini/settings.json`.",
    signsIn: true,
    configure: ({ name, url, token }) =>
      json({ mcpServers: { [name]: { type: "http", url, headers: headersOf(token) } } }),
  },
  opencode: {
    title: "opencode",
    use: "Merge this into `~/.config/opencode/opencode.json`.",
    signsIn: true,
    configure: ({ name, url, token }) => json({ mcp: { [name]: { type: "remote", url, headers: headersOf(token) } } }),
  },
  vscode: {
    title: "VS Code",
    use: "Merge this into the file that `MCP: Open User Configuration` opens.",
    signsIn: true,
    configure: ({ name, url, token }) =>
      json({ servers: { [name]: { type: "http", url, headers: headersOf(token) } } }),
  },
  curl: {
    title: "curl",
    use: "Run this command to list the tools.",
    signsIn: false,
    configure: ({ url, token }) => curlCommand(url, token),
  },
} as const satisfies Record<string, ClientForm>;

export type ClientName = keyof typeof CLIENTS;

/** Clients put this name before each tool's, and take only these characters in it. */
export function connectionName(server: string | undefined): string {
  return server?.replace(/[^\w-]+/g, "_").replace(/^-+/, "") || "gatehouse";
}

/** What stands for the token where the gateway makes none. */
export function foreignToken({ signsIn }: ClientForm, auth: boolean): string | undefined {
  return auth && !signsIn ? "$TOKEN" : undefined;
}

export function curlCommand(url: string, token: string | undefined, platform = process.platform): string {
  const _meta = { [Meta.VERSION]: MODERN_VERSION, [Meta.CAPABILITIES]: {} };
  const body = shellWord(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list", params: { _meta } }), platform);
  // Windows PowerShell has a `curl` of its own, and drops the double quotes in a program's arguments.
  const [curl, data] = platform === "win32" ? [`${body} | curl.exe`, "'@-'"] : ["curl", body];
  const parts = [
    `${curl} ${shellWord(url, platform)}`,
    token && `-H ${bearer(token)}`,
    `-H 'Content-Type: application/json' -H 'MCP-Protocol-Version: ${MODERN_VERSION}' -H 'Mcp-Method: tools/list'`,
    `-d ${data}`,
  ];
  return continuedLines(parts, platform);
}

function bearer(token: string): string {
  return `"Authorization: Bearer ${token}"`;
}

function headersOf(token: string | undefined): object | undefined {
  return token === undefined ? undefined : { Authorization: `Bearer ${token}` };
}

function json(value: object): string {
  return JSON.stringify(value, null, 2);
}
