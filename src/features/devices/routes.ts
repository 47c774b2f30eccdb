import type { PublicKeyCredentialRequestOptionsJSON } from "@simplewebauthn/server";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import * as z from "zod";
import type { Host } from "../../host/host.js";
import { noteError } from "../../http/outcome.js";
import { parseObject } from "../../json/parse-object.js";
import type { Actor } from "../../owner/actions.js";
import { explain, pageRoutes, refuse } from "../../owner/page-routes.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { LedgerError } from "../../storage/ledger/ledger.js";
import { type Device, type Devices, SESSION_MS } from "./devices.js";
import { Passkeys } from "./passkeys.js";
import { siteOf } from "./site.js";

const COOKIE = "gatehouse_device";
const SIGNATURE_HEADER = "gatehouse-signature";
const SIGN_IN = ["sign-in"];

const pairing = z.object({
  secret: z.string(),
  name: z.string().trim().min(1).max(60),
  answer: z.unknown().optional(),
});

/** Without a pairing, the public listener answers as it does for any unknown path. */
class Unpaired extends GatewayError {
  constructor() {
    super("route_unknown", "Nothing is served at that path with that method.");
  }
}

class SignatureRequired extends GatewayError {
  constructor(readonly options: PublicKeyCredentialRequestOptionsJSON) {
    super("signature_required", "This gives somebody access.");
  }
}

/** The owner's page at the public URL. Only a passkey opens it, and no token is even read. */
export class OwnerRoutes {
  readonly #passkeys: Passkeys;

  constructor(
    readonly host: Host,
    readonly devices: Devices,
  ) {
    this.#passkeys = new Passkeys(host.secrets);
  }

  readonly register = async (app: FastifyInstance): Promise<void> => {
    const { actions, collect, log } = this.host;
    app.addHook("onRequest", async () => void this.#site());
    app.setErrorHandler((cause, { record }, reply) => {
      if (cause instanceof Unpaired) throw cause;
      if (cause instanceof SignatureRequired) return refuse(reply, cause, { options: cause.options });
      // What the ledger says of its problem is for the owner, and may name a path.
      const error = explain(
        cause instanceof LedgerError ? new LedgerError("The ledger cannot be used now.") : cause,
        log,
      );
      if (error.reason === "passkey_refused") noteError(record, error);
      refuse(reply, error);
    });
    await pageRoutes(app, { actions, pages: collect("page"), authenticate: (request) => this.#authenticate(request) });
    app.post("/pairing/options", (request) => this.#offerPairing(request));
    app.post("/pairing", (request, reply) => this.#pair(request, reply));
    app.post("/session/options", async (request) => {
      const site = this.#requireOwnPage(request);
      return this.#passkeys.requestOptions(site, SIGN_IN, this.devices.pairedAt(site));
    });
    app.post("/session", (request, reply) => this.#signIn(request, reply));
    app.delete("/session", async (request, reply) => {
      const site = this.#requireOwnPage(request);
      const cookie = cookieOf(request, site);
      // The ledger's writes queue up, so a stranger must not be able to start one.
      if (cookie && (await this.devices.signedIn(site, cookie))) await this.devices.signOut(cookie);
      return sendCookie(reply, site, "");
    });
  };

  #site(): URL {
    const site = siteOf(this.host);
    // Until the ledger has been read, nobody knows whether there is a pairing.
    if (typeof site === "string" || (this.host.ledger.ready && !this.devices.inUseAt(site))) throw new Unpaired();
    return site;
  }

  /** A browser sends the cookie from a sibling's page too, such as one on another port of localhost. */
  #requireOwnPage({ method, headers: { origin } }: FastifyRequest): URL {
    const site = this.#site();
    // The part of the ledger that cannot be read may hold this device's revocation.
    if (this.host.grants.problem !== undefined) throw new LedgerError(this.host.grants.problem);
    if (origin === site.origin || (origin === undefined && method === "GET")) return site;
    throw new GatewayError("origin_refused", "Only the owner's own page may ask this.", {
      remedy: `Open ${site.href}.`,
    });
  }

  async #offerPairing(request: FastifyRequest): Promise<object> {
    const site = this.#requireOwnPage(request);
    const { secret, name } = readPairing(request);
    await this.devices.requireLink(site, secret);
    return this.#passkeys.creationOptions(site, ["pair", secret], name);
  }

  async #pair(request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
    const site = this.#requireOwnPage(request);
    const { secret, name, answer } = readPairing(request);
    await this.devices.requireLink(site, secret);
    const passkey = await this.#passkeys.register(site, ["pair", secret], answer);
    const { device, cookie } = await this.devices.pair(site, secret, name, passkey);
    this.#audit("paired", device, request);
    const text = `The device ${quote(name)} has been paired, and can now approve calls.`;
    this.host.events.emit("news", { kind: "pairing", title: "A device was paired", text });
    this.host.log.warn(
      { id: device.grant.id, device: name },
      "a device was paired. If it is not yours, run: gatehouse access",
    );
    return sendCookie(reply, site, cookie);
  }

  async #signIn(request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> {
    const site = this.#requireOwnPage(request);
    const signed = await this.#passkeys.verify(site, SIGN_IN, this.devices.pairedAt(site), request.body);
    const cookie = await this.devices.signIn(site, signed);
    this.#audit("signed-in", signed.device, request);
    return sendCookie(reply, site, cookie);
  }

  async #authenticate(request: FastifyRequest): Promise<Actor> {
    const site = this.#requireOwnPage(request);
    const cookie = cookieOf(request, site);
    const device = cookie && (await this.devices.signedIn(site, cookie));
    if (!device) throw new GatewayError("passkey_required", "Nobody is signed in here.");
    const confirm = async (action: string, input: unknown): Promise<void> => {
      const purpose = ["action", cookie, action, JSON.stringify(input ?? null)];
      const signature = request.headers[SIGNATURE_HEADER];
      if (typeof signature !== "string")
        throw new SignatureRequired(this.#passkeys.requestOptions(site, purpose, [device]));
      await this.devices.spend(await this.#passkeys.verify(site, purpose, [device], parseObject(signature)));
    };
    return { role: "owner", by: "device", tokenId: device.grant.id, confirm };
  }

  #audit(outcome: string, { grant: { id, subject, client } }: Device, { record: { address } }: FastifyRequest): void {
    this.host.events.emit("audit", { event: "device", outcome, id, subject, client, address });
  }
}

function readPairing({ body }: FastifyRequest): z.output<typeof pairing> {
  const { data } = pairing.safeParse(body);
  if (data) return data;
  const remedy = "Send the link's `secret`, and a `name` of at most 60 characters.";
  throw new GatewayError("params_invalid", "The request does not fit a pairing.", { remedy });
}

/** The prefix keeps a page on plain HTTP from planting one. */
function cookieName({ protocol }: URL): string {
  return protocol === "https:" ? `__Secure-${COOKIE}` : COOKIE;
}

function cookieOf({ headers }: FastifyRequest, site: URL): string | undefined {
  return new RegExp(`(?:^|; *)${cookieName(site)}=([\\w-]+)`).exec(headers.cookie ?? "")?.[1];
}

/** An empty value takes the cookie away. */
function sendCookie(reply: FastifyReply, site: URL, value: string): FastifyReply {
  const terms = [
    `Path=${site.pathname.slice(0, -1)}`,
    `Max-Age=${value ? SESSION_MS / 1000 : 0}`,
    "HttpOnly",
    "SameSite=Strict",
  ];
  if (site.protocol === "https:") terms.push("Secure");
  return reply
    .header("set-cookie", [`${cookieName(site)}=${value}`, ...terms].join("; "))
    .code(204)
    .send();
}
