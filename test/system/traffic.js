// Mixed calls from clients of both eras. Each has a tag of its own, which its reply and the server's journal repeat.
import { Agent } from "node:http";
import { replicaOf } from "../core/replicas/questions.js";
import { ALL_QUESTIONS, answerTo, Feed, onCleanUp } from "../support/index.js";

const CALLS_FOR_EACH_QUESTION = 20;
/** Ends the load if its test does not. */
const MOST_CALLS = 200_000;

/** Each makes a call, and gives its last reply. */
const KINDS = {
  echo: (client, tag) => client.call("echo", { tag }),
  large: (client, tag) => client.call("echo", { tag, padding: "é".repeat(4000) }),
  progress: (client, tag) => client.call("progress", { tag, message: tag, steps: 2 }, { meta: { progressToken: 1 } }),
  resource: (client, tag) => client.request("resources/read", { uri: `fixture://items/${tag}` }),
  async ask(client, tag) {
    const answer = (question) => answerTo(question, `${tag}/${question.params.message}`);
    if (!client.sessionId) return client.callAnswering("ask", { tag, message: tag }, answer);
    const call = client.openCall("ask", { tag, message: tag });
    const question = await call.messages.waitFor({ method: "elicitation/create" }).catch(() => undefined);
    // An answer that is lost would leave the call waiting.
    if (question && (await client.answer(question, answer(question))).status !== 202) call.hangUp();
    return call.finished;
  },
};
const PLAIN_KINDS = ["echo", "progress", "echo", "resource", "echo", "large", "echo", "progress"];

/** Gives "ok", "failed", or "wrong" for a reply that is not the one to this very call. */
function judge({ tag, kind }, reply) {
  if (reply.text.match(/tag-\d+-/g)?.some((found) => found !== tag)) return "wrong";
  if (!reply.result) return "failed";
  const expected = kind === "ask" ? `${tag}/${tag}` : tag;
  const streamed = kind !== "progress" || reply.notifications("notifications/progress").length === 2;
  return reply.message.id === reply.id && reply.text.includes(expected) && streamed ? "ok" : "wrong";
}

/** Clients of both eras and of several principals. They all count their ids from 1, and use one progress token. */
export function connectClients(gateway, url, count, principals = 4) {
  const agent = new Agent({ keepAlive: true, timeout: 30_000 });
  onCleanUp(() => agent.destroy());
  const connect = (_, index) =>
    gateway.client(index < count / 2 ? "legacy" : "modern", {
      url,
      subject: `user-${index % principals}`,
      capabilities: ALL_QUESTIONS,
      transport: { agent },
    });
  return Promise.all(Array.from({ length: count }, connect));
}

/** Runs until `stop(calls)`, and then until that many plain calls, and their share of questions, have been made. */
export function startTraffic(clients) {
  const finished = new Feed("The traffic");
  let begun = 0;
  let target = MOST_CALLS;
  const work = async (client) => {
    while (begun < target) {
      const kind = ++begun % (CALLS_FOR_EACH_QUESTION + 1) === 0 ? "ask" : PLAIN_KINDS[begun % PLAIN_KINDS.length];
      const era = client.sessionId ? "legacy" : "modern";
      const job = { tag: `tag-${begun}-`, kind, era, beganAt: performance.now() };
      const reply = await KINDS[kind](client, job.tag).catch((error) => ({ text: error.message }));
      const verdict = judge(job, reply);
      const found = verdict === "ok" ? { replica: replicaOf(reply) } : { evidence: `${reply.status} ${reply.text}` };
      finished.push({ ...job, verdict, ...found });
    }
  };
  const working = Promise.all(clients.map(work));
  onCleanUp(() => {
    target = 0;
  });
  const stop = async (calls) => {
    target = calls + calls / CALLS_FOR_EACH_QUESTION;
    await working;
    return finished.all();
  };
  return { finished, stop };
}
