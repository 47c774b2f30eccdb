import { randomBytes } from "node:crypto";
import type {
  AuthenticationResponseJSON,
  PublicKeyCredentialCreationOptionsJSON,
  PublicKeyCredentialRequestOptionsJSON,
  RegistrationResponseJSON,
} from "@simplewebauthn/server";
import { GatewayError, messageOf, quote } from "../../protocol/errors.js";
import { Sealer } from "../../secrets/seal.js";
import type { Secrets } from "../../secrets/secret.js";
import type { Device, Passkey, Signed } from "./devices.js";

const CHALLENGE_MS = 2 * 60_000;
/** A first passkey may take a while to set up. */
const REGISTRATION_MS = 10 * 60_000;
/** EdDSA, ES256 and RS256. */
const ALGORITHMS = [-8, -7, -257];

/** What a challenge is good for, and so what a signature over it says. */
export type Purpose = readonly string[];

/** WebAuthn, always with user verification. A challenge is a seal, so asking for one stores nothing. */
export class Passkeys {
  readonly #sealer: Sealer;

  constructor(secrets: Secrets) {
    this.#sealer = new Sealer(secrets, "passkey");
  }

  creationOptions(site: URL, purpose: Purpose, name: string): PublicKeyCredentialCreationOptionsJSON {
    return {
      rp: { id: site.hostname, name: "Gatehouse" },
      // With one id for all, a shared keychain would replace one device's passkey with the next one's.
      user: { id: randomBytes(16).toString("base64url"), name: `Gatehouse (${name})`, displayName: name },
      challenge: this.#sealer.seal(true, [site.origin, ...purpose], REGISTRATION_MS),
      pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
      attestation: "none",
      timeout: REGISTRATION_MS,
    };
  }

  register(site: URL, purpose: Purpose, answer: unknown): Promise<Passkey> {
    return checked(async ({ verifyRegistrationResponse }) => {
      const response = answer as RegistrationResponseJSON;
      const options = { response, supportedAlgorithmIDs: ALGORITHMS, ...this.#expected(site, purpose) };
      const { registrationInfo } = await verifyRegistrationResponse(options);
      if (!registrationInfo) return undefined;
      const { id, publicKey, counter, transports = [] } = registrationInfo.credential;
      return {
        id,
        counter,
        publicKey: Buffer.from(publicKey).toString("base64url"),
        transports: transports.map(String),
      };
    });
  }

  requestOptions(site: URL, purpose: Purpose, devices: readonly Device[]): PublicKeyCredentialRequestOptionsJSON {
    return {
      rpId: site.hostname,
      challenge: this.#sealer.seal(true, [site.origin, ...purpose], CHALLENGE_MS),
      allowCredentials: devices.map(({ passkey: { id, transports } }) => ({
        type: "public-key",
        id,
        transports: transports as [],
      })),
      userVerification: "required",
      timeout: CHALLENGE_MS,
    };
  }

  /** Says which of `devices` has signed for this purpose. Whether the signature is new is for the ledger to say. */
  verify(site: URL, purpose: Purpose, devices: readonly Device[], answer: unknown): Promise<Signed> {
    return checked(async ({ verifyAuthenticationResponse }) => {
      const response = answer as AuthenticationResponseJSON;
      const device = devices.find(({ passkey }) => passkey.id === response.id);
      if (!device) return undefined;
      const { id, counter, publicKey } = device.passkey;
      const credential = { id, counter, publicKey: new Uint8Array(Buffer.from(publicKey, "base64url")) };
      const options = { response, credential, ...this.#expected(site, purpose) };
      const { verified, authenticationInfo } = await verifyAuthenticationResponse(options);
      if (!verified) return undefined;
      const { challenge } = JSON.parse(Buffer.from(response.response.clientDataJSON, "base64url").toString());
      // Replicas' clocks differ.
      return { device, challenge, counter: authenticationInfo.newCounter, expires: Date.now() + 5 * CHALLENGE_MS };
    });
  }

  #expected({ origin, hostname }: URL, purpose: Purpose): Expected {
    const expectedChallenge = (challenge: string): boolean =>
      this.#sealer.open(challenge, [origin, ...purpose]) === true;
    return { expectedChallenge, expectedOrigin: origin, expectedRPID: hostname, requireUserVerification: true };
  }
}

interface Expected {
  expectedChallenge(challenge: string): boolean;
  readonly expectedOrigin: string;
  readonly expectedRPID: string;
  readonly requireUserVerification: true;
}

/** Loads the library, which is large. Whatever the browser sent, `check` gives a result or this refuses. */
async function checked<T>(
  check: (library: typeof import("@simplewebauthn/server")) => Promise<T | undefined>,
): Promise<T> {
  const library = await import("@simplewebauthn/server");
  const result = await check(library).catch((error: unknown) => {
    throw new GatewayError("passkey_refused", `The passkey's answer is not valid: ${quote(messageOf(error))}.`);
  });
  if (result) return result;
  throw new GatewayError("passkey_refused", "That is not the signature of a paired device.");
}
