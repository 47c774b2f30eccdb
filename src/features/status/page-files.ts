import { readFile } from "node:fs/promises";
import type { FastifyInstance } from "fastify";

const FOLDER = new URL("page/", import.meta.url);
const FILES = {
  "main.js": "text/javascript; charset=utf-8",
  "style.css": "text/css; charset=utf-8",
  "icon.svg": "image/svg+xml",
};

/** Each file has a route of its own, so no request ever names a file to read. */
export async function pageFiles(app: FastifyInstance): Promise<void> {
  for (const [name, type] of Object.entries(FILES))
    app.get(`/${name}`, async (_request, reply) => reply.type(type).send(await readFile(new URL(name, FOLDER))));

  app.get("/", async ({ originalUrl }, reply) => {
    const html = await readFile(new URL("index.html", FOLDER), "utf8");
    // From /owner, with no final slash, a relative link would lead to the folder above.
    const slashed = originalUrl.split("?")[0]?.endsWith("/");
    return reply.type("text/html; charset=utf-8").send(slashed ? html : html.replaceAll('="./', `=".${app.prefix}/`));
  });
}
