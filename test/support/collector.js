import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onCleanUp } from "./cleanup.js";
import { Feed } from "./feed.js";

const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An OTLP/HTTP endpoint on loopback. `posts` has every request, and `spans` what those in JSON held. */
export async function startCollector() {
  const collector = { posts: new Feed("The collector"), spans: new Feed("The spans"), status: 200 };
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    const body = await buffer(request);
    const isJson = headers["content-type"] === "application/json";
    response.writeHead(collector.status).end(isJson ? "{}" : "");
    collector.posts.push({ url, headers, body });
    for (const { resource, scopeSpans } of isJson ? JSON.parse(body).resourceSpans : []) {
      for (const span of scopeSpans.flatMap(({ spans }) => spans))
        collector.spans.push({ ...span, attributes: plain(span.attributes), resource: plain(resource.attributes) });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close().closeAllConnections());
  return Object.assign(collector, { url: `http://127.0.0.1:${server.address().port}` });
}
