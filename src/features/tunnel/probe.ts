import { randomUUID } from "node:crypto";
import type { Dispatcher } from "undici";
import { agentFor } from "../../config/proxy-agent.js";
import { messageOf } from "../../protocol/errors.js";

export const PROBE_PATH = "/tunnel-probe";
const TIMEOUT_MS = 5000;

/** Proves the way in by fetching a nonce through the public URL. The request does not hold it, so no echo can pass. */
export class Probe {
  /** What the gateway serves at PROBE_PATH. */
  nonce = randomUUID();

  /** Gives what is wrong, or undefined if the nonce came back. */
  async run(url: string, ended: AbortSignal): Promise<string | undefined> {
    const nonce = randomUUID();
    this.nonce = nonce;
    let agent: Dispatcher | undefined;
    try {
      const signal = AbortSignal.any([ended, AbortSignal.timeout(TIMEOUT_MS)]);
      // A pooled connection to a dead session would hang, and a new caller would not use one.
      const { origin, pathname } = new URL(url + PROBE_PATH);
      agent = agentFor(new URL(origin));
      const { statusCode: status, body } = await agent.request({
        origin,
        path: pathname,
        method: "GET",
        signal,
        reset: true,
      });
      if ((await startOf(body, nonce.length)) === nonce) return undefined;
      return status >= 500
        ? `${url} answers with status ${status}, so its proxy does not reach the gateway.`
        : `${url} leads to another server, which answers with status ${status}. Check where the name points.`;
    } catch (error) {
      const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
      return cause.code === "ENOTFOUND" || cause.code === "EAI_AGAIN"
        ? `The name of ${url} is not in DNS yet. A new name can take some minutes to appear.`
        : `${url} cannot be reached from this machine (${messageOf(cause) || cause.code}).`;
    } finally {
      void agent?.destroy();
    }
  }
}

/** Another server's reply may have no end. */
async function startOf(body: AsyncIterable<Buffer>, characters: number): Promise<string> {
  let text = "";
  for await (const chunk of body) {
    text += chunk;
    if (text.length > characters) break;
  }
  return text;
}
