import { randomUUID } from "node:crypto";
import type { ReplicaRef } from "../../cluster/hop-format.js";
import { JsonObject } from "../../json/json-object.js";
import { decodeString, encode } from "../../json/json-text.js";
import type { Cancellation } from "../../protocol/cancellation.js";
import type { ClientResponse } from "../../protocol/client-message.js";
import { GatewayError } from "../../protocol/errors.js";
import { CANCELLED } from "../../protocol/methods.js";
import { ELICITATION, type Question } from "../../protocol/questions.js";
import type { Reply } from "../../protocol/reply.js";
import { Sealer } from "../../secrets/seal.js";
import type { EdgeHost } from "../edge-host.js";
import type { RequestContext } from "../responder.js";
import type { Session } from "./sessions.js";

interface QuestionId extends ReplicaRef {
  readonly key: string;
}

/** Questions put to legacy clients on their calls' streams. Each id is a seal that says where the answer belongs. */
export class StreamQuestions {
  readonly #sealer: Sealer;
  readonly #open = new Map<string, (answer: Reply) => void>();

  constructor(readonly host: EdgeHost) {
    this.#sealer = new Sealer(host.secrets, "question");
  }

  /** `over` is cancelled when the call ends, however it ends. */
  async ask(
    incoming: RequestContext,
    session: Session | undefined,
    question: Question,
    withdrawal: Cancellation,
    over: Cancellation,
  ): Promise<Reply> {
    const { responder } = incoming;
    const waitMs = this.host.limits().questionTimeoutMs;
    const key = randomUUID();
    const sealed: QuestionId = { ...this.host.hop.here, key };
    const id = encode(this.#sealer.seal(sealed, this.#binding(incoming, session), waitMs));
    let timer: NodeJS.Timeout | undefined;
    try {
      return await new Promise<Reply>((resolve, reject) => {
        const giveUp = (reason: GatewayError): void => {
          if (this.#open.delete(key))
            responder.notify(CANCELLED, JsonObject.of({ reason: reason.problem }).with("requestId", id));
          reject(reason);
        };
        this.#open.set(key, resolve);
        responder.ask(id, question.method, legacyParams(question, key));
        timer = setTimeout(
          () => giveUp(new GatewayError("question_expired", `No answer came in ${waitMs / 1000} s.`)),
          waitMs,
        );
        for (const signal of [withdrawal, over, responder.cancellation]) signal.onCancel(giveUp);
      });
    } finally {
      clearTimeout(timer);
    }
  }

  async answer(incoming: RequestContext, session: Session | undefined, { id, reply }: ClientResponse): Promise<void> {
    const { hop } = this.host;
    const opened = this.#sealer.open<QuestionId>(decodeString(id) ?? "", this.#binding(incoming, session));
    if (!opened)
      throw new GatewayError("answer_unexpected", "That id is not one of an open question put to this session.");
    const delivered =
      opened.replica === hop.here.replica
        ? this.deliver(opened.key, reply)
        : await hop.answer(opened, opened.key, reply);
    if (!delivered)
      throw new GatewayError("answer_unexpected", "The question has been answered, or its call or replica has gone.");
  }

  /** Says whether the question was open. */
  deliver(key: string, answer: Reply): boolean {
    this.#open.get(key)?.(answer);
    return this.#open.delete(key);
  }

  #binding({ caller, endpoint }: RequestContext, session: Session | undefined): string[] {
    return [...this.host.gateway.binding(caller, endpoint), session?.id ?? ""];
  }
}

/** The legacy era requires an id on a URL elicitation, and the modern era has none. */
function legacyParams({ method, params }: Question, key: string): JsonObject {
  const needsId = method === ELICITATION && params.string("mode") === "url" && !params.has("elicitationId");
  return needsId ? params.with("elicitationId", encode(key)) : params;
}
