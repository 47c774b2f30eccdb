import { ALL_QUESTIONS, answerTo, retryParams } from "../../support/index.js";

export const ASKING = { capabilities: ALL_QUESTIONS };

/** The replica's part of the header that names who served. */
export const replicaOf = ({ headers }) => headers["gatehouse-served-by"].split("/")[0];

/** Has a modern client call `ask` on `gateway`. `retry(other)` opens the answer on another replica. */
export async function askOn(gateway, args = {}, { subject, text = "yes" } = {}) {
  const client = await gateway.client("modern", { ...ASKING, subject });
  const asked = await client.call("ask", args);
  if (asked.result?.resultType !== "input_required") throw new Error(`No question came: ${asked.text}`);
  const params = retryParams(asked.result, (question) => answerTo(question, text));
  return { asked, retry: ({ url }, options) => client.openCall("ask", args, { url, params, ...options }) };
}

/** Like `askOn` for a modern server, but the retry runs and then waits at the gate named `message`. */
export async function askAndHold(server, gateway, message) {
  server.open(message);
  const question = await askOn(gateway, { message, holdUntil: message });
  server.close(message);
  return { ...question, held: () => server.reached(message, 2) };
}
