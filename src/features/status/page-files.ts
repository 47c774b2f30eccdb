import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";

const FOLDER = new URL("page/", import.meta.url);
const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

export interface PageFile {
  readonly path: string;
  readonly type: string;
  readonly body: Buffer;
}

/** Each file gets a route of its own, so no request ever names a file to read. */
export function readPageFiles(): PageFile[] {
  return readdirSync(FOLDER).flatMap((name) => {
    const type = TYPES[extname(name)];
    return type
      ? { path: name === "index.html" ? "/" : `/${name}`, type, body: readFileSync(new URL(name, FOLDER)) }
      : [];
  });
}
