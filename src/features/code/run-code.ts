import { findFreeName, freeName, type OwnTools, ownArguments } from "../../gateway/own-tools.js";
import { ownResult, toolError } from "../../gateway/results.js";
import type { View } from "../../gateway/view.js";
import type { Host } from "../../host/host.js";
import { encode, type Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError, messageOf } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import type { Reply } from "../../protocol/reply.js";
import { RESTART_NOTICE } from "../../upstream/pool/restart-notices.js";
import { MAX_CALLS } from "./messages.js";
import { type Ending, ScriptRun } from "./script-run.js";
import { ScriptThreads } from "./threads.js";

const RUN_CODE = "run_code";

const DEFINITION = {
  description: `Runs JavaScript that calls the other tools, and gives you only what it returns. Use it to filter a large result, to pass one tool's result to another, or to make many calls at once.

"code" is the body of an async function. In it, await call(name, args) calls a tool by the name under which you know it here, without any prefix that your client has added. It gives the whole result, never cut: { content: [{ type: "text", text }], structuredContent, isError }. For example:

const { content } = await call("files__read_file", { path: "/srv/build.log" });
return content[0].text.split("\\n").filter((line) => line.includes("ERROR"));

The returned value comes back as JSON, followed by what console.log printed. Promise.all runs calls together.

call throws if the call is refused, if the owner's approval does not come in time, or if the tool asks the user a question. It does not throw when the tool itself reports a failure, so check isError. If the script fails, you get the error, its line and the calls that had already run. Those are not undone.

A script has no files, network, timers or modules, and keeps nothing between runs. It may use 64 MB, 5 s of CPU time and ${MAX_CALLS} calls. Time spent waiting for a tool does not count.`,
  inputSchema: {
    type: "object",
    properties: { code: { type: "string", description: "The body of an async JavaScript function." } },
    required: ["code"],
  },
  annotations: { readOnlyHint: false, destructiveHint: true },
};

/** Runs an agent's script, whose calls are judged one by one like any other. */
export class RunCode implements OwnTools {
  /** Its calls count, and scripts have limits of their own. */
  readonly quota = "none";
  readonly threads = new ScriptThreads();
  readonly #running = new Set<Call>();

  constructor(readonly host: Host) {}

  async list(call: Call, view: View): Promise<Json[]> {
    return this.#isListed(call) ? [encode({ name: await findFreeName(RUN_CODE, call, view), ...DEFINITION })] : [];
  }

  /** No script can start another. */
  claim(name: string, call: Call, view: View): boolean {
    return (
      this.#isListed(call) &&
      !call.indirect &&
      name.endsWith(RUN_CODE) &&
      name === freeName(RUN_CODE, call.caller, view)
    );
  }

  async run(call: Call, view: View): Promise<Reply> {
    this.#requireRoom(call);
    this.#running.add(call);
    try {
      if ((await findFreeName(RUN_CODE, call, view)) !== call.params.string("name"))
        return await this.host.gateway.dispatch({ ...call, indirect: true });
      const code = ownArguments(call).string("code");
      if (code === undefined) return toolError('run_code needs "code", a string.');
      const thread = await this.threads.take().catch(noThread);
      const run = new ScriptRun(this.host, call, thread, code, (clean) => this.threads.giveBack(thread, clean));
      const ending = await run.ended;
      if (call.cancellation.reason) throw call.cancellation.reason;
      return replyTo(run, ending);
    } finally {
      this.#running.delete(call);
    }
  }

  #isListed({ endpoint }: Call): boolean {
    return endpoint === undefined && this.host.settings().codeTool;
  }

  #requireRoom({ caller }: Call): void {
    const { scripts, scriptsPerPrincipal } = this.host.settings().limits;
    const own = [...this.#running].filter((call) => call.caller.principal === caller.principal).length;
    if (own >= scriptsPerPrincipal)
      throw new GatewayError(
        "quota_exceeded",
        `You have ${own} scripts running, which is the limit (limits.scriptsPerPrincipal).`,
      );
    if (this.#running.size >= scripts)
      throw new GatewayError("overloaded", `${scripts} scripts are running, which is the limit (limits.scripts).`);
  }
}

function noThread(error: unknown): never {
  const remedy = "Nothing ran. Try again in a moment.";
  throw new GatewayError("overloaded", `The script could not be started: ${messageOf(error)}.`, { remedy });
}

function replyTo({ calls, log, restarted }: ScriptRun, { ok, text }: Ending): Reply {
  const made = calls.map(({ name, outcome }, index) => `${index + 1}. ${name}: ${outcome}`);
  const history = made.length > 0 ? `These calls had been made:\n${made.join("\n")}` : "It had made no call.";
  const texts = [ok ? text : `${text}\n${history}`, ...(log.length > 0 ? [log.join("\n")] : [])];
  texts.push(...restarted.map((name) => `${name}: ${RESTART_NOTICE}`));
  // Half of a surrogate pair would make the result unreadable to strict parsers.
  const content = texts.map((each) => ({ type: "text", text: each.replace(/\p{Surrogate}/gu, "\ufffd") }));
  return ownResult({ content, isError: ok ? undefined : true }, restarted.length > 0 ? { [Meta.RESTARTED]: true } : {});
}
