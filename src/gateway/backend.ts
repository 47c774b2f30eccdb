import type { Limits, ServerSettings } from "../config/settings.js";
import { JsonObject, type Member } from "../json/json-object.js";
import { type Call, withCallerNamed } from "../protocol/call.js";
import type { Log } from "../protocol/log.js";
import { METHODS, TOOLS } from "../protocol/methods.js";
import type { MirroredParam } from "../protocol/mirrored-params.js";
import { resultOf } from "../protocol/reply.js";
import { foldKey } from "../protocol/unambiguous-keys.js";
import type { Change, Served, Upstream, UpstreamFactory } from "../upstream/upstream.js";
import { deliverable } from "./discovery.js";
import { ListRepair } from "./list-repair.js";
import { allPages, type Item, itemsIn, requireResult } from "./pages.js";
import { privately } from "./results.js";
import { type Announce, ServerLists } from "./server-lists.js";

/** A server that makes up new names for each list must not fill the log, or the memory. */
const MAX_NOTICES = 200;

/** What the guards have to do with a server's list of tools. */
interface ListGuards {
  screen(backend: Backend, page: JsonObject, wholeList: () => Promise<readonly Item[]>): Promise<JsonObject>;
  vouchesFor(server: ServerSettings): boolean;
}

interface BackendEvents {
  changed(change: Change): void;
  announce: Announce;
}

/** One configured server: its upstream, its lists, and what it may learn of a call. */
export class Backend {
  readonly upstream: Upstream;
  readonly lists: ServerLists;
  /** How many of the server's questions no client could be given. */
  refusedQuestions = 0;
  readonly #repair = new ListRepair((notice) => this.warnOnce(notice));
  readonly #notices = new Set<string>();
  #settings: ServerSettings;

  constructor(
    settings: ServerSettings,
    readonly limits: () => Limits,
    readonly log: Log,
    readonly guards: ListGuards,
    createUpstream: UpstreamFactory,
    { changed, announce }: BackendEvents,
  ) {
    this.#settings = settings;
    this.lists = new ServerLists(this, announce);
    this.upstream = createUpstream(settings, limits, log, {
      changed,
      questionRefused: () => this.refusedQuestions++,
      mirroredParams: (call) => this.#mirroredParams(call),
      ready: () => this.lists.workerReady(),
      lost: (owner) => this.lists.outdate(undefined, owner),
    });
  }

  get settings(): ServerSettings {
    return this.#settings;
  }

  get name(): string {
    return this.#settings.name;
  }

  /** A lazy server that has never been needed, and is not started just to be asked about itself. */
  get asleep(): boolean {
    return this.#settings.lazy && this.upstream.state === "dormant";
  }

  /** Whether a question to it may start a process, which a caller who may use nothing there must not cause. */
  get startsOnDemand(): boolean {
    return this.asleep || this.upstream.separate;
  }

  /** Whether what the server answers may depend on who asks. */
  get personal(): boolean {
    const { separate, profile } = this.upstream;
    const { forwardCaller, clientName } = this.#settings;
    return separate || forwardCaller || (profile?.dialect === "nexus" && clientName === undefined);
  }

  /** Whether a guard holds its tools to what they were. */
  get pinned(): boolean {
    return this.guards.vouchesFor(this.#settings);
  }

  /** Starts the server before any call has come, unless it is lazy. */
  warmUp(): void {
    if (!this.#settings.lazy) this.upstream.warmUp();
  }

  /** Says whether the workers had to be replaced. */
  reconfigure(settings: ServerSettings): boolean {
    const { forwardCaller, lazy } = this.#settings;
    const { pinned } = this;
    this.#settings = settings;
    const replaced = this.upstream.reconfigure(settings);
    if (replaced || settings.forwardCaller !== forwardCaller || this.pinned !== pinned) this.lists.clear();
    if (replaced || lazy) this.warmUp();
    return replaced;
  }

  /** Names the caller in `_meta`, for a server that is to be told. */
  identify(call: Call): Call {
    return this.#settings.forwardCaller ? withCallerNamed(call) : call;
  }

  /** `worker` should take the call if it still lives. */
  send(call: Call, worker?: string): Promise<Served> {
    const served = this.sendUnscreened(call, worker);
    return call.method === TOOLS.method ? served.then((page) => this.#screen(call, page)) : served;
  }

  /** Lists even the tools that a guard would take out, so it is for no caller. */
  async sendUnscreened(call: Call, worker?: string): Promise<Served> {
    const { idempotent, listing, kind } = METHODS.get(call.method) ?? {};
    if (idempotent && (this.upstream.queued || this.upstream.state === "dormant")) this.lists.awaitStart();
    const served = await this.upstream.send(
      this.identify(this.#settings.allowRoots ? call : withoutRoots(call)),
      worker,
    );
    let { reply } = served;
    if (listing && reply.kind === "result") reply = resultOf(await this.#repair.apply(reply.body, listing));
    if (kind && reply.kind === "result") this.lists.retryFailed(call.caller);
    return { reply: this.personal ? privately(reply) : reply, worker: served.worker, borrowed: served.borrowed };
  }

  async discover(call: Call): Promise<JsonObject> {
    const request = { ...call, method: "server/discover", params: JsonObject.EMPTY, progressToken: undefined };
    return deliverable(requireResult((await this.send(request)).reply));
  }

  warnOnce(notice: string): void {
    if (this.#notices.has(notice) || this.#notices.size >= MAX_NOTICES) return;
    this.#notices.add(notice);
    this.log.warn({}, notice);
  }

  #mirroredParams({ method, caller, params }: Call): readonly MirroredParam[] {
    const tools = method === "tools/call" ? this.lists.catalog(caller).part(TOOLS).lastKnown : undefined;
    return tools?.get(params.string("name") ?? "")?.mirrored ?? [];
  }

  async #screen(call: Call, served: Served): Promise<Served> {
    const { reply } = served;
    if (reply.kind === "error") return served;
    const wholeList = async (): Promise<readonly Item[]> =>
      call.params.has("cursor") || reply.body.has("nextCursor")
        ? (await allPages(call, TOOLS, async (page) => (await this.sendUnscreened(page)).reply)).items
        : itemsIn(reply.body, TOOLS);
    return { ...served, reply: resultOf(await this.guards.screen(this, reply.body, wholeList)) };
  }
}

/** The settings by which the core changes a server's lists. */
export function listedPart({ settings: { prefix, includeTools, excludeTools }, pinned }: Backend): object {
  return { prefix, includeTools, excludeTools, pinned };
}

function namesRoots({ key }: Member): boolean {
  return key.length === 5 && foldKey(key) === "roots";
}

/** File servers open any folder that arrives as a root, asked for or not, so a remote client's never do. */
function withoutRoots(call: Call): Call {
  const answers = call.params.object("inputResponses");
  if (!answers && !call.capabilities.members.some(namesRoots)) return call;
  const others = answers?.filter(({ value }) => !JsonObject.from(value)?.members.some(namesRoots));
  return {
    ...call,
    capabilities: call.capabilities.filter((member) => !namesRoots(member)),
    params: others ? call.params.with("inputResponses", others) : call.params,
  };
}
