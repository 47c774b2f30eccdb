import { unescape as percentDecoded } from "node:querystring";
import type { Resource } from "../auth/tokens/authenticator.js";
import type { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import { GatewayError, quote } from "../protocol/errors.js";

export const METADATA_PATH = "/.well-known/oauth-protected-resource";
const ROUTE = /^(?:\/servers\/(.+))?\/mcp$/;

export interface Endpoint extends Resource {
  /** Undefined for `/mcp`. */
  readonly server: string | undefined;
  readonly metadataUrl: string;
  /** What its metadata and its 401 tell a client to ask for. */
  readonly scopes: readonly string[];
}

export function endpointPath(server: string | undefined, route = "mcp"): string {
  return server === undefined ? `/${route}` : `/servers/${encodeURIComponent(server)}/${route}`;
}

export interface EndpointOptions {
  readonly address: PublicAddress;
  /** Gives another object after each reload. */
  settings(): Settings;
  scopesFor(server: string | undefined): readonly string[];
}

/** Each MCP endpoint's audiences and metadata address. They come from the settings, never from a request. */
export class Endpoints {
  #known:
    | { settings: Settings; publicUrl: string | undefined; port: number; endpoints: Map<string | undefined, Endpoint> }
    | undefined;

  constructor(readonly options: EndpointOptions) {}

  find(server: string | undefined): Endpoint {
    const endpoint = this.#all().get(server);
    if (!endpoint) throw new GatewayError("route_unknown", `There is no server named ${quote(server ?? "")}.`);
    return endpoint;
  }

  /** `path` is what follows the well-known part: nothing, an endpoint's route, or its public path. */
  findByPath(path: string): Endpoint {
    const wanted = path.replace(/\/$/, "") || "/mcp";
    const base = percentDecoded(this.options.address.basePath);
    // The public path comes first, since it is the one that challenges name.
    for (const route of [wanted.startsWith(base) ? wanted.slice(base.length) : "", wanted]) {
      const match = ROUTE.exec(route);
      const endpoint = match && this.#all().get(match[1]);
      if (endpoint) return endpoint;
    }
    throw new GatewayError("route_unknown", "No endpoint has its metadata there.");
  }

  /** A client refuses metadata for another URL than its own, so one that came by an alias is answered in that. */
  spelledAs(endpoint: Endpoint, host: string | undefined): Endpoint {
    const alias = this.options.address.aliases.find((base) => new URL(base).host === host?.toLowerCase());
    return alias ? { ...endpoint, ...urlsOf(alias, endpoint.server) } : endpoint;
  }

  #all(): Map<string | undefined, Endpoint> {
    const settings = this.options.settings();
    const { publicUrl, port } = this.options.address;
    if (this.#known?.settings !== settings || this.#known.publicUrl !== publicUrl || this.#known.port !== port) {
      const { mergesServers, servers, audiences } = settings;
      const endpoints = new Map<string | undefined, Endpoint>([[undefined, this.#describe(undefined, audiences)]]);
      for (const server of mergesServers ? servers : [])
        endpoints.set(server.name, this.#describe(server.name, server.audiences));
      this.#known = { settings, publicUrl, port, endpoints };
    }
    return this.#known.endpoints;
  }

  #describe(server: string | undefined, audiences: readonly string[]): Endpoint {
    const { address, scopesFor } = this.options;
    const aliases = address.aliases.map((base) => base + endpointPath(server));
    return { server, ...urlsOf(address.url, server), audiences: [...audiences, ...aliases], scopes: scopesFor(server) };
  }
}

function urlsOf(base: string, server: string | undefined): Pick<Endpoint, "url" | "metadataUrl"> {
  const url = base + endpointPath(server);
  const { origin, pathname } = new URL(url);
  return { url, metadataUrl: origin + METADATA_PATH + pathname };
}
