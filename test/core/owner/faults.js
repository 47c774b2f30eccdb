// Ways for a server to go wrong and to recover, for the tests of the verdict.
import { fixture } from "../../support/index.js";
import { startRemote } from "../../support/remote.js";

const CALL = "tools/call";
const LIST = "tools/list";
/** Longer than a caller who has changed their mind stays. */
const PATIENCE_MS = 400;

/** A fixture as the server `quarry`. `spoil("hang tools/call")` starts a fault, and `mend()` ends all of them. */
export function localQuarry(dialect = "modern", settings = {}) {
  const server = fixture(dialect);
  const gates = [];
  return {
    server,
    entry: { ...server, workers: 1, ...settings },
    tool: "quarry__echo",
    spoil(...faults) {
      for (const gate of faults) server.open(gate);
      gates.push(...faults);
    },
    mend() {
      for (const gate of gates.splice(0)) server.close(gate);
    },
  };
}

/** The same at a URL, where "drop METHOD" breaks the connection. */
export async function remoteQuarry(era = "modern") {
  const remote = await startRemote(era);
  const faults = new Set();
  remote.intercept = ({ message: { id, method } = {}, response }) => {
    const error = JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32000, message: "broken" } });
    if (faults.has(`fail ${method}`)) return response.writeHead(200, { "Content-Type": "application/json" }).end(error);
    return faults.has(`drop ${method}`) ? response.destroy() : faults.has(`hang ${method}`);
  };
  return {
    entry: { url: remote.url },
    tool: "quarry__test_simple_text",
    spoil: (...more) => more.map((fault) => faults.add(fault)),
    mend: () => faults.clear(),
  };
}

export async function callAndGiveUp(client, tool) {
  const call = client.openCall(tool);
  await Promise.race([call.finished, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
  call.hangUp();
}

const list = (client) => client.request(LIST);

/** For each, the fault, the `traffic` that meets it, and what the verdict then `says`. */
export const FAULTS = {
  "is hung": { fault: `hang ${CALL}`, traffic: callAndGiveUp, says: /quarry does not answer/ },
  "fails every call": {
    fault: `fail ${CALL}`,
    traffic: (client, tool) => client.call(tool),
    says: /quarry answers calls with the JSON-RPC error/,
  },
  "is missing from lists": { fault: `fail ${LIST}`, traffic: list, says: /quarry is missing from tools\/list/ },
};
