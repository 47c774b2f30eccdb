import { createHmac, randomInt } from "node:crypto";
import type { Secrets } from "../../secrets/secret.js";
import { type Draft, type Ledger, perishableKind } from "../../storage/ledger/ledger.js";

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
  readonly only?: readonly string[] | undefined;
  readonly created: number;
  /** The subject's `revokedAt` when the code was made. */
  readonly revokedAt?: number | undefined;
  readonly use?: Use;
}

/** The sign-in that a code was spent on. */
export interface Use {
  /** A hash of the consent page that the code was typed into. */
  readonly page: string;
  readonly id: string;
}

export interface Found extends Invitation {
  /** Spends it on the sign-in with this id. */
  spend(id: string): void;
}

const INVITATIONS = perishableKind<Invitation>("invitation");

/** One-time codes. The ledger knows each by a keyed hash of the code and the public URL that it is for. */
export class Invitations {
  readonly #ledger: Ledger;
  readonly #keys: readonly [Buffer, ...Buffer[]];

  constructor(ledger: Ledger, secrets: Secrets) {
    this.#ledger = ledger;
    this.#keys = secrets.keysFor("invitation");
  }

  async create(publicUrl: string, terms: Invitation, ttlMs: number): Promise<string> {
    const code = randomCharacters(CODE_CHARACTERS);
    const entry = { value: terms, expires: Date.now() + ttlMs };
    await this.#ledger.update(INVITATIONS, hashOf(this.#keys[0], publicUrl, code), () => entry);
    return code.replace(/.{4}\B/g, "$&-");
  }

  /**
   * Gives `use` the invitation of a typed code, to change the ledger with in one step. A code that is spent is found
   * only for the page that spent it.
   */
  redeem<R>(
    publicUrl: string,
    typed: string,
    page: string,
    use: (found: Found | undefined, draft: Draft) => R,
  ): Promise<R> {
    const code = typed.toUpperCase().replace(/\W/g, "").replaceAll("O", "0").replace(/[IL]/g, "1");
    const hashes = code.length === CODE_CHARACTERS ? this.#keys.map((key) => hashOf(key, publicUrl, code)) : [];
    // All guesses take one turn, so that strangers hold up no other use of the ledger.
    const turn = hashes.find((hash) => this.#ledger.peek(INVITATIONS, hash)) ?? INVITATIONS.name;
    return this.#ledger.change(turn, (draft) => {
      for (const hash of hashes) {
        const invitation = draft.get(INVITATIONS, hash)?.value;
        if (!invitation || (invitation.use?.page ?? page) !== page) continue;
        const spend = (id: string): void =>
          draft.set(INVITATIONS, hash, {
            value: { ...invitation, use: { page, id } },
            expires: Date.now() + RESEND_MS,
          });
        return use({ ...invitation, spend }, draft);
      }
      return use(undefined, draft);
    });
  }
}

export function randomCharacters(length: number): string {
  return Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
}

function hashOf(key: Buffer, publicUrl: string, code: string): string {
  return createHmac("sha256", key).update(`${code} ${publicUrl}`).digest("base64url");
}
