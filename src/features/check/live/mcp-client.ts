import type { Item } from "../../../gateway/pages.js";
import type { Call } from "../../../protocol/call.js";
import { replyIn, requestText } from "../../../protocol/envelope.js";
import { ERRORS, type Reason } from "../../../protocol/error-catalogue.js";
import { mcpHeaders, mirroredParamsOf } from "../../../protocol/mirrored-params.js";
import type { Reply } from "../../../protocol/reply.js";
import { MODERN_VERSION } from "../../../protocol/versions.js";
import { frameModern } from "../../../upstream/dialects/modern-framing.js";
import type { Sender } from "../steps.js";
import type { Deployment, HttpReply, Request } from "./deployment.js";

const MESSAGE_CHARACTERS = 400;

/** An error of the gateway's own, or of something in front of it, as opposed to the server's. */
export class Refused extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly reason: string | undefined,
  ) {
    super(message);
  }
}

/** Speaks 2026-07-28 to a deployment, as its clients do. */
export class McpClient implements Sender {
  /** For the arguments that travel in headers too. */
  tools: readonly Item[] = [];
  #lastId = 0;

  constructor(readonly deployment: Deployment) {}

  requestFor(call: Call): Request {
    const id = ++this.#lastId;
    const name = call.params.string("name");
    const schema = this.tools.find((tool) => tool.id === name)?.json.parsed("inputSchema");
    const headers = {
      "mcp-protocol-version": MODERN_VERSION,
      ...mcpHeaders(call.method, call.params, mirroredParamsOf(schema)),
    };
    return { headers, body: requestText(id, call.method, frameModern(call, id)) };
  }

  async send(call: Call): Promise<Reply> {
    const controller = new AbortController();
    call.cancellation.onCancel((reason) => controller.abort(reason));
    const answer = await this.deployment.post({ ...this.requestFor(call), signal: controller.signal });
    call.record.worker = answer.worker;
    const reply = answer.message && replyIn(answer.message);
    const reason = reply?.kind === "error" ? reply.body.object("data")?.string("reason") : undefined;
    const own = reason !== undefined && Object.hasOwn(ERRORS, reason) ? (reason as Reason) : undefined;
    if (reply && !own && [200, 400, 404].includes(answer.status)) return reply;
    throw new Refused(describe(answer, reply), answer.status, own);
  }
}

function describe({ status }: HttpReply, reply: Reply | undefined): string {
  if (status >= 300 && status < 400)
    return `It answered ${status}, a redirect. The token is not sent on, so give the final address.`;
  const message = reply?.body.string("message")?.slice(0, MESSAGE_CHARACTERS);
  return message ? `It answered ${status}: ${message}` : `It answered ${status}, with no JSON-RPC response.`;
}
