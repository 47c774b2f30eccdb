import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext, type Server } from "node:tls";
import type { Settings } from "../config/settings.js";
import { stampAt } from "../platform/files.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";

/** The last part of its life, in which a certificate should long have been renewed. */
const OVERDUE_SHARE = 0.1;

type Files = NonNullable<Settings["tls"]>;

interface Pair {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly validFrom: number;
  readonly validTo: number;
}

/**
 * The listener's certificate. Its files are looked at when a connection arrives, which follows a renewal however it is
 * written and costs an idle gateway nothing. Open connections keep the certificate that they began with.
 */
export class Certificate {
  #pair: Pair;
  #stamp: string | undefined;
  /** Why the files as they are now are not served. */
  #mistake: string | undefined;
  #server: Server | undefined;

  constructor(
    readonly files: Files,
    readonly log: Log,
  ) {
    this.#stamp = stampOf(files);
    try {
      this.#pair = readPair(files);
    } catch (error) {
      throw new SetupError(
        `--tls-cert and --tls-key must name a PEM certificate and its unencrypted key (${messageOf(error)}).`,
      );
    }
  }

  get pair(): Pair {
    this.#look();
    return this.#pair;
  }

  get concern(): { level: "warning" | "failing"; text: string } | undefined {
    const { validFrom, validTo } = this.pair;
    const leftMs = validTo - Date.now();
    const end = `${new Date(validTo).toISOString().slice(0, 16)}Z`;
    const remedy = this.#mistake ?? `Renew ${this.files.certFile}`;
    if (leftMs <= 0) return { level: "failing", text: `The TLS certificate expired at ${end}. ${remedy}` };
    if (leftMs < OVERDUE_SHARE * (validTo - validFrom))
      return { level: "warning", text: `The TLS certificate expires at ${end}. ${remedy}` };
    return this.#mistake === undefined ? undefined : { level: "warning", text: this.#mistake };
  }

  serveOn(server: Server): void {
    this.#server = server;
    server.prependListener("connection", () => this.#look());
  }

  /** A pair that cannot be used changes nothing. */
  #look(): void {
    const stamp = stampOf(this.files);
    if (stamp === this.#stamp) return;
    this.#stamp = stamp;
    try {
      const pair = readPair(this.files);
      this.#server?.setSecureContext({ cert: pair.cert, key: pair.key });
      this.#pair = pair;
      this.#mistake = undefined;
      this.log.info({ expires: new Date(pair.validTo).toISOString() }, "the TLS certificate has been read again");
    } catch (error) {
      // A file that could not be read may be readable next time, with no change to it.
      if ((error as NodeJS.ErrnoException).syscall) this.#stamp = undefined;
      const mistake = `The TLS certificate's files cannot be used (${messageOf(error)}), so the earlier one is served`;
      if (mistake !== this.#mistake) this.log.warn({}, mistake);
      this.#mistake = mistake;
    }
  }
}

function readPair({ certFile, keyFile }: Files): Pair {
  const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)];
  createSecureContext({ cert, key });
  // OpenSSL takes a key of another type than the certificate's without a word.
  const leaf = new X509Certificate(cert);
  if (!leaf.checkPrivateKey(createPrivateKey(key))) throw new Error("the key is not the certificate's");
  return { cert, key, validFrom: Date.parse(leaf.validFrom), validTo: Date.parse(leaf.validTo) };
}

function stampOf({ certFile, keyFile }: Files): string {
  return `${stampAt(certFile)}, ${stampAt(keyFile)}`;
}
