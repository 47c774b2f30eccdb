import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import type { Secrets } from "./secret.js";

// version | salt | nonce | AES-256-GCM(expiry | JSON) | tag
const VERSION = 1;
const NONCE_AT = 1 + 16;
const HEADER_BYTES = NONCE_AT + 12;
const EXPIRY_BYTES = 8;
const TAG_BYTES = 16;

/** Encrypts and authenticates what travels with a client or between replicas. */
export class Sealer {
  readonly #keys: readonly [Buffer, ...Buffer[]];

  /** Each `purpose` has keys of its own, so that no seal can pass for one of another kind. */
  constructor(secrets: Secrets, purpose: string) {
    this.#keys = secrets.keysFor(`seal/${purpose}`);
  }

  /** `value` crosses as JSON. `binding` is not stored: whoever opens the seal must name the same. */
  seal(value: unknown, binding: readonly string[], ttlMs: number): string {
    const header = randomBytes(HEADER_BYTES);
    header[0] = VERSION;
    const expiry = Buffer.alloc(EXPIRY_BYTES);
    expiry.writeDoubleBE(Date.now() + ttlMs);
    const cipher = createCipheriv("aes-256-gcm", singleUseKey(this.#keys[0], header), header.subarray(NONCE_AT));
    cipher.setAAD(Buffer.from(JSON.stringify(binding)));
    return Buffer.concat([
      header,
      cipher.update(expiry),
      cipher.update(JSON.stringify(value ?? null), "utf8"),
      cipher.final(),
      cipher.getAuthTag(),
    ]).toString("base64url");
  }

  /** Gives undefined for a seal that is changed, expired, or made for another purpose, binding or secret. */
  open<T>(text: string, binding: readonly string[]): T | undefined {
    const sealed = Buffer.from(text, "base64url");
    if (sealed.length < HEADER_BYTES + EXPIRY_BYTES + TAG_BYTES || sealed[0] !== VERSION) return undefined;
    // The decoder skips stray characters and spare bits, which would give one seal many spellings.
    if (sealed.toString("base64url") !== text) return undefined;
    for (const key of this.#keys) {
      const plain = decrypt(key, sealed, binding);
      if (plain)
        return Date.now() < plain.readDoubleBE() ? JSON.parse(plain.toString("utf8", EXPIRY_BYTES)) : undefined;
    }
    return undefined;
  }
}

/** Random GCM nonces are safe for only 2^32 messages under one key, so each seal gets a key of its own. */
function singleUseKey(key: Buffer, header: Buffer): Buffer {
  return createHmac("sha256", key).update(header.subarray(0, NONCE_AT)).digest();
}

function decrypt(key: Buffer, sealed: Buffer, binding: readonly string[]): Buffer | undefined {
  const decipher = createDecipheriv("aes-256-gcm", singleUseKey(key, sealed), sealed.subarray(NONCE_AT, HEADER_BYTES));
  decipher.setAAD(Buffer.from(JSON.stringify(binding)));
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  const plain = decipher.update(sealed.subarray(HEADER_BYTES, -TAG_BYTES));
  try {
    decipher.final();
    return plain;
  } catch {
    return undefined;
  }
}
