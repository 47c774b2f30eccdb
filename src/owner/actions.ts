import * as z from "zod";
import type { Grants } from "../auth/grants.js";
import type { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import { GatewayError, quote, SetupError } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import type { Secrets } from "../secrets/secret.js";
import type { Ledger } from "../storage/ledger/ledger.js";
import type { AuditEntry, Events } from "./events.js";

/** Who acts. `by` and `tokenId` go into the audit log. */
export interface Actor {
  /** One who may only look sees no arguments and no stderr. */
  readonly role: "view" | "owner";
  /** How they proved it, such as "socket" or "owner-token". */
  readonly by: string;
  readonly tokenId?: string | undefined;
  /** Throws unless they prove themselves anew, for this very action. It is asked before one that widens access. */
  confirm?(action: string, input: unknown): Promise<void>;
}

/** One thing that the owner can ask or do. Its input and its result are what JSON can carry. */
export interface Action<Input = never, Result = unknown> {
  readonly input?: z.ZodType<Input>;
  /** Its place in the page's API, such as "GET /api/access". With none, only the owner's commands reach it. */
  readonly route?: `${"GET" | "POST" | "DELETE"} /api/${string}`;
  /** Whether a POST or a DELETE is answered with the result, and not with 204. */
  readonly replies?: true;
  /** The least role that may use it. It is "owner" by default. */
  readonly role?: Actor["role"];
  /** Whether it gives somebody access that they did not have. A change that does not say is taken to. */
  widens?(input: Input): boolean;
  run(input: Input, actor: Actor): Result | Promise<Result>;
  audit?(result: Result, input: Input): AuditEntry | readonly AuditEntry[];
}

// biome-ignore lint/suspicious/noExplicitAny: An action both takes and gives its input, so no other type holds them all.
export type Actions = Readonly<Record<string, Action<any, any>>>;

/** An action that changes nothing. */
export function query<Input = void, Result = unknown>(
  action: Omit<Action<Input, Result>, "audit" | "widens">,
): Action<Input, Result> {
  return action;
}

/** An action that changes something, and so has to say what the audit log gets. */
export function change<Input = void, Result = unknown>(
  action: Omit<Action<Input, Result>, "role"> & Required<Pick<Action<Input, Result>, "audit">>,
): Action<Input, Result> {
  return action;
}

/** What an action has to work with even when no gateway runs. */
export interface ActionContext {
  /** Gives another object after each reload. */
  settings(): Settings;
  readonly address: PublicAddress;
  readonly secrets: Secrets;
  readonly ledger: Ledger;
  readonly grants: Grants;
  readonly events: Events;
}

type InputOf<Of extends Actions[string]> = undefined extends Parameters<Of["run"]>[0] ? [] : [Parameters<Of["run"]>[0]];

/** Runs actions for one actor, in this process or in a gateway's. `Known` gives the types of those that are meant. */
export interface OwnerClient<Known extends Actions = Actions> {
  ask<Name extends keyof Known & string>(
    name: Name,
    ...input: InputOf<Known[Name]>
  ): Promise<Awaited<ReturnType<Known[Name]["run"]>>>;
}

/** Every action of a gateway, for the control socket, the page and commands that find no gateway alike. */
export class ActionTable {
  readonly #actions = new Map<string, Actions[string]>();

  constructor(readonly events: Events) {
    this.add({ actions: query({ run: () => [...this.#actions.keys()] }) });
  }

  get all(): ReadonlyMap<string, Actions[string]> {
    return this.#actions;
  }

  add(actions: Actions): void {
    for (const [name, action] of Object.entries(actions)) {
      if (this.#actions.has(name)) throw new Error(`Two actions are named ${name}.`);
      this.#actions.set(name, action);
    }
  }

  async run(name: string, given: unknown, actor: Actor): Promise<unknown> {
    const action = this.#actions.get(name);
    if (!action)
      throw new SetupError(`the running gateway (${PRODUCT.version}) has no command ${quote(name)}. Restart it.`);
    requireRole(action, actor);
    const input = readInput(action, given);
    if (action.audit && (action.widens?.(input) ?? true)) await actor.confirm?.(name, input);
    const result = await action.run(input, actor);
    const who = { by: actor.by, tokenId: actor.tokenId };
    for (const entry of [action.audit?.(result, input) ?? []].flat()) this.events.emit("audit", { ...entry, ...who });
    return result;
  }

  /** The table as its owner uses it from within this process. */
  as<Known extends Actions>(by: string): OwnerClient<Known> {
    return { ask: (name, ...input) => this.run(name, input.at(0), { role: "owner", by }) as never };
  }
}

export function mayUse(action: Actions[string], { role }: Actor): boolean {
  return role === "owner" || action.role === "view";
}

export function requireRole(action: Actions[string], actor: Actor): void {
  if (mayUse(action, actor)) return;
  const remedy = "Open the page with the token of `gatehouse token --owner`.";
  throw new GatewayError("policy_denied", "An admin token can only look.", { remedy });
}

function readInput({ input }: Actions[string], given: unknown): unknown {
  const checked = input?.safeParse(given);
  if (!checked?.error) return checked?.data;
  const mistakes = checked.error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}.`);
  throw new GatewayError("params_invalid", "The input does not fit this action.", { remedy: mistakes.join(" ") });
}
