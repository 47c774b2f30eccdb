import { hkdfSync, randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseObject } from "../json/parse-object.js";
import { makeFolder } from "../platform/files.js";
import { holdsFile, tracePath } from "../platform/paths.js";
import { messageOf, SetupError } from "../protocol/errors.js";

const FILE_VERSION = 1;
const SECRET_BYTES = 32;

export interface SecretOptions {
  readonly secret?: string | undefined;
  readonly previousSecret?: string | undefined;
  /** The files that those two were read from, if any. */
  readonly secretPath?: string | undefined;
  readonly previousSecretPath?: string | undefined;
  readonly home: string;
}

/** The root of all seals and embedded tokens. It gives out derived keys, never itself. */
export class Secrets {
  /** Whether a copy of the home gives away the current secret or the previous one. */
  readonly anyInHome: boolean;
  readonly #outsideHome: Secrets | undefined;
  readonly #current: string;
  readonly #previous: string | undefined;

  constructor(current: string, previous?: string, inHome: readonly (string | undefined)[] = []) {
    this.#current = current;
    this.#previous = previous;
    this.anyInHome = [current, previous].some((secret) => secret !== undefined && inHome.includes(secret));
    // A home that has made itself a new secret may well have held the previous one.
    if (inHome.includes(current)) this.#outsideHome = undefined;
    else this.#outsideHome = this.anyInHome ? new Secrets(current) : this;
  }

  /** The secrets that a copy of the home does not give away, if any. What they sign needs no record in the ledger. */
  get outsideHome(): Secrets | undefined {
    return this.#outsideHome;
  }

  /** The first key makes and opens. A second, from the previous secret, only opens. */
  keysFor(purpose: string): readonly [Buffer, ...Buffer[]] {
    const current = derive(this.#current, purpose);
    return this.#previous === undefined ? [current] : [current, derive(this.#previous, purpose)];
  }
}

function derive(secret: string, purpose: string): Buffer {
  return Buffer.from(hkdfSync("sha256", secret, "gatehouse/1", purpose, 32));
}

export function secretFile(home: string): string {
  return join(home, "secret.json");
}

export function loadSecrets({ secret, previousSecret, secretPath, previousSecretPath, home }: SecretOptions): Secrets {
  requireLength("GATEHOUSE_SECRET", secret);
  requireLength("GATEHOUSE_PREVIOUS_SECRET", previousSecret);
  const current = secret ?? storedSecret(home);
  const liesInHome = (path: string | undefined): boolean =>
    path !== undefined && (holdsFile(home, path) || holdsFile(home, tracePath(path).real));
  return new Secrets(current, previousSecret, [
    secret === undefined || liesInHome(secretPath) ? current : undefined,
    liesInHome(previousSecretPath) ? previousSecret : undefined,
    unusedSecret(home),
  ]);
}

/** A variable may repeat the secret that the home still holds, as it does during a rotation. */
function unusedSecret(home: string): string | undefined {
  try {
    return existsSync(secretFile(home)) ? storedSecret(home) : undefined;
  } catch {
    return undefined;
  }
}

function requireLength(name: string, secret: string | undefined): void {
  if (secret !== undefined && Buffer.byteLength(secret) < SECRET_BYTES) {
    throw new SetupError(
      `${name} must hold ${SECRET_BYTES} bytes or more. Make one with: node -p "require('crypto').randomBytes(32).toString('base64')"`,
    );
  }
}

function storedSecret(home: string): string {
  const file = secretFile(home);
  let text: string;
  try {
    if (!existsSync(file)) createSecretFile(home);
    text = new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new SetupError(
      `Cannot keep a secret in ${file} (${messageOf(error)}). Set GATEHOUSE_SECRET, or point GATEHOUSE_HOME at a writable folder.`,
    );
  }
  const { version, secret } = parseObject(text) ?? {};
  if (typeof version === "number" && version > FILE_VERSION) {
    throw new SetupError(`${file} has format ${version}, from a later release. Upgrade Gatehouse.`);
  }
  if (version !== FILE_VERSION || typeof secret !== "string" || Buffer.byteLength(secret) < SECRET_BYTES) {
    throw new SetupError(
      `${file} is damaged. Restore it from a backup, or delete it to get a new secret, which voids all tokens made with the old one.`,
    );
  }
  return secret;
}

/** A link appears whole and never replaces a file, so processes that start together end up with one secret. */
function createSecretFile(home: string): void {
  makeFolder(home);
  const draft = join(home, `.secret-${randomUUID()}`);
  const content = { version: FILE_VERSION, secret: randomBytes(SECRET_BYTES).toString("base64url") };
  try {
    writeFileSync(draft, `${JSON.stringify(content)}\n`, { mode: 0o600, flag: "wx", flush: true });
    linkSync(draft, secretFile(home));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
