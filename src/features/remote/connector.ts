import type { ServerSettings } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import { arrayOf, type Json } from "../../json/json-text.js";
import { sha256Hex } from "../../platform/sha256.js";
import type { Call } from "../../protocol/call.js";
import { type Caller, NOBODY } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/methods.js";
import { ANNOTATION, annotationsAreValid } from "../../protocol/mirrored-params.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import { type Channel, type Connector, type ConnectorHost, type Link, StartError } from "../../upstream/connector.js";
import { AccountCredentials, type Credentials, ExchangedCredentials, HeaderCredentials } from "./credentials.js";
import { faultIn, SignInError } from "./errors.js";
import { RemoteEndpoint } from "./http/endpoint.js";
import type { ReplyBudget } from "./http/reply-budget.js";
import { HttpSession } from "./http/session.js";
import { HttpTransport } from "./http/transport.js";
import { Account } from "./oauth/account.js";
import type { SignInRecords } from "./oauth/records.js";
import { type RemoteSettings, signsIn } from "./settings.js";
import { type Issuers, TokenExchange } from "./token-exchange.js";

/** What the connectors of all remote servers share. */
export interface Shared extends Issuers {
  readonly budget: ReplyBudget;
  readonly records: SignInRecords;
}

/** Opens sessions with a server at a URL, for the pool. */
export class RemoteConnector implements Connector {
  readonly opens = "session";
  readonly identity: unknown;
  readonly personal: boolean;
  readonly anywhere: string;
  readonly admit?: (call: Call) => Promise<void>;
  readonly #endpoint: RemoteEndpoint;
  readonly #credentials: Credentials;
  readonly #exchange: TokenExchange | undefined;
  readonly #account: Account | undefined;
  /** The tool or method whose call asked for a sign-in. The health record says so until the same works. */
  #awaitsSignIn: string | undefined;

  constructor(
    readonly server: ServerSettings,
    remote: RemoteSettings,
    readonly host: ConnectorHost,
    shared: Shared,
  ) {
    const { name } = server;
    const { log } = host;
    const headers = new HeaderCredentials(server, remote);
    if (remote.tokenExchange) {
      this.#exchange = new TokenExchange(name, remote.tokenExchange, shared, log);
      this.#credentials = new ExchangedCredentials(headers, this.#exchange);
      // A caller whose token the issuer will not exchange must not cause a session.
      this.admit = async ({ caller, exchangedToken }) => void (await this.#credentials.of(caller, exchangedToken));
    } else if (signsIn(remote)) {
      const replaced = (): void => {
        this.#clearFault();
        // What a session holds belongs to the account that opened it.
        host.reset();
      };
      const recovered = (): void => this.#clearFault();
      this.#account = new Account({ server: name, remote, records: shared.records, log, replaced, recovered });
      this.#credentials = new AccountCredentials(headers, this.#account);
    } else this.#credentials = headers;
    this.personal = this.#credentials.personal;
    this.identity = remote;
    this.anywhere = sha256Hex(remote.url).slice(0, 16);
    this.#endpoint = new RemoteEndpoint(remote.url, () => host.limits(), shared.budget);
  }

  identityOf(caller: Caller): string {
    return this.#credentials.identityOf(caller);
  }

  async exchangeToken(caller: Caller): Promise<string | undefined> {
    return this.#exchange?.tokenFor(caller);
  }

  async connect(link: Link): Promise<Channel> {
    let session: HttpSession;
    try {
      session = new HttpSession(this.#endpoint, await this.#credentials.of(link.caller ?? NOBODY));
    } catch (error) {
      throw error instanceof GatewayError ? new StartError(faultIn(error)) : error;
    }
    const options = { server: this.server.name, session, link, mirroredParams: this.host.mirroredParams };
    let transport: HttpTransport | undefined;
    return {
      open: (receiver) => {
        transport = new HttpTransport(options, receiver);
        return transport;
      },
      serve: (call, run) => this.#serve(call, run, session, link),
      explain: (fault) => transport?.fault ?? fault,
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.#endpoint.close(), this.#account?.close()]);
  }

  async #serve(call: Call, run: (call: Call) => Promise<Reply>, session: HttpSession, link: Link): Promise<Reply> {
    try {
      const credential = this.#credentials.of(call.caller, call.exchangedToken);
      session.credential = credential instanceof Promise ? await credential : credential;
      const reply = await run(call);
      if (this.#awaitsSignIn !== undefined && this.#awaitsSignIn === subjectOf(call)) this.#clearFault();
      const modernList = call.method === TOOLS.method && link.profile?.dialect !== "legacy";
      return modernList ? withoutUnmirrorable(reply, link) : reply;
    } catch (error) {
      if (error instanceof SignInError && error.reason === "remote_login_required") {
        this.#awaitsSignIn = subjectOf(call);
        this.host.report(error.serverFault);
      }
      throw error;
    }
  }

  #clearFault(): void {
    this.#awaitsSignIn = undefined;
    this.host.report(undefined);
  }
}

function subjectOf({ method, params }: Call): string {
  return `${method} ${params.string("name") ?? ""}`;
}

/** The specification has a client over HTTP leave out a tool whose headers it cannot make. */
function withoutUnmirrorable(reply: Reply, { output }: Link): Reply {
  if (!reply.body.get(TOOLS.field)?.includes(ANNOTATION)) return reply;
  const tools = reply.body.items(TOOLS.field)?.filter((tool) => {
    if (!tool.includes(ANNOTATION) || isMirrorable(tool)) return true;
    const name = quote(JsonObject.from(tool)?.string("name") ?? "");
    output.record("warn", `a tool is left out, because its ${ANNOTATION} is invalid`, name);
    return false;
  });
  return tools ? resultOf(reply.body.with(TOOLS.field, arrayOf(tools))) : reply;
}

function isMirrorable(tool: Json): boolean {
  try {
    return annotationsAreValid(JsonObject.from(tool)?.parsed("inputSchema"));
  } catch {
    // It is nested too deeply to be walked.
    return false;
  }
}
