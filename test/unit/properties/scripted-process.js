/** Stands in for StdioTransport, so that a property can choose the order of events, which a real process cannot promise. */
export class ScriptedProcess {
  static all = [];

  usable = true;
  backlog = 0;
  /** Every message that the gateway has written. */
  received = [];
  #events;

  constructor(events) {
    this.#events = events;
    this.pid = ScriptedProcess.all.push(this);
  }

  send(line) {
    if (this.usable) this.received.push(JSON.parse(line));
  }

  say(message) {
    if (!this.ending) this.#events.message(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  async close(ending) {
    if (this.ending) return;
    this.ending = ending;
    this.usable = false;
    this.#events.ended(ending);
  }
}

export const scriptedConnector = ({ args }) => ({
  opens: "process",
  identity: args,
  personal: false,
  connect: async () => ({ open: (events) => new ScriptedProcess(events) }),
});
