import { randomBytes } from "node:crypto";
import type { ServerSettings } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import { arrayOf, type Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { TOOLS } from "../../protocol/methods.js";
import { ANNOTATION, annotationsAreValid } from "../../protocol/mirrored-params.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import type { Dialect, Profile } from "../../upstream/dialects/dialect.js";
import type { DialectHint } from "../../upstream/dialects/handshake.js";
import { ServerClient } from "../../upstream/dialects/server-client.js";
import { ServerOutput } from "../../upstream/server-output.js";
import { STOPPED } from "../../upstream/transport.js";
import type { UpstreamEvents } from "../../upstream/upstream.js";
import type { Credential } from "./credentials.js";
import type { RemoteEndpoint } from "./endpoint.js";
import { HttpTransport, type TransportEvents } from "./http-transport.js";

/** A handshake may ask for a fresh start, and a dialect that was known may prove wrong. */
const ATTEMPTS = 3;
const ignore = (): void => {};

export interface SessionOptions {
  readonly spec: ServerSettings;
  readonly endpoint: RemoteEndpoint;
  /** Undefined for the gateway's own session, which all callers of a modern server share. */
  readonly owner: string | undefined;
  readonly log: Log;
  readonly events: TransportEvents & Pick<UpstreamEvents, "changed" | "questionRefused" | "mirroredParams">;
}

/** One client of a remote server, from its handshake to its end. Only a legacy server knows of it. */
export class RemoteSession {
  readonly id = randomBytes(6).toString("hex");
  readonly startedAt = performance.now();
  readyAt = 0;
  profile: Profile | undefined;
  /** Requests that wait for its reply. */
  load = 0;
  lastUsedAt = performance.now();
  #client: ServerClient | undefined;
  #closed = false;

  constructor(readonly options: SessionOptions) {}

  get dialect(): Dialect | undefined {
    return this.#client?.dialect;
  }

  /** What its last call was sent with. */
  get credential(): Credential {
    return this.#transport.credential;
  }

  get parked(): number {
    return this.dialect?.parked ?? 0;
  }

  /** A task lives in the server, and needs no session. */
  get idle(): boolean {
    return this.profile !== undefined && this.load === 0 && this.parked === 0;
  }

  /** Gives what went wrong, if anything. That completes "The server …". */
  async open(credential: Credential, known: DialectHint | undefined): Promise<string | undefined> {
    const { dialect } = this.options.spec;
    let hint = known ?? (dialect && { dialect });
    for (let attempt = 1; !this.#closed; attempt++) {
      this.#client = this.#connect(credential);
      const handshake = await this.#client.greet(hint);
      if (handshake.outcome === "ready") {
        this.profile = handshake.profile;
        this.readyAt = performance.now();
        return undefined;
      }
      const { problem } = this.#transport;
      void this.#transport.close(STOPPED);
      if (handshake.outcome === "replace" && attempt < ATTEMPTS) hint = handshake.hint;
      else if (known && attempt === 1 && !dialect) hint = undefined;
      else return problem ?? (handshake.outcome === "failed" ? handshake.problem : "did not finish the handshake");
    }
    return STOPPED.description;
  }

  async serve(call: Call, credential: Credential): Promise<Reply> {
    call.record.sendTo(this.id, this);
    call.onDispatch?.();
    this.load++;
    try {
      this.#transport.credential = credential;
      const reply = await (this.dialect as Dialect).run(call);
      return call.method === TOOLS.method && this.profile?.dialect !== "legacy"
        ? this.#withoutUnmirrorable(reply)
        : reply;
    } finally {
      this.load--;
      this.lastUsedAt = performance.now();
    }
  }

  /** May be called again. */
  async close(ending = STOPPED): Promise<void> {
    this.#closed = true;
    await this.#client?.connection.transport.close(ending);
  }

  get #transport(): HttpTransport {
    return this.#client?.connection.transport as HttpTransport;
  }

  /** The specification has a client over HTTP leave out a tool whose headers it cannot make. */
  #withoutUnmirrorable(reply: Reply): Reply {
    if (!reply.body.get(TOOLS.field)?.includes(ANNOTATION)) return reply;
    const tools = reply.body.items(TOOLS.field)?.filter((tool) => {
      if (!tool.includes(ANNOTATION) || isMirrorable(tool)) return true;
      const name = quote(JsonObject.from(tool)?.string("name") ?? "");
      this.#client?.connection.output.record("warn", `a tool is left out, because its ${ANNOTATION} is invalid`, name);
      return false;
    });
    return tools ? resultOf(reply.body.with(TOOLS.field, arrayOf(tools))) : reply;
  }

  #connect(credential: Credential): ServerClient {
    const { spec, endpoint, owner, log, events } = this.options;
    const output = new ServerOutput(log.child({ worker: this.id }));
    // During a handshake, a refusal is how the dialect is found.
    const once = (event: () => void) => () => this.profile && event();
    const transportEvents = {
      outdated: once(events.outdated),
      unreachable: once(events.unreachable),
      interrupted: events.interrupted,
    };
    const { mirroredParams } = events;
    const options = { server: spec.name, endpoint, credential, output, events: transportEvents, mirroredParams };
    return new ServerClient(spec, output, (receiver) => new HttpTransport(options, receiver), endpoint.limits, {
      changed: (change) => events.changed({ ...change, owner }),
      questionRefused: events.questionRefused,
      ...{ timedOut: ignore, abandoned: ignore, asked: ignore, released: ignore, ended: ignore },
    });
  }
}

function isMirrorable(tool: Json): boolean {
  try {
    return annotationsAreValid(JsonObject.from(tool)?.parsed("inputSchema"));
  } catch {
    // It is nested too deeply to be walked.
    return false;
  }
}
