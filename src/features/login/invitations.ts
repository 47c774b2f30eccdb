import { createHmac, randomInt } from "node:crypto";
import type { Secrets } from "../../secrets/secret.js";
import type { Ledger, RecordKind } from "../../storage/ledger/ledger.js";

/** Crockford's base 32, which has no letters that pass for digits. */
const ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
/** That makes 80 bits, so guesses need no limit, and a limit would let a stranger lock the owner out. */
const CODE_CHARACTERS = 16;
/** How long the page that spent a code may send it again, as after a double click or a lost reply. */
const RESEND_MS = 2 * 60_000;

/** What the owner has decided that a code gives. */
export interface Invitation {
  readonly subject?: string | undefined;
  readonly scopes: readonly string[];
  /** The URL of the only endpoint that it is for. */
  readonly resource?: string | undefined;
  readonly readOnly?: boolean | undefined;
  readonly created: number;
}

/** The sign-in that a code was spent on. */
export interface Use {
  /** A hash of the consent page that the code was typed into. */
  readonly page: string;
  readonly id: string;
  readonly subject: string;
}

export interface FoundInvitation extends Invitation {
  /** Gives the code's first use, which is `use` for one caller only. */
  spend(use: Use): Promise<Use | undefined>;
}

const INVITATIONS: RecordKind<Invitation & { readonly use?: Use }> = "invitation";

/** One-time codes. The ledger knows each by a keyed hash of the code and the public URL that it is for. */
export class Invitations {
  readonly #ledger: Ledger;
  readonly #keys: readonly [Buffer, ...Buffer[]];

  constructor(ledger: Ledger, secrets: Secrets) {
    this.#ledger = ledger;
    this.#keys = secrets.keysFor("invitation");
  }

  async create(publicUrl: string, terms: Omit<Invitation, "created">, ttlMs: number): Promise<string> {
    const code = Array.from({ length: CODE_CHARACTERS }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
    const created = Date.now();
    const entry = { value: { ...terms, created }, expires: created + ttlMs };
    await this.#ledger.update(INVITATIONS, hashOf(this.#keys[0], publicUrl, code), () => entry);
    return code.replace(/.{4}\B/g, "$&-");
  }

  /** A code that is spent is found only for the page that spent it. */
  async find(publicUrl: string, typed: string, page: string): Promise<FoundInvitation | undefined> {
    const code = typed.toUpperCase().replace(/\W/g, "").replaceAll("O", "0").replace(/[IL]/g, "1");
    if (code.length !== CODE_CHARACTERS) return undefined;
    for (const key of this.#keys) {
      const hash = hashOf(key, publicUrl, code);
      const entry = await this.#ledger.get(INVITATIONS, hash);
      if (entry && (entry.value.use?.page ?? page) === page)
        return { ...entry.value, spend: (use) => this.#spend(hash, use) };
    }
    return undefined;
  }

  async #spend(hash: string, use: Use): Promise<Use | undefined> {
    const before = await this.#ledger.update(INVITATIONS, hash, (entry) =>
      entry && !entry.value.use ? { value: { ...entry.value, use }, expires: Date.now() + RESEND_MS } : undefined,
    );
    return before && (before.value.use ?? use);
  }
}

function hashOf(key: Buffer, publicUrl: string, code: string): string {
  return createHmac("sha256", key).update(`${code} ${publicUrl}`).digest("base64url");
}
