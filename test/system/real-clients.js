// Runs other people's programs where they can reach nothing but the ports that a test names.
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { onCleanUp, projectPath, startProcess, tempDir } from "../support/index.js";

/** `claude`, `codex`, `gemini`, `mcp-remote` and the Node that they need. */
export const CLIENT_BIN = projectPath(".cache/clients/node_modules/.bin");
/** A Python that has the official SDK and FastMCP. */
export const PYTHON = projectPath(".cache/python/bin/python");

/**
 * A user with an empty home, whose programs have a cleared environment and a network with loopback alone.
 * Each of `ports` there leads to the same port of the test's loopback.
 */
export async function isolatedUser({ ports, env: shared }) {
  if (!existsSync(CLIENT_BIN)) throw new Error("The real clients are missing. .ci/install-tools installs them.");
  const [home, sockets] = [tempDir(), tempDir()];
  for (const port of ports) {
    const relay = createServer((inner) => pipeline(inner, connect(port, "127.0.0.1"), inner, () => {}));
    await once(relay.listen(join(sockets, String(port))), "listening");
    onCleanUp(() => void relay.close());
  }

  /** As `startProcess`. Whatever the program starts, such as `$BROWSER`, shares its network and ends with it. */
  function start(command, args, { env } = {}) {
    const variables = { HOME: home, PATH: `${CLIENT_BIN}:/usr/bin:/bin`, ...shared, ...env };
    return startProcess(
      "bwrap",
      [
        ...[
          "--dev-bind",
          "/",
          "/",
          "--unshare-net",
          "--unshare-pid",
          "--proc",
          "/proc",
          "--die-with-parent",
          "--clearenv",
        ],
        ...Object.entries(variables).flatMap(([name, value]) => ["--setenv", name, value]),
        ...[process.execPath, projectPath("test/system/relay-ports.mjs"), sockets, command, ...args],
      ],
      { cwd: home },
    );
  }

  return {
    home,
    start,
    /** Gives the program's output if it succeeds. */
    async run(command, args, options) {
      const running = start(command, args, options);
      running.child.stdin.end();
      const { code, error } = await running.exited;
      if (code !== 0) throw new Error(`${command} failed (${error ?? code}):\n${running.stdout}${running.stderr}`);
      return running.stdout;
    },
    /** Saves text, or an object as JSON, under the home. */
    write(name, content) {
      mkdirSync(dirname(join(home, name)), { recursive: true });
      writeFileSync(join(home, name), typeof content === "string" ? content : JSON.stringify(content));
    },
  };
}

/** For each client, one turn against the stand-in model at `origin`, with the server `gatehouse` trusted. */
export const TURNS = {
  "claude-code": (user, origin) =>
    user.run("claude", ["-p", "go", "--allowedTools", "mcp__gatehouse"], {
      env: {
        ANTHROPIC_BASE_URL: origin,
        ANTHROPIC_API_KEY: "made-up",
        ENABLE_TOOL_SEARCH: "false",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      },
    }),
  codex(user, origin) {
    const settings = [
      'model_provider="stand_in"',
      'model="stand-in"',
      `model_providers.stand_in={ name = "stand-in", base_url = "${origin}/v1", wire_api = "responses" }`,
      'mcp_servers.gatehouse.default_tools_approval_mode="approve"',
    ];
    return user.run("codex", ["exec", "--skip-git-repo-check", ...settings.flatMap((line) => ["-c", line]), "go"]);
  },
  gemini: (user, origin) =>
    user.run("gemini", ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "go"], {
      env: {
        GEMINI_API_KEY: "made-up",
        GOOGLE_GEMINI_BASE_URL: origin,
        GEMINI_CLI_TRUST_WORKSPACE: "true",
        GEMINI_CLI_NO_RELAUNCH: "true",
      },
    }),
};
