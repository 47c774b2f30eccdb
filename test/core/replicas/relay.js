// Stands between two replicas, to see what crosses the hop and to break it as a network would.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { Feed, onCleanUp } from "../../support/index.js";

/** `target` is the origin to pass requests to. `intercept(hop, response, pass)` may do something else with them. */
export async function startRelay() {
  const relay = { target: undefined, intercept: undefined, hops: new Feed("The hops") };
  const server = createServer(async (incoming, response) => {
    const hop = { headers: incoming.headers, body: await buffer(incoming) };
    const pass = () =>
      new Promise((resolve) => {
        const onward = request(`${relay.target}/hop`, { method: "POST", headers: hop.headers }, resolve);
        onward.on("error", () => response.destroy()).end(hop.body);
        response.on("close", () => onward.destroy());
      });
    relay.hops.push(hop);
    if (relay.intercept) await relay.intercept(hop, response, pass);
    else forward(await pass(), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close().closeAllConnections());
  return Object.assign(relay, { origin: `http://127.0.0.1:${server.address().port}` });
}

export function forward(answer, response) {
  answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode, answer.headers));
}

/** Lets the knock through, and hands the hop that carries the call to `intercept`. */
export const onCall = (intercept) => async (hop, response, pass) =>
  hop.body.length > 0 ? intercept(response, pass) : forward(await pass(), response);
