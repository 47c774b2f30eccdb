import { realpathSync } from "node:fs";
import { expect, test } from "vitest";
import { projectPath, runProcess, writeConfig } from "../support/index.js";

test("a quick tunnel's name is neither looked up nor shown until its zone has it", async () => {
  const files = {
    "/etc/resolv.conf": "nameserver 127.0.0.53\n",
    "/etc/nsswitch.conf": "passwd: files\nhosts: files dns\n",
  };
  const { stdout, stderr } = await runProcess("bwrap", [
    // It has loopback alone, and no socket of the machine's own resolver.
    ...["--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent", "--uid", "0", "--cap-add", "ALL"],
    ...[
      "--dev-bind",
      "/",
      "/",
      "--proc",
      "/proc",
      "--tmpfs",
      "/run",
      "--clearenv",
      "--setenv",
      "PATH",
      process.env.PATH,
    ],
    ...Object.entries(files).flatMap(([path, text]) => ["--ro-bind", writeConfig(text), realpathSync(path)]),
    ...[process.execPath, projectPath("test/system/quick-tunnel.mjs")],
  ]);
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual({
    before: { resolverAsked: false, banner: false },
    after: { resolverAsked: true, banner: true },
    zoneAsked: 3,
    output: expect.stringContaining("To sign in from ChatGPT"),
  });
});
