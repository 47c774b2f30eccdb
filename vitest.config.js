import { delimiter } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const patience = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 30_000 } } };

// Debian keeps nginx off an ordinary user's PATH, and .ci/install-tools puts programs in .cache/tools.
const tools = fileURLToPath(new URL(".cache/tools/bin", import.meta.url));
const PATH = [process.env.PATH, "/usr/sbin", tools].join(delimiter);

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      { test: { name: "main", include: ["test/**/*.test.js"], exclude: ["test/system/**"], ...patience } },
      // These need programs beside Node: nginx, Redis, Valkey, Chromium and the manifest validators.
      { test: { name: "system", include: ["test/system/**/*.test.js"], env: { PATH }, ...patience } },
    ],
  },
});
