import { randomBytes, randomUUID } from "node:crypto";
import { GRANTS, grantOf, hashOf } from "../../auth/grant-records.js";
import type { Host } from "../../host/host.js";
import type { Grant } from "../../protocol/caller.js";
import { GatewayError } from "../../protocol/errors.js";
import { type Draft, lastingKind, perishableKind } from "../../storage/ledger/ledger.js";

export const LINK_MS = 10 * 60_000;
export const SESSION_MS = 12 * 3_600_000;
/** Of a device's row in `gatehouse access`. */
const SUBJECT = "owner";

/** A passkey's public half. The bytes are in base64url. */
export interface Passkey {
  readonly id: string;
  readonly publicKey: string;
  readonly counter: number;
  readonly transports: readonly string[];
}

export interface Device {
  readonly grant: Grant;
  /** The host name that its passkey belongs to. */
  readonly hostname: string;
  readonly passkey: Passkey;
}

/** A signature that has been verified, though it may have been used before. */
export interface Signed {
  readonly device: Device;
  readonly challenge: string;
  readonly counter: number;
  /** From then on, no replica takes the challenge. */
  readonly expires: number;
}

interface Link {
  readonly origin: string;
  readonly created: number;
}

// A link's secret and a cookie are random, and are held as hashes, so a copy of the home gives neither.

/** By the id of the grant. */
const DEVICES = lastingKind<Device>("device");
const LINKS = perishableKind<Link>("pairing-link");
const SESSIONS = perishableKind<{ readonly device: string; readonly origin: string }>("device-session");
/** Challenges that have been answered, until they lapse. */
const ANSWERED = lastingKind<true>("passkey-challenge");

/** The paired devices, the links that pair one, and the sessions of those that have signed in. */
export class Devices {
  constructor(readonly host: Pick<Host, "ledger" | "grants">) {}

  pairedAt({ hostname }: URL): Device[] {
    const { ledger, grants } = this.host;
    const all = [...ledger.peekAll(DEVICES).values()].map(({ value }) => value);
    return all.filter((device) => device.hostname === hostname && !grants.hasEnded(device.grant));
  }

  /** Whether there is a pairing, or a link that could make one. */
  inUseAt(site: URL): boolean {
    const links = [...this.host.ledger.peekAll(LINKS).values()];
    return links.some(({ value }) => this.#isGood(value, site)) || this.pairedAt(site).length > 0;
  }

  /** Gives the link's secret. */
  async makeLink({ origin }: URL): Promise<string> {
    const secret = randomBytes(24).toString("base64url");
    const value = { origin, created: this.host.grants.now(SUBJECT) };
    await this.host.ledger.update(LINKS, hashOf(secret), () => ({ value, expires: Date.now() + LINK_MS }));
    return secret;
  }

  async requireLink(site: URL, secret: string): Promise<void> {
    if (!this.#isGood((await this.host.ledger.get(LINKS, hashOf(secret)))?.value, site)) throw spentLink();
  }

  /** Spends the link, and gives the new device and the cookie of its first session. */
  pair(site: URL, secret: string, name: string, passkey: Passkey): Promise<{ device: Device; cookie: string }> {
    const created = this.host.grants.now(SUBJECT);
    const row = { kind: "device", subject: SUBJECT, client: name, scopes: [], resource: null, created, lastSeen: null };
    const device = { grant: grantOf(randomUUID(), row), hostname: site.hostname, passkey };
    return this.host.ledger.change(LINKS.name, (draft) => {
      if (!this.#isGood(draft.get(LINKS, hashOf(secret))?.value, site)) throw spentLink();
      draft.set(LINKS, hashOf(secret), null);
      draft.set(GRANTS, device.grant.id, { value: { ...row, host: site.hostname } });
      draft.set(DEVICES, device.grant.id, { value: device });
      return { device, cookie: startSession(draft, site, device) };
    });
  }

  /** Records a good signature, so that it counts once. */
  spend(signed: Signed): Promise<void> {
    return this.host.ledger.change(turnOf(signed), (draft) => this.#spend(draft, signed));
  }

  /** Spends the signature, and gives the cookie of a new session. */
  signIn(site: URL, signed: Signed): Promise<string> {
    return this.host.ledger.change(turnOf(signed), (draft) => {
      this.#spend(draft, signed);
      return startSession(draft, site, signed.device);
    });
  }

  async signedIn(site: URL, cookie: string): Promise<Device | undefined> {
    const { ledger } = this.host;
    // Another replica may have begun or ended it a moment ago. While Redis is away, the page must open to say so.
    if (!ledger.problem) await ledger.refresh().catch(() => {});
    const session = ledger.peek(SESSIONS, hashOf(cookie))?.value;
    if (session?.origin !== site.origin) return undefined;
    return this.pairedAt(site).find(({ grant }) => grant.id === session.device);
  }

  async signOut(cookie: string): Promise<void> {
    await this.host.ledger.update(SESSIONS, hashOf(cookie), () => null, { insist: true });
  }

  #spend(draft: Draft, { device, challenge, counter, expires }: Signed): void {
    const { id } = device.grant;
    const row = draft.get(GRANTS, id)?.value;
    if (!row || this.host.grants.hasEnded(device.grant))
      throw new GatewayError("passkey_refused", "This device is no longer paired.");
    if (draft.get(ANSWERED, hashOf(challenge)))
      throw new GatewayError("passkey_refused", "That signature has been used.");
    draft.set(ANSWERED, hashOf(challenge), { value: true, expires });
    draft.set(DEVICES, id, { value: { ...device, passkey: { ...device.passkey, counter } } });
    draft.set(GRANTS, id, { value: { ...row, lastSeen: Date.now() } });
  }

  /** `revoke --subject owner` ends the links too, for one that was sent to the wrong place. */
  #isGood(link: Link | undefined, site: URL): boolean {
    return link?.origin === site.origin && link.created > this.host.grants.revokedAt(SUBJECT);
  }
}

function turnOf({ device }: Signed): string {
  return `${DEVICES.name}/${device.grant.id}`;
}

function startSession(draft: Draft, { origin }: URL, { grant }: Device): string {
  const cookie = randomBytes(32).toString("base64url");
  draft.set(SESSIONS, hashOf(cookie), { value: { device: grant.id, origin }, expires: Date.now() + SESSION_MS });
  return cookie;
}

function spentLink(): GatewayError {
  const remedy = "Run `gatehouse pair` for a new one.";
  return new GatewayError("passkey_refused", "This link has been used, or has lapsed.", { remedy });
}
