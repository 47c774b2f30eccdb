// File modes do nothing on Windows, where a new file takes its folder's access list.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SetupError } from "../protocol/errors.js";
import { makeFolder } from "./files.js";
import { systemProgram } from "./programs.js";
import { shellCommand } from "./shell.js";

/** The groups of ordinary users, by their names in the Security Descriptor Definition Language. */
const GROUPS: Readonly<Record<string, string>> = {
  WD: "Everyone",
  AU: "Authenticated Users",
  BU: "Users",
  BG: "Guests",
  DU: "Domain Users",
  IU: "Interactive",
  NU: "Network",
  AN: "Anonymous",
};
/** A user or a group of a machine, a domain or Entra ID, but not the built-in administrator or the domain's. */
const ACCOUNT = /^S-1-(?:5-21|12-1)-[\d-]+(?<!-500|-512|-519)$/;
const ALLOW_ENTRY = /\(A;[^;]*;([^;]*);[^;]*;[^;]*;([^;)]+)/g;
const READ_NAMES = /^(?:..)*(?:FA|FR|GA|GR|CC)/;
/** FILE_READ_DATA, GENERIC_ALL and GENERIC_READ. */
const READ_BITS = 0x1 | 0x1000_0000 | 0x8000_0000;

/** Whom an access list lets read, other than `self`, the system and administrators. */
export function otherReaders(sddl: string, self: string | undefined): string[] {
  const readers = [...sddl.matchAll(ALLOW_ENTRY)].flatMap(([, rights = "", who = ""]) => {
    const reads = rights.startsWith("0x") ? (Number(rights) & READ_BITS) !== 0 : READ_NAMES.test(rights);
    if (!reads) return [];
    return GROUPS[who] ?? (self !== undefined && who !== self && ACCOUNT.test(who) ? who : []);
  });
  return [...new Set(readers)];
}

/** On Windows, makes the home and refuses it if it is shown to be readable by other users. */
export function requirePrivateHome(home: string): void {
  if (process.platform !== "win32") return;
  const sddl = accessListOf(home);
  const self = sddl && /S-1-[\d-]+/.exec(run("whoami.exe", ["/user", "/fo", "csv", "/nh"]))?.[0];
  const readers = otherReaders(sddl, self);
  if (readers.length === 0) return;
  const reset = shellCommand(["icacls", home, "/reset"]);
  const grant = shellCommand([
    "icacls",
    home,
    "/inheritance:r",
    "/grant:r",
    `${self ? `*${self}` : process.env.USERNAME}:(OI)(CI)F`,
  ]);
  throw new SetupError(
    `other users can read ${home} (${readers.join(", ")}), where Gatehouse keeps its secrets. Make it yours alone with: ${reset}; ${grant}`,
  );
}

/** What icacls prints is in the user's language, and what it saves is not. It is empty where nothing can be shown. */
function accessListOf(folder: string): string {
  const scratch = mkdtempSync(join(tmpdir(), "gatehouse-"));
  try {
    makeFolder(folder);
    run("icacls.exe", [folder, "/save", join(scratch, "list")]);
    return readFileSync(join(scratch, "list"), "utf16le");
  } catch {
    return "";
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function run(program: string, args: readonly string[]): string {
  return spawnSync(systemProgram(program), args, { encoding: "utf8", windowsHide: true }).stdout ?? "";
}
