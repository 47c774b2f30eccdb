import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { isoCBOR } from "@simplewebauthn/server/helpers";
import { runGatehouse, sendHttp } from "../../support/index.js";

const [PRESENT, VERIFIED, HAS_KEY] = [0x01, 0x04, 0x40];
const sha256 = (data) => createHash("sha256").update(data).digest();
const encoded = (bytes) => Buffer.from(bytes).toString("base64url");

export async function pairingLink(gateway) {
  return new URL((await runGatehouse(["pair"], gateway)).stdout.trim());
}

/** A browser with one passkey, which does what the page does. Set `verifies` to false to leave out the fingerprint. */
export class Phone {
  verifies = true;
  cookie;
  #id = randomBytes(16);
  #keys = generateKeyPairSync("ec", { namedCurve: "P-256" });

  /** `gateway` is the replica that its requests reach. */
  constructor(gateway, { origin }) {
    Object.assign(this, { gateway, origin });
  }

  async send(method, path, body, headers) {
    const reply = await sendHttp(`${this.gateway.origin}/owner/${path}`, {
      method,
      headers: { origin: this.origin, cookie: this.cookie, "content-type": body && "application/json", ...headers },
      body: JSON.stringify(body),
    });
    this.cookie = reply.headers["set-cookie"]?.[0].split(";")[0] ?? this.cookie;
    return reply;
  }

  async pair(link, name = "Ann's phone") {
    const secret = link.hash.split("=")[1];
    const offer = await this.send("POST", "pairing/options", { secret, name });
    if (offer.status !== 200) return offer;
    const { x, y } = this.#keys.publicKey.export({ format: "jwk" });
    const [bytesX, bytesY] = [x, y].map((part) => new Uint8Array(Buffer.from(part, "base64url")));
    const key = new Map([
      [1, 2],
      [3, -7],
      [-1, 1],
      [-2, bytesX],
      [-3, bytesY],
    ]);
    const credential = [Buffer.alloc(16), Buffer.from([0, this.#id.length]), this.#id, isoCBOR.encode(key)];
    const authData = new Uint8Array(Buffer.concat([this.#head(HAS_KEY), ...credential]));
    const attestation = new Map(Object.entries({ fmt: "none", attStmt: new Map(), authData }));
    const answer = this.#answer("create", offer.json, () => ({
      attestationObject: encoded(isoCBOR.encode(attestation)),
    }));
    return this.send("POST", "pairing", { secret, name, answer });
  }

  async signIn() {
    return this.send("POST", "session", this.sign((await this.send("POST", "session/options", {})).json));
  }

  sign(options) {
    const data = this.#head(0);
    return this.#answer("get", options, (client) => ({
      authenticatorData: encoded(data),
      signature: encoded(sign("sha256", Buffer.concat([data, sha256(client)]), this.#keys.privateKey)),
    }));
  }

  /** The header with which this request is confirmed. */
  async signatureFor(path, body) {
    const { options } = (await this.send("POST", path, body)).json;
    return { "gatehouse-signature": JSON.stringify(this.sign(options)) };
  }

  /** Its counter stays 0, as that of a passkey in a keychain does. */
  #head(flags) {
    const all = flags | PRESENT | (this.verifies ? VERIFIED : 0);
    return Buffer.concat([sha256(new URL(this.origin).hostname), Buffer.from([all, 0, 0, 0, 0])]);
  }

  #answer(type, { challenge }, more) {
    const client = JSON.stringify({ type: `webauthn.${type}`, challenge, origin: this.origin });
    const id = encoded(this.#id);
    return { id, rawId: id, type: "public-key", response: { clientDataJSON: encoded(client), ...more(client) } };
  }
}
