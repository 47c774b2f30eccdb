import { encode } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import { type Kind, METHODS } from "../protocol/methods.js";
import { invalidParams } from "../protocol/request-rules.js";
import { KnownKeys } from "../protocol/unambiguous-keys.js";
import type { Continuations, TaskHandle } from "./continuations.js";
import { withOwnUris } from "./palette/uris.js";
import type { Target, View } from "./view.js";

/** The one tool, prompt or resource that a call uses, as its client names it. */
export interface Route {
  readonly call: Call;
  readonly kind: Kind;
  readonly name: string;
  /** A task is used as the tool that made it is, and its seal says which that was. */
  readonly task?: TaskHandle;
}

const REF_KEYS = new KnownKeys("params.ref", ["type", "name", "uri"]);

/** Gives undefined for a call that names nothing of a server's, such as a list. */
export function routeOf(call: Call, continuations: Continuations): Route | undefined {
  if (call.method === "completion/complete") return completionRoute(call);
  const { kind, nameKey } = METHODS.get(call.method) ?? {};
  if (nameKey === "taskId") {
    const task = continuations.openTask(call);
    return { call, kind: "tools", name: task.tool, task };
  }
  if (!kind || !nameKey) return undefined;
  const name = call.params.string(nameKey) as string;
  call.record.calledAs ??= name;
  return { call, kind, name };
}

function completionRoute(call: Call): Route {
  const ref = call.params.object("ref");
  const type = ref?.string("type");
  const kind = type === "ref/prompt" ? "prompts" : "resources";
  const name = ref?.string(nameKeyOf(kind));
  if (!ref || name === undefined || (type !== "ref/prompt" && type !== "ref/resource"))
    throw invalidParams("params.ref names neither a prompt nor a resource.");
  REF_KEYS.requireUnambiguous(ref);
  return { call, kind, name };
}

export function taskTarget({ server, tool }: TaskHandle, view: View): Target {
  const backend = view.backends.get(server);
  if (backend) return { backend, name: tool };
  throw new GatewayError("task_lost", "The server that held the task has been taken out of the configuration.");
}

/** The call as its server must see it: with that server's own name for the target, and its own URIs. */
export function withOwnNames({ call, kind, name }: Route, target: Target): Call {
  if (target.name === name) return call;
  const { params } = call;
  const [key, own] = [nameKeyOf(kind), encode(target.name)];
  const ref = call.method === "completion/complete" ? params.object("ref") : undefined;
  return {
    ...call,
    params: ref ? params.with("ref", ref.with(key, own)) : withOwnUris(params.with(key, own), target.prefix),
  };
}

function nameKeyOf(kind: Kind): string {
  return kind === "resources" ? "uri" : "name";
}
