// Makes dist/ whole for a package: the bundle, the library's types and the licence notices.
// npm runs it before it packs, after `npm ci`, and when it installs from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

const npm = (...args) => execFileSync(process.execPath, [process.env.npm_execpath, ...args], { encoding: "utf8" });

// For `npm install --global git+URL`, npm clones the repository and runs `npm install` there, but leaves --global on.
// So the clone gets no packages, and the folder that the package is about to be unpacked in becomes a link to the
// clone, which npm then deletes.
if (!existsSync("node_modules"))
  npm("ci", "--global=false", "--location=project", "--include=dev", "--ignore-scripts", "--no-audit");
if (basename(process.cwd()).startsWith("git-clone")) {
  const installed = join(npm("root", "--global").trim(), JSON.parse(readFileSync("package.json", "utf8")).name);
  if (existsSync(installed) && realpathSync(installed) === realpathSync(".")) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}

await import("./build.mjs");
await import("./build/types.mjs");
await import("./build/notices.mjs");
