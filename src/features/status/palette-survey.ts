import { type Backend, listedPart } from "../../gateway/backend.js";
import type { Gateway } from "../../gateway/gateway.js";
import { listTools } from "../../gateway/own-tools.js";
import { allPages, type Item, itemsIn } from "../../gateway/pages.js";
import { paletteName, prefixesOf } from "../../gateway/palette/names.js";
import { encode } from "../../json/json-text.js";
import { ownCall } from "../../protocol/call.js";
import { NOBODY } from "../../protocol/caller.js";
import { contextSize } from "../../protocol/context-size.js";
import { GatewayError, messageOf, quote } from "../../protocol/errors.js";
import { TOOLS } from "../../protocol/methods.js";
import type { Store } from "../../storage/store.js";
import type { Palette, ServerTools, ToolRecord } from "./format.js";

const DESCRIPTION_CHARACTERS = 200;

/** Measures the tools that the servers offer, before the policy's rules. Looking at the page never starts a worker. */
export class PaletteSurvey {
  readonly #lastSeen = new WeakMap<Backend, readonly Item[]>();
  #changes = 0;

  constructor(
    readonly gateway: Gateway,
    store: Store,
  ) {
    store.subscribe((event) => {
      if (event.type === "change" && event.kind === "tools") this.#changes++;
    });
  }

  get version(): string {
    const { backends } = this.gateway.routes;
    const servers = [...backends.values()].map((backend) => {
      const { name, state, workers } = backend.upstream.status();
      return [name, listedPart(backend), state, workers[0]?.id, backend.lists.crashedOn(TOOLS)];
    });
    return JSON.stringify([this.#changes, this.gateway.replacesList, servers]);
  }

  async measure(): Promise<Palette> {
    const { backends, settings, policy } = this.gateway.routes;
    const prefixes = settings.mergesServers ? prefixesOf(settings.servers) : undefined;
    const servers = [...backends.values()].map(async (backend): Promise<ServerTools> => {
      const unasked = this.#whyNotAsk(backend);
      const note = unasked ?? (await this.#ask(backend));
      const shown = this.#lastSeen.get(backend)?.filter(({ id }) => !policy.hidesTool(backend.name, id));
      const tools = shown?.map((item) => toolRecord(item, prefixes?.get(backend.name)));
      const askAgain = note !== unasked || undefined;
      return { server: backend.name, tools, note: note && tools ? `${note} This is an earlier list.` : note, askAgain };
    });
    const searchTools = await this.#searchTools();
    return {
      servers: await Promise.all(servers),
      searchTokens: searchTools && contextSize(searchTools.map(({ json }) => json)).estimatedTokens,
    };
  }

  /** What `/mcp` lists in place of the servers' tools, if it does. */
  async #searchTools(): Promise<Item[] | undefined> {
    const { ownTools, routes } = this.gateway;
    if (!this.gateway.replacesList) return undefined;
    const { body } = await listTools(ownCall(NOBODY, TOOLS.method), routes.viewOf(undefined), ownTools);
    return itemsIn(body, TOOLS);
  }

  #whyNotAsk(backend: Backend): string | undefined {
    const { separate, personal, profile, state } = backend.upstream;
    // Other servers with a process for each caller are listed by the spare, or from a copy.
    if (personal || (separate && (backend.settings.forwardCaller || profile?.dialect === "nexus")))
      return "It must know who is asking, so it is not asked. `gatehouse check` measures it.";
    if (backend.lists.crashedOn(TOOLS))
      return "It crashed when asked for its tools, so it is not asked again until it has listed them for a client.";
    return state === "ready" ? undefined : "It has no worker to ask.";
  }

  /** Gives what went wrong, if anything. It goes straight to the upstream, so that no caller's index is touched. */
  async #ask(backend: Backend): Promise<string | undefined> {
    const { upstream, lists } = backend;
    const { restarts } = upstream.status();
    const call = ownCall(NOBODY, TOOLS.method);
    const giveUp = (): void => call.cancellation.cancel(new GatewayError("timeout", "It did not answer in time."));
    const timer = setTimeout(giveUp, backend.limits().listTimeoutMs);
    try {
      const hasTools = upstream.discovery?.object("capabilities")?.has("tools") ?? true;
      this.#lastSeen.set(
        backend,
        hasTools ? (await allPages(call, TOOLS, async (page) => (await upstream.send(page)).reply)).items : [],
      );
      lists.noteSurvey(undefined);
      return undefined;
    } catch (error) {
      // A list is sent again after a crash, so the last error may be that no worker came up in time.
      const crashed = upstream.status().restarts > restarts;
      lists.noteSurvey(crashed ? new GatewayError("worker_crashed", "It crashed when asked for its tools.") : error);
      return error instanceof GatewayError ? error.problem : `It answered with the error ${quote(messageOf(error))}.`;
    } finally {
      clearTimeout(timer);
    }
  }
}

function toolRecord({ id, json }: Item, prefix: string | undefined): ToolRecord {
  const name = prefix === undefined ? id : paletteName(prefix, id);
  return {
    name,
    description: json.string("description")?.slice(0, DESCRIPTION_CHARACTERS),
    tokens: contextSize([json.with("name", encode(name))]).estimatedTokens,
  };
}
