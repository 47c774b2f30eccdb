// What the ledger keeps of the owner's sign-ins to remote servers. Each record is under its server's name.

import { sameIssuer } from "../../../config/addresses.js";
import { Sealer } from "../../../secrets/seal.js";
import type { Secrets } from "../../../secrets/secret.js";
import {
  type Entry,
  type Ledger,
  lastingKind,
  type RecordKind,
  type WriteOptions,
} from "../../../storage/ledger/ledger.js";
import type { RemoteSettings } from "../settings.js";
import type { Client, Tokens } from "./client.js";
import type { Authority } from "./discovery.js";

const VERSION = 1;

interface Keeper {
  readonly ledger: Ledger;
  readonly secrets: Secrets;
}

interface Sealed {
  readonly version: number;
  readonly sealed: string;
}

export interface SignIn {
  /** Stays the same across refreshes. */
  readonly id: string;
  /** The URL of the server's entry. The tokens go nowhere else. */
  readonly url: string;
  readonly authority: Authority;
  readonly client: Client;
  /** Whether the client is the entry's, and was not registered by the gateway. */
  readonly preset: boolean;
  /** Those that were asked for, or else those that the issuer gave by default. */
  readonly scopes: readonly string[];
  /** Absent once the issuer has said that the grant has ended. */
  readonly tokens?: Tokens | undefined;
}

/** What a server has said, in refusing calls, that the next sign-in must know. */
export interface Demands {
  readonly url: string;
  /** Those that a token lacked. */
  readonly scopes: readonly string[];
  /** Those that other challenges named. They are often all that there are, so `oauth.scopes` takes their place. */
  readonly offered?: readonly string[];
  readonly resourceMetadata?: string | undefined;
}

/** Records of one kind, sealed, since they hold tokens, and a URL may hold a key. */
export class SealedRecords<T> {
  readonly #kind: RecordKind<Sealed>;
  readonly ledger: Ledger;

  constructor(
    kind: string,
    readonly host: Keeper,
  ) {
    this.#kind = lastingKind<Sealed>(kind);
    this.ledger = host.ledger;
  }

  /** A command that touches no sign-in must not need the secret. */
  get #sealer(): Sealer {
    return new Sealer(this.host.secrets, "remote");
  }

  /** From the copy in memory. */
  peek(name: string): T | undefined {
    return this.#open(name, this.ledger.peek(this.#kind, name));
  }

  async get(name: string): Promise<T | undefined> {
    return this.#open(name, await this.ledger.get(this.#kind, name));
  }

  /** `edit` gives the new value, null to remove it, or undefined to leave it. */
  async update(
    name: string,
    edit: (current: T | undefined) => T | null | undefined,
    options?: WriteOptions,
  ): Promise<void> {
    await this.ledger.update(
      this.#kind,
      name,
      (current) => {
        const value = edit(this.#open(name, current));
        if (value === null || value === undefined) return value as null | undefined;
        const sealed = this.#sealer.seal(value, [this.#kind.name, name], Number.POSITIVE_INFINITY);
        return { value: { version: VERSION, sealed } };
      },
      options,
    );
  }

  /** Gives the function that stops it. */
  watch(name: string, listener: () => void): () => void {
    return this.ledger.watch(this.#kind, (key) => key === name && listener());
  }

  #open(name: string, entry: Entry<Sealed> | undefined): T | undefined {
    return entry?.value.version === VERSION
      ? this.#sealer.open(entry.value.sealed, [this.#kind.name, name])
      : undefined;
  }
}

export class SignInRecords {
  readonly signIns: SealedRecords<SignIn>;
  readonly demands: SealedRecords<Demands>;

  readonly ledger: Ledger;

  constructor(host: Keeper) {
    this.ledger = host.ledger;
    this.signIns = new SealedRecords("remote-sign-in", host);
    this.demands = new SealedRecords("remote-demands", host);
  }
}

/** Whether a sign-in was made for what the entry now names. */
export function isFor({ url, oauth }: RemoteSettings, signIn: SignIn): boolean {
  const issuerFits = !oauth?.issuer || sameIssuer(oauth.issuer, signIn.authority.metadata.issuer);
  return signIn.url === url && issuerFits;
}

/** The entry's secret may have been changed since the sign-in. */
export function clientOf({ client }: SignIn, remote: RemoteSettings | undefined): Client {
  const { clientId, clientSecret } = remote?.oauth ?? {};
  return clientId === client.id && clientSecret !== undefined ? { ...client, secret: clientSecret } : client;
}
