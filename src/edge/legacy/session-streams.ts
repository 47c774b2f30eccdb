import { type Listener, requireShortUri, tooManySubscriptions } from "../../gateway/subscriptions/listener.js";
import { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import { KeyedQueue } from "../../protocol/keyed-queue.js";
import { ACKNOWLEDGED, KINDS, listsFilter } from "../../protocol/methods.js";
import type { ClusterEvent, SessionFields, Store } from "../../storage/store.js";
import { type EdgeHost, toCall } from "../edge-host.js";
import type { RequestContext } from "../responder.js";
import type { SessionState } from "./session-state.js";
import type { Session } from "./sessions.js";

const URI_FIELD = "uri:";

interface OpenStream {
  readonly id: string;
  readonly listener: Listener;
  readonly notify: Call["notify"];
  /** Settles when the listener follows what the store said last. */
  following: Promise<unknown>;
  /** A look at the store is queued, and will see every change until it begins. */
  due: boolean;
}

function urisIn(fields: SessionFields): string[] {
  return [...fields.keys()]
    .filter((field) => field.startsWith(URI_FIELD))
    .map((field) => field.slice(URI_FIELD.length));
}

/** The GET stream of each legacy session: a `subscriptions/listen` for every list, and for the session's resources. */
export class SessionStreams {
  readonly #store: Store;
  readonly #streams = new Map<string, OpenStream>();
  readonly #writes = new KeyedQueue();

  constructor(
    readonly host: EdgeHost,
    readonly state: SessionState,
  ) {
    this.#store = host.store;
    this.#store.subscribe((event) => this.#hear(event));
  }

  async serve(incoming: RequestContext, session: Session): Promise<void> {
    const { responder } = incoming;
    const id = responder.record.requestId;
    const fields = await this.state.read(incoming.caller.principal, session.id);
    const uris = urisIn(fields).slice(0, this.host.limits().subscriptions);
    const params = JsonObject.of({ notifications: { ...listsFilter(KINDS), resourceSubscriptions: uris } });
    const request = { method: "subscriptions/listen", params, meta: JsonObject.EMPTY };
    const call = toCall(incoming, request, { ...session, logLevel: undefined }, (method, notice) =>
      method === ACKNOWLEDGED ? responder.beginStream() : responder.notify(method, notice),
    );
    try {
      const reply = await this.host.gateway.serve(call, (listener) => {
        // A message may go on one stream only, and a client that reconnects has usually lost the old one.
        this.#store.publish({ type: "stream", session: session.id, stream: id });
        this.#streams.set(session.id, {
          id,
          listener,
          notify: responder.notify,
          following: Promise.resolve(),
          due: false,
        });
        this.#follow(session.id);
      });
      if (reply.kind === "error") responder.reply(reply);
      else responder.acknowledge();
    } finally {
      if (this.#streams.get(session.id)?.id === id) this.#streams.delete(session.id);
    }
  }

  /** Settles when the session's stream, if it is on this replica, has taken up the change. */
  async setSubscribed(principal: string, session: Session, uri: string, subscribed: boolean): Promise<void> {
    requireShortUri(uri);
    // One at a time, or each of many would find the room that is left for one.
    await this.#writes.run(session.id, () => this.#write(principal, session.id, uri, subscribed));
    await this.#streams.get(session.id)?.following;
  }

  /** Sends on the session's stream, on whichever replica that is open. */
  notifierOf(session: string): Call["notify"] {
    return (method, params) => this.#store.publish({ type: "notice", session, method, params: params.toJson() });
  }

  async #write(principal: string, session: string, uri: string, subscribed: boolean): Promise<void> {
    const field = URI_FIELD + uri;
    if (!subscribed) return this.state.write(principal, session, field, null);
    const { subscriptions } = this.host.limits();
    const before = await this.#store.readSession(session);
    if (before.has(field)) return;
    if (urisIn(before).length >= subscriptions) throw tooManySubscriptions(subscriptions);
    await this.state.write(principal, session, field, "");
    // Another replica may have taken the same room meanwhile.
    if (urisIn(await this.#store.readSession(session)).length <= subscriptions) return;
    await this.state.write(principal, session, field, null);
    throw tooManySubscriptions(subscriptions);
  }

  #hear(event: ClusterEvent): void {
    if (event.type === "notice")
      this.#streams.get(event.session)?.notify(event.method, JsonObject.from(event.params) ?? JsonObject.EMPTY);
    if (event.type === "session" && event.field.startsWith(URI_FIELD)) this.#follow(event.session);
    if (event.type === "stream") this.#streams.get(event.session)?.listener.end();
  }

  #follow(session: string): void {
    const stream = this.#streams.get(session);
    if (!stream || stream.due) return;
    stream.due = true;
    stream.following = stream.following
      .then(async () => {
        stream.due = false;
        await stream.listener.follow(urisIn(await this.#store.readSession(session)));
      })
      // It fails only when the stream has been cancelled, which `serve` reports.
      .catch(() => {});
  }
}
