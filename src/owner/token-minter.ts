import { DEFAULT_PORT } from "../config/addresses.js";
import type { Sources } from "../config/load-settings.js";
import type { Settings } from "../config/settings.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import { loadSecrets } from "../secrets/secret.js";
import type { AccessActions } from "./access-actions.js";
import type { OwnerClient } from "./actions.js";
import { ControlClient, severalGateways } from "./control-client.js";
import type { Issuing, StatusActions } from "./status-actions.js";
import { issueOwnerToken, issueToken, type NewToken, type OwnerTokenRequest, type TokenRequest } from "./tokens.js";

const WAIT_MS = 3000;

type Client = ControlClient<AccessActions & StatusActions>;
type Running = Issuing & { readonly client: Client };
type Offline = (settings: Settings, work: (owner: OwnerClient<AccessActions>) => Promise<void>) => Promise<void>;

/** Makes tokens outside the gateway's process: for the running gateway's URL, and on record where it will look. */
export class TokenMinter {
  /** What went wrong without failing the token. */
  readonly warnings: string[] = [];

  private constructor(
    readonly settings: Settings,
    readonly offline: Offline,
    readonly gateway?: Running,
  ) {}

  static async open({ flags, env }: Sources, settings: Settings, offline: Offline): Promise<TokenMinter> {
    const clients: Client[] = await ControlClient.all(settings.home, undefined, WAIT_MS);
    if (settings.publicUrl !== undefined) {
      const running = await Promise.all(clients.map((client) => describe(client).catch(() => undefined)));
      return new TokenMinter(
        settings,
        offline,
        running.find((gateway) => gateway?.publicUrl === settings.publicUrl),
      );
    }
    const portNamed = flags.port !== undefined || Boolean(env.GATEHOUSE_PORT) || settings.port !== DEFAULT_PORT;
    const client = pick(clients, portNamed ? settings.port : undefined);
    if (!client) return new TokenMinter(settings, offline);
    try {
      const gateway = await describe(client);
      return new TokenMinter({ ...settings, publicUrl: gateway.publicUrl }, offline, gateway);
    } catch (error) {
      const minter = new TokenMinter({ ...settings, port: client.socket.port }, offline);
      minter.warnings.push(`the token is for the local address, because ${messageOf(error)}`);
      return minter;
    }
  }

  /** `client` is what `gatehouse access` will call its holder. */
  async issue(request: TokenRequest, client: string): Promise<string> {
    const made = await issueToken(this.settings, client, request, this.gateway?.servers);
    if (this.gateway?.embedded === false)
      this.warnings.push("the running gateway takes no embedded token, since it has --issuer or --no-auth.");
    if (this.gateway?.awaitsTunnel)
      this.warnings.push("the tunnel has no URL yet, and this token ends when it has. Make another then.");
    return this.#record(made);
  }

  async issueForOwner(request: OwnerTokenRequest): Promise<string> {
    const made = issueOwnerToken(loadSecrets(this.settings), "gatehouse token", request);
    if (this.gateway?.adminUrl === null)
      this.warnings.push("the running gateway has no status page. Start it with --admin-port.");
    return this.#record(made);
  }

  async #record({ token, issued }: NewToken): Promise<string> {
    if (this.gateway?.keyIds.includes(issued.terms.keyId ?? "") === false) {
      this.warnings.push(
        "the running gateway has another secret, and will refuse this token. Set its GATEHOUSE_SECRET here.",
      );
    }
    try {
      const record = (owner: OwnerClient<AccessActions>): Promise<void> => owner.ask("recordToken", issued);
      const recorded = this.gateway ? record(this.gateway.client) : this.offline(this.settings, record);
      // Where Redis is away, the home will do.
      await recorded.catch(() => this.offline({ ...this.settings, redisUrl: undefined }, record));
    } catch (error) {
      if (!loadSecrets(this.settings).outsideHome)
        throw new SetupError(`no token was made, since it would work only once it is recorded. ${messageOf(error)}`);
      this.warnings.push(`the token works, but \`gatehouse access\` will not list it. ${messageOf(error)}`);
    }
    return token;
  }
}

/** Among several, the usual port is meant unless another is named. */
function pick(clients: readonly Client[], port: number | undefined): Client | undefined {
  if (port === undefined && clients.length <= 1) return clients[0];
  const found = clients.filter(({ socket }) => socket.port === (port ?? DEFAULT_PORT));
  if (found.length > 1) throw severalGateways(found);
  if (found.length === 0 && port === undefined) throw severalGateways(clients);
  return found[0];
}

async function describe(client: Client): Promise<Running> {
  return { ...(await client.ask("issuing")), client };
}
