import type { Limits, Settings } from "../config/settings.js";
import type { Call } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import { DIRECTORY_READ, type Kind } from "../protocol/methods.js";
import type { Reply } from "../protocol/reply.js";
import type { Backend } from "./backend.js";
import { PaletteView } from "./palette/palette-view.js";
import { Policy } from "./policy/policy.js";
import { privately } from "./results.js";
import { SingleView } from "./single-view.js";
import { asFolder } from "./skills.js";
import type { ToolUse } from "./tool-use.js";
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
      this.#views.set(settings.mergesServers ? name : undefined, new SingleView(backend, this.policy));
    if (settings.mergesServers) this.#views.set(undefined, new PaletteView(backends, this.policy, settings));
  }

  serves(endpoint: string | undefined): boolean {
    return this.#views.has(endpoint);
  }

  viewOf(endpoint: string | undefined): View {
    const view = this.#views.get(endpoint);
    if (!view) throw new GatewayError("route_unknown", "That server has been taken out of the configuration.");
    return view;
  }

  /** Under a policy, what one caller is shown is not for a shared cache. */
  scoped(call: Call, reply: Reply): Reply {
    return this.policy.filters(call.caller) ? privately(reply) : reply;
  }

  /** Lets the caller use a target, or throws the refusal. Every use of a name comes this way. */
  authorize(call: Call, kind: Kind, target: Target): Target {
    call.record.server = target.backend.name;
    call.record.name = target.name;
    const name = call.method === DIRECTORY_READ ? asFolder(target.name) : target.name;
    this.policy.require(call.caller, target.backend.name, kind, name);
    return target;
  }

  /** The policy's word on a tool's hints and a call's arguments. It throws the refusal, and sets `use.decision`. */
  async authorizeTool(use: ToolUse): Promise<void> {
    if (!use.tool) await use.relist();
    const { call, backend, name, tool } = use;
    const given = use.route.task ? undefined : { arguments: call.params.get("arguments") };
    use.decision = this.policy.decide(call.caller, backend.name, name, tool?.definition, given);
  }
}
