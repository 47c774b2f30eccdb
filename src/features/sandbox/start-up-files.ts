import { homedir } from "node:os";
import { join } from "node:path";

const IN_HOME = [
  ...[".profile", ".bash_profile", ".bash_login", ".bash_logout", ".bashrc", ".bash_aliases", ".bashrc.d"],
  ...[".kshrc", ".mkshrc", ".cshrc", ".tcshrc", ".login", ".logout"],
  ...[".ssh", ".pam_environment", ".xprofile", ".xinitrc", ".xsession", ".xsessionrc"],
];
const OF_ZSH = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];
const IN_CONFIG = [
  ...["fish/config.fish", "fish/conf.d", "fish/functions", "nushell/config.nu", "nushell/env.nu"],
  ...["autostart", "autostart-scripts", "plasma-workspace", "systemd", "environment.d", "containers/systemd"],
];
const IN_DATA = ["systemd/user", "dbus-1/services"];

/** What the owner's shell, ssh, desktop and service manager run by themselves, and so outside any sandbox. */
export function startUpFiles(): string[] {
  const { ZDOTDIR, XDG_CONFIG_HOME, XDG_DATA_HOME } = process.env;
  const home = homedir();
  const under = (folders: readonly (string | undefined)[], names: readonly string[]): string[] =>
    folders.flatMap((folder) => (folder?.startsWith("/") ? names.map((name) => join(folder, name)) : []));
  // The gateway's variables may not be those of the owner's desktop, so the usual folders count too.
  return [
    ...under([home], IN_HOME),
    ...under([home, join(home, ".config/zsh"), ZDOTDIR], OF_ZSH),
    ...under([join(home, ".config"), XDG_CONFIG_HOME], IN_CONFIG),
    ...under([join(home, ".local/share"), XDG_DATA_HOME], IN_DATA),
  ];
}
