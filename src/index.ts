import { SCHEMA } from "./app/features.js";
import { startReplica } from "./app/replica.js";
import type { Options } from "./config/settings.js";
import { endpointPath } from "./http/endpoints.js";
import { giveLookOnlyToken, giveOwnerToken, giveToken, type TokenRequest } from "./owner/tokens.js";
import { SetupError } from "./protocol/errors.js";

const HOLDER = "a program";

/** The keys of the configuration file, and `config` for a file's path. `GATEHOUSE_*` variables fill in the rest. */
export type GatewayOptions = Options & {
  /** One server to serve under its own names: what follows `--` on the command line. */
  readonly command?: readonly string[] | undefined;
  /** Takes the place of `GATEHOUSE_SECRET`. */
  readonly secret?: string | undefined;
};

export interface RunningGateway {
  /** The MCP endpoint, as clients see it. */
  readonly url: string;
  readonly port: number;
  /** Where the status page and `/metrics` are, if `adminPort` was given. */
  readonly adminUrl: string | undefined;
  /** Makes a token of the embedded issuer. */
  token(request: TokenRequest): Promise<string>;
  /** Makes a token that can look at the status page, and lasts twelve hours. */
  adminToken(): string;
  /** Makes one that can also approve calls and revoke access there. */
  ownerToken(): Promise<string>;
  /** Lets running calls finish, ends every worker and frees the ports. It may be called again. */
  stop(): Promise<void>;
}

/** Resolves once the gateway listens, and its tunnel is ready. Signals are left to the program, which should call `stop`. */
export async function startGateway({ command, secret, ...flags }: GatewayOptions = {}): Promise<RunningGateway> {
  if (command !== undefined && !(Array.isArray(command) && command.every((word) => typeof word === "string")))
    throw new SetupError('option command must be a list of words, such as ["node", "server.js"].');
  if (secret !== undefined && typeof secret !== "string")
    throw new SetupError("option secret must be text, of 32 bytes or more.");
  const env = secret === undefined ? process.env : { ...process.env, GATEHOUSE_SECRET: secret };
  const { host, admin, ready, close } = await startReplica({ schema: SCHEMA, flags, command, env }, false);
  const { http, address, log } = host;
  await ready.catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return {
    get url() {
      return address.url + endpointPath(undefined);
    },
    port: http.port,
    adminUrl: admin?.url,
    token: (request) => giveToken(host, HOLDER, request),
    ownerToken: () => giveOwnerToken(host, HOLDER),
    adminToken: () => giveLookOnlyToken(host, HOLDER),
    async stop() {
      await close();
      log.flush();
    },
  };
}
