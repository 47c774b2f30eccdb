import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onCleanUp } from "./cleanup.js";
import { Feed } from "./feed.js";

/** Stands for ntfy, on loopback. `posts` has every request, and `status` is what it answers. */
export async function startReceiver() {
  const receiver = { posts: new Feed("The notifications"), status: 200 };
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    receiver.posts.push({ url, headers, body: await text(request) });
    response.writeHead(receiver.status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close().closeAllConnections());
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}/topic` });
}
