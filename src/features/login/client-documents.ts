import { LRUCache } from "lru-cache";
import { messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { type Client, readClientMetadata } from "./client-metadata.js";
import { type FetchedDocument, fetchDocument } from "./fetch-document.js";
import { OAuthError } from "./oauth.js";

const URL_CHARACTERS = 512;
const CACHED_DOCUMENTS = 256;
const USUAL_CACHE_SECONDS = 300;
const MAX_CACHE_SECONDS = 3600;
const WINDOW_MS = 60_000;
const FETCHES_PER_HOST = 30;
const FETCHES_IN_ALL = 120;

const ANY_LOOPBACK_PORT = ["http://localhost/callback", "http://127.0.0.1/callback"];

/** What these documents say, for when they cannot be fetched. */
const WELL_KNOWN = new Map<string, [name: string, redirectUris: string[]]>([
  ["https://claude.ai/oauth/claude-code-client-metadata", ["Claude Code", ANY_LOOPBACK_PORT]],
  ["https://claude.ai/oauth/mcp-oauth-client-metadata", ["Claude", ["https://claude.ai/api/mcp/auth_callback"]]],
  ["https://chatgpt.com/oauth/codex/client.json", ["Codex", ANY_LOOPBACK_PORT]],
  ["https://chatgpt.com/oauth/client.json", ["ChatGPT", ["https://chatgpt.com/connector_platform_oauth_redirect"]]],
  [
    "https://vscode.dev/oauth/client-metadata.json",
    ["Visual Studio Code", ["http://127.0.0.1/", "https://vscode.dev/redirect"]],
  ],
]);

/** Clients whose id is the URL of their metadata document. */
export class ClientDocuments {
  readonly #allowedHosts: readonly string[];
  readonly #log: Log;
  readonly #cache = new LRUCache<string, Client>({ max: CACHED_DOCUMENTS });
  readonly #loading = new Map<string, Promise<Client>>();
  readonly #known = new LRUCache<string, { last: Promise<Client>; count: number }>({
    max: CACHED_DOCUMENTS,
    ttl: WINDOW_MS,
  });
  /** Those of the last minute, oldest first. */
  #fetches: { readonly host: string; readonly at: number }[] = [];

  constructor(allowedHosts: readonly string[], log: Log) {
    this.#allowedHosts = allowedHosts;
    this.#log = log;
  }

  /** A client that is `known` from an earlier sign-in has fetches of its own, which strangers cannot use up. */
  async get(id: string, known = false): Promise<Client> {
    const url = documentUrl(id);
    try {
      return (
        this.#cache.get(id) ?? (await (this.#loading.get(id) ?? (known ? this.#loadKnown(url) : this.#loadNew(url))))
      );
    } catch (error) {
      const usual = WELL_KNOWN.get(id);
      if (!usual) throw error;
      return { id, name: usual[0], redirectUris: usual[1], publisher: url.host };
    }
  }

  #loadNew(url: URL): Promise<Client> {
    this.#countFetch(url.hostname);
    return this.#startLoading(url);
  }

  /** Anyone can name a known client too. Past its share of fetches, the last one serves. */
  #loadKnown({ href }: URL): Promise<Client> {
    const recent = this.#known.get(href);
    if (recent && recent.count >= FETCHES_PER_HOST) return recent.last;
    const last = this.#startLoading(new URL(href));
    this.#known.set(href, { last, count: (recent?.count ?? 0) + 1 }, { noUpdateTTL: true });
    return last;
  }

  #startLoading(url: URL): Promise<Client> {
    const loading = this.#load(url).finally(() => this.#loading.delete(url.href));
    this.#loading.set(url.href, loading);
    return loading;
  }

  #countFetch(host: string): void {
    const now = performance.now();
    const recent = this.#fetches.filter(({ at }) => now - at < WINDOW_MS);
    if (recent.length >= FETCHES_IN_ALL || recent.filter((fetch) => fetch.host === host).length >= FETCHES_PER_HOST) {
      const problem = "The gateway has fetched too many clients' documents lately. Try again in a minute.";
      throw new OAuthError("temporarily_unavailable", problem, 429);
    }
    this.#fetches = [...recent, { host, at: now }];
  }

  async #load(url: URL): Promise<Client> {
    const document = await fetchDocument(url, this.#allowedHosts).catch((error) => {
      // Only the owner learns the cause, which would tell a stranger what names exist on this network.
      this.#log.info(
        { url: url.origin + url.pathname, cause: messageOf(error) },
        "a client's document was not fetched",
      );
      throw invalidDocument("could not be fetched. The gateway's log says why");
    });
    const client = clientOf(url, document);
    const ttl = cacheSeconds(document) * 1000;
    if (ttl > 0) this.#cache.set(url.href, client, { ttl });
    return client;
  }
}

function documentUrl(id: string): URL {
  const url = id.length <= URL_CHARACTERS && URL.canParse(id) ? new URL(id) : undefined;
  if (url?.protocol === "https:" && url.pathname !== "/" && id === url.origin + url.pathname + url.search) return url;
  throw invalidDocument("must be at a plain HTTPS URL with a path, and with no user, fragment or dot segment");
}

export function clientOf(url: URL, { text }: FetchedDocument): Client {
  const metadata = readClientMetadata(text);
  if (metadata.client_id !== url.href) throw invalidDocument("names another client_id than its own URL");
  const methods = [metadata.token_endpoint_auth_method ?? "none", metadata.token_endpoint_auth_methods_supported];
  if (!methods.flat().includes("none")) throw invalidDocument("must allow the token_endpoint_auth_method none");
  return { id: url.href, name: metadata.client_name, redirectUris: metadata.redirect_uris, publisher: url.host };
}

function cacheSeconds({ cacheControl }: FetchedDocument): number {
  if (/\bno-(store|cache)\b/i.test(cacheControl)) return 0;
  return Math.min(Number(/\bmax-age=(\d+)/i.exec(cacheControl)?.[1] ?? USUAL_CACHE_SECONDS), MAX_CACHE_SECONDS);
}

function invalidDocument(problem: string): OAuthError {
  return new OAuthError("invalid_client", `The client's metadata document ${problem}.`, 400);
}
