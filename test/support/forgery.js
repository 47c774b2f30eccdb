// What somebody could make with a given `secret`, or with the one that a `home` holds. The ledger learns of none of it.
import { mintToken } from "../../src/auth/issuers/embedded-issuer.ts";
import { Sealer } from "../../src/secrets/seal.ts";
import { loadSecrets, Secrets } from "../../src/secrets/secret.ts";

const secretsOf = ({ secret, home }) => (secret ? new Secrets(secret) : loadSecrets({ home }));

export const forgeToken = (source, request) =>
  mintToken(secretsOf(source), { subject: "ann", scopes: [], ttlMs: 60_000, ...request });

export const sealerOf = (source, purpose) => new Sealer(secretsOf(source), purpose);
