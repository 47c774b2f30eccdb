import type { JsonObject } from "../../json/json-object.js";
import { arrayOf, encode } from "../../json/json-text.js";
import { Meta } from "../../protocol/meta-keys.js";
import { COMPLETE, type Reply, withMeta } from "../../protocol/reply.js";

const MOST_PRINCIPALS = 100_000;
export const RESTART_NOTICE =
  "Note from the gateway: this server was restarted before this call, and has lost what it held in memory for you.";
const NOTICE = encode({ type: "text", text: RESTART_NOTICE });

/** Whether a result carries the notice. It is given once, so whatever shortens a result must pass it on. */
export function tellsOfRestart(result: JsonObject): boolean {
  return result.object("_meta")?.get(Meta.RESTARTED) === "true";
}

/** The principals who have lost a worker of one server, and have yet to be told. */
export class RestartNotices {
  readonly #owed = new Set<string>();

  add(principal: string): void {
    this.#owed.add(principal);
    const [oldest] = this.#owed;
    if (this.#owed.size > MOST_PRINCIPALS) this.#owed.delete(oldest as string);
  }

  owes(principal: string): boolean {
    return this.#owed.has(principal);
  }

  /** Adds the notice to a tool's result, if that is a finished one. */
  deliver(principal: string, reply: Reply): Reply {
    const { kind, body } = reply;
    const content = body.items("content");
    if (kind === "error" || (body.get("resultType") ?? COMPLETE) !== COMPLETE || !content) return reply;
    this.#owed.delete(principal);
    return { kind, body: withMeta(body.with("content", arrayOf([...content, NOTICE])), Meta.RESTARTED, encode(true)) };
  }
}
