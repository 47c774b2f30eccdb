import type { JsonObject } from "../json/json-object.js";
import { arrayOf } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import { offers } from "../protocol/capabilities.js";
import { KINDS, type Kind, type Listing, SKILLS } from "../protocol/methods.js";
import { type Reply, resultOf } from "../protocol/reply.js";
import type { Backend } from "./backend.js";
import { mergeDiscoveries } from "./discovery.js";
import { itemsIn } from "./pages.js";
import type { Policy } from "./policy/policy.js";
import { ownResult, UNCACHEABLE } from "./results.js";
import { holdsSkillFiles, presentSkill, presentSkillFiles, type Showing } from "./skills.js";
import { earlierTurns, inOwnTurn, mapInSlices } from "./turns.js";
import { shownDiscovery, type Target, type View } from "./view.js";

/** Shows a server as it is: names, pages and cursors are its own. */
export class SingleView implements View {
  readonly backends: ReadonlyMap<string, Backend>;

  constructor(
    readonly backend: Backend,
    readonly policy: Policy,
  ) {
    this.backends = new Map([[backend.name, backend]]);
  }

  async discover(call: Call): Promise<JsonObject> {
    call.record.server = this.backend.name;
    if (this.#mustNotStart(call)) return mergeDiscoveries(new Map([[this.backend.name, undefined]]));
    return shownDiscovery(await this.backend.discover(call), call, this.backend, this.policy);
  }

  async changingLists(call: Call): Promise<readonly Kind[]> {
    call.record.server = this.backend.name;
    const discovery = this.backend.upstream.discovery ?? (await this.discover(call));
    return KINDS.filter((kind) => offers(discovery, kind, "listChanged"));
  }

  async list(call: Call, listing: Listing): Promise<Reply> {
    const { backend, policy } = this;
    call.record.server = backend.name;
    if (this.#mustNotStart(call)) return ownResult({ ...UNCACHEABLE, [listing.field]: [] });
    await earlierTurns(call.caller.principal);
    const reply = await backend.lists.page(call, listing);
    if (reply.kind === "error") return reply;
    return inOwnTurn(call.caller.principal, reply.body.openItems(listing.field)?.length ?? 0, async () => {
      if (!policy.filters(call.caller)) return reply;
      const allowed = await mapInSlices(itemsIn(reply.body, listing), ({ id, json }) => {
        if (!policy.allows(call.caller, backend.name, listing.kind, id, json)) return undefined;
        return (listing === SKILLS ? presentSkill(json, this.#showing(call)) : json).toJson();
      });
      return resultOf(reply.body.with(listing.field, arrayOf(allowed)));
    });
  }

  serverOf(): Backend {
    return this.backend;
  }

  locate(_call: Call, _kind: Kind, name: string): Target {
    return { backend: this.backend, name };
  }

  async lookUp(call: Call, kind: Kind, name: string): Promise<Target> {
    return this.locate(call, kind, name);
  }

  async lookUpAll(call: Call, uris: readonly string[]): Promise<Target[]> {
    return uris.map((uri) => this.locate(call, "resources", uri));
  }

  async present(call: Call, _backend: Backend, reply: Reply): Promise<Reply> {
    const screened = holdsSkillFiles(call.method) && this.policy.filters(call.caller);
    return screened ? presentSkillFiles(reply, this.#showing(call)) : reply;
  }

  /** A caller who may use nothing of the server must not make it start a process. */
  #mustNotStart({ caller }: Call): boolean {
    const { backend } = this;
    return (backend.asleep || backend.upstream.personal) && !this.policy.admits(caller, backend.name);
  }

  #showing({ caller }: Call): Showing {
    return { allows: (uri) => this.policy.allows(caller, this.backend.name, "resources", uri), outward: (uri) => uri };
  }
}
