import { randomBytes, randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import type { Agent, Dispatcher } from "undici";
import { lazyPackage } from "../config/lazy-package.js";
import type { Settings } from "../config/settings.js";
import type { Call } from "../protocol/call.js";
import { GatewayError, messageOf, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { Reply } from "../protocol/reply.js";
import { Sealer } from "../secrets/seal.js";
import type { Secrets } from "../secrets/secret.js";
import {
  type AnswerMessage,
  Binding,
  type Frame,
  HEARTBEAT_MS,
  HOP_HEADER,
  HOP_PATH,
  HOP_SEAL_MS,
  packCall,
  packReply,
  type Receipt,
  type ReplicaRef,
  type Ticket,
  unpack,
  unpackError,
  unpackReply,
  type WorkerRef,
} from "./hop-format.js";

const PREFLIGHT_MS = 3000;
const undici = lazyPackage<typeof import("undici")>("undici");
const SILENCE_MS = 3 * HEARTBEAT_MS;

/** Carries a retry, a poll or an answer to the replica that holds its other half. Addresses come from seals alone. */
export class HopSender {
  readonly here: ReplicaRef;
  #agent: Agent | undefined;

  constructor(
    readonly sealer: Sealer,
    address: string | undefined,
    readonly log: Log,
  ) {
    this.here = { replica: randomBytes(6).toString("hex"), address };
  }

  /**
   * Gives undefined only when nothing can have run there. A replica that is silent may still be alive, so for one that
   * is `irreplaceable` this throws, and its client can ask again.
   */
  async call(target: WorkerRef, call: Call, irreplaceable = false): Promise<Reply | undefined> {
    // A call whose connection breaks may have run. A preflight that fails has not, so it goes first.
    const receipt = await this.#tell(target, { step: "preflight", server: target.server, worker: target.worker });
    if (receipt === "taken") return this.#carry(target, call);
    if (receipt === "gone" || !irreplaceable) return undefined;
    throw new GatewayError("replica_failed", "The replica that holds this question or task cannot be reached.", {
      remedy: "Nothing ran. Send this request again; if that replica stays silent, what it held is lost.",
    });
  }

  /** Says whether the question was still open there. */
  async answer(target: ReplicaRef, question: string, reply: Reply): Promise<boolean> {
    const message: AnswerMessage = { question, reply: packReply(reply) };
    return (await this.#tell(target, { step: "answer" }, message)) === "taken";
  }

  /** After "silent", the message may have been taken. */
  relay(target: ReplicaRef, message: object): Promise<"taken" | "gone" | "silent"> {
    return this.#tell(target, { step: "message" }, message);
  }

  async close(): Promise<void> {
    await this.#agent?.destroy();
  }

  async #tell(target: ReplicaRef, request: HopRequest, message?: object): Promise<"taken" | "gone" | "silent"> {
    if (target.address === undefined) return "gone";
    try {
      const ticket = ticketFor(target, request);
      const response = await this.#post(
        target,
        ticket,
        message,
        AbortSignal.timeout(message ? SILENCE_MS : PREFLIGHT_MS),
      );
      response.body.destroy();
      return this.#readReceipt(response, ticket);
    } catch (error) {
      if (error instanceof GatewayError) throw error;
      this.log.warn(
        { replica: target.replica, address: target.address, cause: messageOf(error) },
        "another replica could not be reached",
      );
      return nobodyListens(error) ? "gone" : "silent";
    }
  }

  async #carry(target: WorkerRef, call: Call): Promise<Reply | undefined> {
    const { replica, server, worker } = target;
    const hangUp = new AbortController();
    const stopListening = call.cancellation.onCancel(() => hangUp.abort());
    try {
      const ticket = ticketFor(target, { step: "call", server, worker });
      const response = await this.#post(target, ticket, packCall(call), hangUp.signal);
      if (this.#readReceipt(response, ticket) === "gone") return undefined;
      call.record.replica = replica;
      call.record.sendTo(worker);
      return await this.#follow(response, ticket, call);
    } catch (error) {
      if (call.cancellation.reason) throw call.cancellation.reason;
      if (error instanceof GatewayError) throw error;
      if (nobodyListens(error)) return undefined;
      this.log.warn({ replica, cause: messageOf(error) }, "a hop broke off");
      throw new GatewayError("replica_failed", "The replica that held this call stopped answering.");
    } finally {
      stopListening();
      hangUp.abort();
    }
  }

  async #post(
    target: ReplicaRef,
    ticket: Ticket,
    message: object | undefined,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    // No connection is kept: one that a stopping replica closes would look like a call that may have run.
    const options = {
      pipelining: 0,
      connect: { timeout: PREFLIGHT_MS },
      headersTimeout: SILENCE_MS,
      bodyTimeout: SILENCE_MS,
    };
    this.#agent ??= new (undici().Agent)(options);
    const { origin, pathname } = new URL(`${target.address}${HOP_PATH}`);
    const response = await this.#agent.request({
      origin,
      path: pathname,
      method: "POST",
      headers: { "content-type": "text/plain", [HOP_HEADER]: this.sealer.seal(ticket, Binding.ticket, HOP_SEAL_MS) },
      body: message ? this.sealer.seal(message, Binding.body(ticket.nonce), HOP_SEAL_MS) : null,
      signal,
    });
    // Hanging up after the last frame is no fault.
    response.body.on("error", () => {});
    return response;
  }

  #readReceipt({ statusCode, headers }: Dispatcher.ResponseData, { nonce }: Ticket): "taken" | "gone" {
    const receipt = this.sealer.open<Receipt>(String(headers[HOP_HEADER]), Binding.receipt(nonce));
    if (!receipt) throw new Error(`it answered ${statusCode} with no seal that opens; compare secrets and clocks`);
    if (typeof receipt === "string") return receipt;
    throw unpackError(receipt);
  }

  async #follow({ body }: Dispatcher.ResponseData, { nonce }: Ticket, call: Call): Promise<Reply> {
    let index = 0;
    for await (const line of createInterface({ input: body }).on("error", () => {})) {
      if (line === "") continue;
      const frame = this.sealer.open<Frame>(line, Binding.frame(nonce, index++));
      if (!frame) break;
      if ("reply" in frame) return unpackReply(frame.reply);
      if ("reason" in frame) throw unpackError(frame);
      call.notify(frame.notification, unpack(frame.params));
    }
    throw new Error("its response had no end that opens");
  }
}

type HopRequest = Omit<Ticket, "replica" | "nonce">;

function ticketFor({ replica }: ReplicaRef, request: HopRequest): Ticket {
  return { ...request, replica, nonce: randomUUID() };
}

function nobodyListens(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
}

/** A hop speaks for any caller and carries no token, so no secret that a copy of the home gives away may seal one. */
export function hopSealer(secrets: Secrets, { advertiseUrl, home }: Pick<Settings, "advertiseUrl" | "home">): Sealer {
  if (advertiseUrl !== undefined && !secrets.outsideHome) {
    throw new SetupError(
      `replicas need a secret that is not kept in ${home}, since a copy of that could then pass for a replica. Move the file that holds it out of there.`,
    );
  }
  return new Sealer(secrets.outsideHome ?? secrets, "hop");
}
