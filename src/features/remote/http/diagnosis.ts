// Finds out why a request has failed, by asking the server something else.

import { randomUUID } from "node:crypto";
import { encode } from "../../../json/json-text.js";
import { replyIn, requestText } from "../../../protocol/envelope.js";
import { Code } from "../../../protocol/error-catalogue.js";
import { errorCode } from "../../../protocol/reply.js";
import { parseLine } from "../../../upstream/dialects/server-lines.js";
import type { HttpRequest, HttpSession } from "./session.js";

const DIAGNOSIS_MS = 2000;
/** A message that says that the session is unknown is shorter than this. */
const COMPLAINT_BYTES = 2048;
/** A restarted server either misses the session, or takes the request for one before `initialize`. */
const COMPLAINT = /session|initiali[sz]/i;

/** Requests that fail together share one ping. */
const pings = new WeakMap<HttpSession, Promise<boolean>>();

/** A server of the HTTP+SSE transport refuses a POST to its URL, and names another in answer to a GET. */
export async function findOldTransport({ response, session }: HttpRequest): Promise<HttpRequest | undefined> {
  if (![400, 404, 405].includes(response.status)) return undefined;
  const probe = await session.fetch({ method: "GET" }, DIAGNOSIS_MS);
  return probe?.response.namesEndpoint ? probe : undefined;
}

/** Whether a message is an error that may mean a lost session. That is only a reason to find out. */
export function complainsOfSession(bytes: string): boolean {
  if (bytes.length > COMPLAINT_BYTES || !bytes.includes('"error"') || !COMPLAINT.test(bytes)) return false;
  const message = parseLine(bytes);
  return !message || (message.has("error") && replyIn(message)?.kind !== "result");
}

/**
 * The specification has a server report a lost session with 404. Others use 401, 400, a 5xx or a response with no
 * answer. The last three may also be about one request alone, as may a 404 with an error that is `named` with the
 * request's id. A ping tells the two apart.
 */
export async function hasLostSession(request: HttpRequest, named: boolean): Promise<boolean> {
  const { session, sending, error, response } = request;
  const { status, overflow, succeeded, failure } = response;
  if (!session.hasId || error || overflow) return false;
  if (status === 404 && !named) return true;
  if (status === 401) return !sending.lastTry && !request.challenge.insufficientScope;
  if (status !== 400 && status !== 404 && status < 500 && !(succeeded && failure === undefined)) return false;
  const lives = pings.get(session) ?? ping(session).finally(() => pings.delete(session));
  pings.set(session, lives);
  return !(await lives);
}

/** A server that is only slow, out of reach or limiting the rate keeps its session, which may hold a caller's work. */
async function ping(session: HttpSession): Promise<boolean> {
  let answered = false;
  const hear = (bytes: string): boolean => {
    const message = parseLine(bytes);
    const reply = message && replyIn(message);
    answered = reply !== undefined && (reply.kind === "result" || errorCode(reply) === Code.METHOD_NOT_FOUND);
    return !message?.has("method");
  };
  const text = requestText(encode(randomUUID()), "ping", '"params":{}');
  const response = (await session.fetch({ method: "POST", text }, DIAGNOSIS_MS, hear))?.response;
  if (response?.errorBody && response.status !== 404) hear(response.errorBody);
  return answered || !response || response.status === 0 || response.status === 429;
}
