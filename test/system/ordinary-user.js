// A fresh account that is not root, with a Node of its own in its home folder, as nvm gives. Making one needs root.
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { projectPath, tempDir } from "../support/index.js";
import { copyFiles, projectFiles } from "./checkout.js";
import { run } from "./programs.js";

/** The account `nobody`, since systemd wants one that the machine knows. */
export const USER_ID = "65534";

/** Gives a git repository of the project as it is now. */
export async function makeRepository() {
  const source = tempDir();
  copyFiles(await projectFiles(), source);
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...author, "commit", "-m", "Copy"]])
    await run("git", args, { cwd: source });
  return source;
}

export async function makeTarball() {
  const [source, folder] = [tempDir(), tempDir()];
  copyFiles(await projectFiles(), source);
  symlinkSync(projectPath("node_modules"), join(source, "node_modules"));
  const { stdout } = await run("npm", ["pack", "--silent", "--pack-destination", folder], { cwd: source });
  await run("chmod", ["-R", "a+rX", folder]);
  return join(folder, stdout.trim());
}

/** `prepare` may put files in the home folder. */
export async function ordinaryUser(nodeVersion, prepare, name = "Ann Lee") {
  const root = tempDir();
  const home = join(root, name);
  mkdirSync(home);
  const node = join(root, "node");
  cpSync(projectPath(`.cache/node-${nodeVersion}`), node, { recursive: true, verbatimSymlinks: true });
  const env = {
    HOME: home,
    PATH: `${node}/bin:/usr/bin:/bin`,
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };
  env.npm_config_registry = (await run("npm", ["config", "get", "registry"])).stdout.trim();
  if (process.env.NODE_EXTRA_CA_CERTS) {
    env.NODE_EXTRA_CA_CERTS = join(root, "extra-ca.pem");
    cpSync(process.env.NODE_EXTRA_CA_CERTS, env.NODE_EXTRA_CA_CERTS, { dereference: true });
  }
  await prepare?.(home);
  await run("chown", ["-R", `${USER_ID}:${USER_ID}`, root]);

  /** The words that run a command as the user, in their home folder. */
  function words(command, more) {
    const variables = Object.entries({ ...env, ...more }).map(([name, value]) => `${name}=${value}`);
    return [
      "setpriv",
      "--reuid",
      USER_ID,
      "--regid",
      USER_ID,
      "--clear-groups",
      "env",
      "-iC",
      home,
      ...variables,
      ...command,
    ];
  }
  return { home, node, env, words, run: (command, more) => run("env", words(command, more)) };
}
