import { lookup } from "node:dns";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { isIP, type LookupFunction } from "node:net";
import { isPublicAddress } from "../../config/ip-ranges.js";

const TIMEOUT_MS = 5000;
const DOCUMENT_BYTES = 16 * 1024;

export interface FetchedDocument {
  readonly text: string;
  readonly cacheControl: string;
}

/** The socket connects to what this gives it, so a name cannot resolve one way for the check and another way for use. */
const lookupPublic: LookupFunction = (hostname, options, done) => {
  lookup(hostname, { ...options, all: true }, (error, found) => {
    const addresses = error ? [] : found.filter(({ address }) => isPublicAddress(address));
    const [first] = addresses;
    if (!first) done(error ?? notPublic(), []);
    else done(null, options.all ? addresses : first.address, first.family);
  });
};

function notPublic(): Error {
  return new Error("its host has no public address, and --allow-client-host does not name it");
}

/** Fetches a URL that a stranger chose: over HTTPS, with no redirect, and within small limits. */
export async function fetchDocument(url: URL, allowedHosts: readonly string[]): Promise<FetchedDocument> {
  const publicOnly = !allowedHosts.includes(url.hostname);
  // Node looks up no host that is an address already.
  const literal = url.hostname.replace(/^\[|\]$/g, "");
  if (publicOnly && isIP(literal) && !isPublicAddress(literal)) throw notPublic();
  const request = get(url, {
    agent: false,
    headers: { accept: "application/json", "user-agent": "gatehouse" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(publicOnly && { lookup: lookupPublic }),
  });
  // Once the response has begun, a failure also ends its body, and is reported from there.
  request.on("error", () => {});
  try {
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response) {
      bytes += chunk.length;
      if (bytes > DOCUMENT_BYTES) throw new Error(`it is larger than ${DOCUMENT_BYTES} bytes`);
      chunks.push(chunk);
    }
    const text = new TextDecoder().decode(Buffer.concat(chunks));
    return { text, cacheControl: response.headers["cache-control"] ?? "" };
  } finally {
    request.destroy();
  }
}
