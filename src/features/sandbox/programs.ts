import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { tracePath } from "../../platform/paths.js";
import { findProgram, type Place, shebangOf } from "../../platform/programs.js";

const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
const CERTIFICATES = [
  "ssl/certs",
  "ssl/cert.pem",
  "ssl/openssl.cnf",
  "pki/tls/certs",
  "pki/tls/cert.pem",
  "pki/ca-trust",
];

/** The rest of /etc may hold other programs' passwords. */
const SYSTEM_SETTINGS = new RegExp(
  `^(?:${[
    "ld[.-].*|alternatives|os-release|passwd|group|nsswitch\\.conf|localtime|timezone|locale\\..*|mime\\.types",
    "hosts|host\\.conf|resolv\\.conf|gai\\.conf|services|protocols|ca-certificates|crypto-policies",
    "fonts|chromium(?:\\.d)?|java.*|python[\\d.]*",
  ].join("|")})$`,
);

/** Programs that run another from their own folder. */
const COMPANIONS = new Map([
  ["npx", "npm"],
  ["uvx", "uv"],
]);

export function systemFiles(): string[] {
  const settings = [...readdirSync("/etc").filter((name) => SYSTEM_SETTINGS.test(name)), ...CERTIFICATES];
  return [...SYSTEM_FOLDERS, ...settings.map((name) => join("/etc", name))];
}

/**
 * A program, the package or toolchain that it is part of, and the same for its interpreter.
 * One that the server could have written, as `mayWrite` tells, gets no more than an interpreter from the PATH.
 */
export function filesOfProgram(program: string, place: Place, mayWrite: (real: string) => boolean): string[] {
  const programs = new Set([program]);
  const files: string[] = [];
  for (const each of programs) {
    const { real, links } = tracePath(each);
    const trusted = !mayWrite(real) && !links.some((link) => mayWrite(link.path));
    if (trusted) files.push(each, ...packagesAround(real), ...librariesBeside(each), ...librariesBeside(real));
    const [interpreter, argument] = shebangOf(each);
    for (const name of [interpreter, interpreter?.endsWith("/env") && argument, COMPANIONS.get(basename(each))]) {
      const found = name && (trusted || !name.includes("/")) && findProgram(name, place);
      if (found) programs.add(found);
    }
  }
  return files;
}

/** What the gateway runs from: its package, the packages that were installed with it, and Node. */
export function gatewayInstallation(): string[] {
  const root = fileURLToPath(new URL("../../..", import.meta.url));
  return [root, join(root, "node_modules"), ...packagesAround(root), process.execPath];
}

/** A package's dependencies lie beside it, in the outermost node_modules. */
function packagesAround(path: string): string[] {
  return /^.*?\/node_modules(?=\/)/.exec(path) ?? [];
}

/** The layout of nvm, pyenv, conda and a virtual environment: PREFIX/bin beside PREFIX/lib. */
function librariesBeside(program: string): string[] {
  if (basename(dirname(program)) !== "bin") return [];
  return ["lib", "lib64", "pyvenv.cfg"].map((name) => resolve(program, "../..", name)).filter(existsSync);
}
