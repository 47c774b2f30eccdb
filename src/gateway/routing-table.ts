import type { Limits } from "../config/limits-schema.js";
import type { Settings } from "../config/settings.js";
import type { Call } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import { type Kind, TOOLS } from "../protocol/methods.js";
import type { Reply } from "../protocol/reply.js";
import type { Backend } from "./backend.js";
import { PaletteView } from "./palette/palette-view.js";
import { withOwnUris } from "./palette/uris.js";
import { type Decision, Policy } from "./policy/policy.js";
import { privately } from "./results.js";
import type { Route } from "./route.js";
import { SingleView } from "./single-view.js";
import type { Target, View } from "./view.js";

/** The servers, endpoints and policy of one configuration. A reload makes a new one. */
export class RoutingTable {
  readonly policy: Policy;
  readonly limits: Limits;
  readonly #views = new Map<string | undefined, View>();

  constructor(
    readonly settings: Settings,
    readonly backends: ReadonlyMap<string, Backend>,
  ) {
    this.policy = new Policy(settings.policy, settings);
    this.limits = settings.limits;
    for (const [name, backend] of backends)
      this.#views.set(settings.palette ? name : undefined, new SingleView(backend, this.policy));
    if (settings.palette) this.#views.set(undefined, new PaletteView(backends, this.policy, settings));
  }

  serves(endpoint: string | undefined): boolean {
    return this.#views.has(endpoint);
  }

  viewOf(endpoint: string | undefined): View {
    const view = this.#views.get(endpoint);
    if (!view) throw new GatewayError("route_unknown", "That server has been taken out of the configuration.");
    return view;
  }

  /** Whether an endpoint shows the search tools in place of the servers' own. */
  searches(endpoint: string | undefined): boolean {
    return this.settings.disclosure === "search" && endpoint === undefined;
  }

  /** Under a policy, what one caller is shown is not for a shared cache. */
  scoped(call: Call, reply: Reply): Reply {
    return this.policy.filters(call.caller) ? privately(reply) : reply;
  }

  /** Lets the caller use a target, or throws the refusal. Every use of a name comes this way. */
  authorize(call: Call, kind: Kind, target: Target): Target {
    call.record.server = target.backend.name;
    call.record.name = target.name;
    this.policy.require(call.caller, target.backend.name, kind, target.name);
    return target;
  }

  /** The policy's word on a tool's hints and a call's arguments. It throws the refusal. */
  async authorizeTool({ call, task }: Route, { backend, name, prefix }: Target): Promise<Decision> {
    const part = backend.lists.catalog(call.caller).part(TOOLS);
    // A task's server may be on its way out, and then lists nothing.
    const known = (task ? part.lastKnown : part.current)?.get(name);
    const tool = known ?? (await backend.lists.refresh(call, TOOLS)).get(name);
    // Rules are about what the server will get.
    const given = task ? undefined : { arguments: withOwnUris(call.params, prefix).get("arguments") };
    const decision = this.policy.decide(call.caller, backend.name, name, tool?.definition, given);
    return task ? "allow" : decision;
  }
}
