import type { Commands } from "../app/commands.js";
import { plainSettings } from "../app/plain-settings.js";
import { type IssuedToken, recordToken } from "../auth/tokens/access-records.js";
import { DEFAULT_PORT } from "../config/addresses.js";
import type { Sources } from "../config/load-settings.js";
import { messageOf } from "../protocol/errors.js";
import { SILENT_LOG } from "../protocol/log.js";
import { loadSecrets } from "../secrets/secret.js";
import type { StorageSettings } from "../storage/storage.js";
import { ControlClient, severalGateways } from "./control-client.js";
import { describeToken, issueOwnerToken, issueToken, type TokenRequest, type TokenSettings } from "./tokens.js";

const WAIT_MS = 3000;

type Running = ReturnType<Commands["issuing"]> & { readonly client: ControlClient };

/** Makes tokens outside the gateway's process: for the running gateway's URL, and on record where it will look. */
export class TokenMinter {
  /** What went wrong without failing the token. */
  readonly warnings: string[] = [];

  private constructor(
    readonly settings: TokenSettings,
    readonly gateway: Running | undefined,
  ) {}

  static async open(sources: Sources): Promise<TokenMinter> {
    const { flags, env } = sources;
    const settings =
      plainSettings(sources) ?? (await import("../config/load-settings.js")).loadSettings(sources).settings;
    const clients = await ControlClient.all(settings.home, undefined, WAIT_MS);
    if (settings.publicUrl !== undefined) {
      const running = await Promise.all(clients.map((client) => describe(client).catch(() => undefined)));
      return new TokenMinter(
        settings,
        running.find((gateway) => gateway?.publicUrl === settings.publicUrl),
      );
    }
    const portNamed = flags.port !== undefined || Boolean(env.GATEHOUSE_PORT) || settings.port !== DEFAULT_PORT;
    const client = pick(clients, portNamed ? settings.port : undefined);
    if (!client) return new TokenMinter(settings, undefined);
    try {
      const gateway = await describe(client);
      return new TokenMinter({ ...settings, publicUrl: gateway.publicUrl }, gateway);
    } catch (error) {
      const minter = new TokenMinter({ ...settings, port: client.socket.port }, undefined);
      minter.warnings.push(`the token is for the local address, because ${messageOf(error)}`);
      return minter;
    }
  }

  /** `client` is what `gatehouse access` will call its holder. */
  async issue(request: TokenRequest, client: string): Promise<string> {
    const token = await issueToken(this.settings, request);
    const issued = describeToken(token, client, loadSecrets(this.settings));
    if (this.gateway?.embedded === false)
      this.warnings.push("the running gateway takes no embedded token, since it has --issuer or --no-auth.");
    if (this.gateway?.awaitsTunnel)
      this.warnings.push("the tunnel has no URL yet, and this token ends when it has. Make another then.");
    await this.#record(issued);
    return token;
  }

  async issueForOwner(request: { subject: string | undefined; ttlMs: number }): Promise<string> {
    const { token, issued } = issueOwnerToken(loadSecrets(this.settings), "gatehouse token", request);
    if (this.gateway?.adminUrl === null)
      this.warnings.push("the running gateway has no status page. Start it with --admin-port.");
    await this.#record(issued);
    return token;
  }

  async #record(issued: IssuedToken): Promise<void> {
    if (this.gateway?.keyIds.includes(issued.value.keyId ?? "") === false) {
      this.warnings.push(
        "the running gateway has another secret, and will refuse this token. Set its GATEHOUSE_SECRET here.",
      );
    }
    try {
      const recorded = this.gateway ? this.gateway.client.ask("recordToken", issued) : record(this.settings, issued);
      // Where Redis is away, the home will do.
      await recorded.catch(() => record({ home: this.settings.home }, issued));
    } catch (error) {
      this.warnings.push(`the token works, but \`gatehouse access\` will not list it. ${messageOf(error)}`);
    }
  }
}

async function record(settings: StorageSettings, issued: IssuedToken): Promise<void> {
  const { openStorage } = await import("../storage/storage.js");
  const { ledger, close } = await openStorage(settings, SILENT_LOG);
  await recordToken(ledger, issued).finally(close);
}

/** Among several, the usual port is meant unless another is named. */
function pick(clients: readonly ControlClient[], port: number | undefined): ControlClient | undefined {
  if (port === undefined && clients.length <= 1) return clients[0];
  const found = clients.filter(({ socket }) => socket.port === (port ?? DEFAULT_PORT));
  if (found.length > 1) throw severalGateways(found);
  if (found.length === 0 && port === undefined) throw severalGateways(clients);
  return found[0];
}

async function describe(client: ControlClient): Promise<Running> {
  return { ...(await client.ask("issuing")), client };
}
