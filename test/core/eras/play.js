// Generates scripts of what several people do to one server, and performs them. Every question, log message and answer
// names the person whose it is.
import fc from "fast-check";
import { ALL_QUESTIONS, answerTo, ERAS, Feed, retryParams } from "../../support/index.js";
import { follow, isLegacy, isQuestion, NOTE, withLogs } from "./pairings.js";

const PEOPLE = ["ann", "bob", "cyd"];

export const ownersIn = (text) => new Set([...text.matchAll(/owner:(\w+)/g)].map(([, person]) => person));

const oneOf = (...values) => fc.constantFrom(...values);
const step = (weight, act, fields) => ({
  weight,
  arbitrary: fc.record({ act: fc.constant(act), ...fields }, { noNullPrototype: true }),
});

function steps(people) {
  const who = { person: oneOf(...people), era: oneOf(...ERAS) };
  const pick = fc.nat(9);
  return fc.oneof(
    step(12, "call", {
      ...who,
      tool: oneOf("ask", "ask", "log", "log", "echo"),
      // The fixture acts at once, after its gate, before its gate, or after it has answered.
      timing: oneOf("now", "waitFor", "holdUntil", "later"),
      rounds: oneOf([["form"]], [["sampling", "url"]], [["form"], ["sampling"]]),
      racing: oneOf(false, false, true),
    }),
    step(5, "open", { pick }),
    step(3, "answer", { pick }),
    step(3, "cancel", { pick }),
    step(1, "call", { ...who, tool: oneOf("crash"), timing: oneOf("now", "waitFor") }),
    step(1, "list", who),
    step(1, "listen", who),
  );
}

/** One person at a time, then all together: a worker that has served just one is where a mistake would show. */
export const scripts = fc
  .tuple(
    ...[["ann"], ["bob"]].map((people) => fc.array(steps(people), { minLength: 4, maxLength: 8 })),
    fc.array(steps(PEOPLE), { minLength: 10, maxLength: 16 }),
  )
  .map((parts) => parts.flat());

const take = (items, pick) => items.splice(pick % Math.max(1, items.length), 1)[0];

export class Play {
  /** Every exchange, with the person who holds it. */
  exchanges = [];
  asked = 0;
  #clients = new Map();
  #gates = [];
  #running = new Set();
  /** A function for each open question, which answers it. */
  #answers = [];
  #events = new Feed("The play's questions and replies");

  constructor(gateway, name, server) {
    Object.assign(this, { gateway, name, server });
  }

  /** After the script, it opens every gate and answers every question. Then every call must end. */
  async perform(script) {
    for (const [index, { act, ...details }] of script.entries()) await this[act](details, index);
    for (const gate of this.#gates) this.server.open(gate);
    while (this.#running.size + this.#answers.length > 0) {
      if (this.#answers.length > 0) await this.answer({ pick: 0 });
      else await this.#events.next();
    }
  }

  async call({ person, era, tool, timing, rounds, racing }, index) {
    const tag = `owner:${person}:${index}`;
    const gate = `gate-${index}`;
    const args = { message: tag, data: tag, force: true, rounds, ...(timing !== "now" && { [timing]: gate }) };
    if (timing !== "now") this.#gates.push(gate);
    const exchange = this.#send({ person, client: await this.#client(person, era), tool, args });
    if (racing) return;
    const arrived = this.server.journal.waitFor({ params: { arguments: { message: tag } } });
    await Promise.race([exchange.finished, ...(timing === "now" ? [exchange.started] : []), arrived]);
  }

  async open({ pick }) {
    const gate = take(this.#gates, pick);
    if (gate === undefined) return;
    this.server.open(gate);
    // A round trip that no worker sees, which gives the server time to act.
    await (await this.#client("ann", "legacy")).request("ping");
  }

  async answer({ pick }) {
    await take(this.#answers, pick)?.();
  }

  async cancel({ pick }) {
    const running = take([...this.#running], pick);
    if (running && isLegacy(running.client) && pick % 2) await running.client.cancel(running.exchange.id);
    else running?.exchange.hangUp();
  }

  async list({ person, era }) {
    const client = await this.#client(person, era);
    this.exchanges.push({ person, exchange: await client.request("tools/list", {}, withLogs(client)) });
  }

  async listen({ person, era }) {
    this.exchanges.push({ person, exchange: await follow(await this.#client(person, era), [NOTE]) });
  }

  async #client(subject, era) {
    const key = `${subject} ${era}`;
    const options = { subject, server: this.name, capabilities: ALL_QUESTIONS };
    if (!this.#clients.has(key)) this.#clients.set(key, await this.gateway.client(era, options));
    return this.#clients.get(key);
  }

  #send(call, params) {
    const { person, client, tool, args } = call;
    const running = { client, exchange: client.openCall(tool, args, { ...withLogs(client), params }) };
    const { exchange } = running;
    const answerOf = (question) => answerTo(question, `owner:${person}`);
    const onQuestion = (count) =>
      exchange.messages.waitForCount(count, isQuestion).then(
        (questions) => {
          this.#put(() => client.answer(questions.at(-1), answerOf(questions.at(-1))));
          onQuestion(count + 1);
        },
        () => {},
      );
    const onEnd = () => {
      const { result } = exchange;
      if (result?.resultType === "input_required") this.#put(() => this.#send(call, retryParams(result, answerOf)));
      this.#running.delete(running);
      this.#events.push("reply");
    };
    this.exchanges.push({ person, exchange });
    this.#running.add(running);
    onQuestion(1);
    exchange.finished.then(onEnd, onEnd);
    return exchange;
  }

  #put(answer) {
    this.asked++;
    this.#answers.push(answer);
    this.#events.push("question");
  }
}
