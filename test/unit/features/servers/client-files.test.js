import { join } from "node:path";
import { expect, test } from "vitest";
import { clientFiles } from "../../../../src/features/servers/import/client-files.ts";
import { Owner } from "../../../features/servers/owner.js";
import { tempDir } from "../../../support/index.js";

test("on macOS and Windows, the clients' files are looked for where those systems keep them", () => {
  const owner = new Owner();
  const packaged = owner.write("Local/Packages/Claude_1a/LocalCache/Roaming/Claude/claude_desktop_config.json", {});
  const [home, env] = [
    tempDir(),
    { APPDATA: "/roaming", LOCALAPPDATA: join(owner.folder, "Local"), CODEX_HOME: "/codex" },
  ];
  const on = (platform) => clientFiles(env, platform, home).map(({ path }) => path);
  expect(on("win32")).toEqual(
    expect.arrayContaining([packaged, "/roaming/Code/User/mcp.json", "/roaming/Zed/settings.json"]),
  );
  const mac = ["Library/Application Support/Claude/claude_desktop_config.json", ".config/zed/settings.json"];
  expect(on("darwin")).toEqual(expect.arrayContaining([...mac.map((path) => join(home, path)), "/codex/config.toml"]));
});
