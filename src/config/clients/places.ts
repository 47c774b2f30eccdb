import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { sameFile } from "../../platform/paths.js";
import type { Located, Origin } from "../located.js";

// What the path of a client's file says: its project, and the other files that belong with it.

/** A client's folder in a project, and what may lie between it and the file. */
const CLIENT_FOLDER =
  /[\\/]\.(vscode|vs|cursor|windsurf|factory|github|roo|gemini|qwen|zed|codex|opencode|continue|devcontainer|kiro|kilocode|amazonq|junie|trae|amp)([\\/](mcpServers|settings|mcp))?$/;
/** Files that lie in the project's own folder. */
const PROJECT_FILE = /^(\.mcp\.json|\.devcontainer\.json|opencode\.jsonc?)$/;
/** Where clients keep the files that hold for every project, beside their folders in the home. */
const PROFILE_FOLDER =
  /[\\/](User([\\/](profiles|globalStorage)[\\/].+)?|data[\\/]Machine|\.codeium([\\/]windsurf)?|\.config[\\/](opencode|zed|goose))$/;

/** The project whose own file this is. */
export function projectOf({ folder, file = "" }: Origin): string | undefined {
  const isProjects = CLIENT_FOLDER.test(folder) || (PROJECT_FILE.test(basename(file)) && !PROFILE_FOLDER.test(folder));
  const project = folder.replace(CLIENT_FOLDER, "");
  return isProjects && !sameFile(project, homedir()) ? project : undefined;
}

/** What `${workspaceFolder}` is. In a user's own file it is whichever project is open, which a gateway cannot know. */
export function workspaceOf(origin: Origin): string | undefined {
  const { folder } = origin;
  const isUsers = CLIENT_FOLDER.test(folder) || PROFILE_FOLDER.test(folder) || sameFile(folder, homedir());
  return projectOf(origin) ?? (isUsers ? undefined : folder);
}

/** The folder of the plugin or extension whose file this is. */
export function pluginOf({ folder }: Origin): string {
  return basename(folder) === ".claude-plugin" ? dirname(folder) : folder;
}

export function isGeminis({ folder, file = "" }: Origin): boolean {
  return (
    /^(\.gemini|\.qwen|gemini-cli|GeminiCli)$/.test(basename(folder)) || basename(file) === "gemini-extension.json"
  );
}

/** The files in which the client of this one keeps more of what it forbids. They need not exist. */
export function companionsOf(file: Located, { env, project }: { env: NodeJS.ProcessEnv; project: string }): string[] {
  const { folder, file: path = "" } = file.origin;
  const claudes = (place: string): string[] =>
    ["settings.json", "settings.local.json"].map((name) => join(place, name));
  if (basename(path) === ".mcp.json") return claudes(join(folder, ".claude"));
  if (basename(path) === ".claude.json") {
    const inProject = file.at("projects", project, "mcpServers").members().size > 0;
    const own = env.CLAUDE_CONFIG_DIR && sameFile(folder, env.CLAUDE_CONFIG_DIR) ? folder : join(folder, ".claude");
    return [...claudes(own), ...(inProject ? claudes(join(project, ".claude")) : [])];
  }
  return basename(path) === "config.yaml" && file.members().has("extensions") ? [join(folder, "permission.yaml")] : [];
}
