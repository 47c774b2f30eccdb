import type { JsonObject } from "../json/json-object.js";
import type { Kind, Listing } from "../protocol/methods.js";
import { type MirroredParam, mirroredParamsOf } from "../protocol/mirrored-params.js";
import type { Served } from "../upstream/upstream.js";
import type { Item, Pages } from "./pages.js";
import { schemeOf } from "./palette/uris.js";
import { SharedRequests } from "./shared-requests.js";

/** What a server listed under one name. */
export class CatalogEntry {
  #mirrored: readonly MirroredParam[] | undefined;

  constructor(readonly definition: JsonObject) {}

  get mirrored(): readonly MirroredParam[] {
    this.#mirrored ??= mirroredParamsOf(this.definition.parsed("inputSchema"));
    return this.#mirrored;
  }
}

/** Tools and prompts by name; resources and templates by their scheme alone. */
export type CatalogEntries = ReadonlyMap<string, CatalogEntry>;

/** One answer to a list. Callers who were given the same share it. */
export class Listed {
  readonly bytes: number;
  #entries: CatalogEntries | undefined;

  constructor(
    readonly listing: Listing,
    readonly items: readonly Item[],
  ) {
    this.bytes = items.reduce((sum, { json }) => sum + json.toJson().length, 0);
  }

  /** Built on first use, since most lists are never followed by a call to that server. */
  get entries(): CatalogEntries {
    const keyOf = (id: string): string => (this.listing.kind === "resources" ? schemeOf(id) : id);
    this.#entries ??= new Map(this.items.map(({ id, json }) => [keyOf(id), new CatalogEntry(json)]));
    return this.#entries;
  }

  equals(items: readonly Item[]): boolean {
    return (
      items.length === this.items.length &&
      items.every(({ json }, index) => json.toJson() === this.items[index]?.json.toJson())
    );
  }
}

/** The index of one list: what routing and checking need. No list is ever answered from it. */
export class IndexPart {
  /** Goes up with each change, so that a list which was under way then is not taken for current. */
  version = 0;
  /** Whether the server has missed a deadline for this list, and not answered it since. */
  late = false;
  /** Whether a palette has gone without this list, so that its arrival is news. */
  leftOut = false;
  /** Requests for the whole list. One that comes too late for its callers still fills the index. */
  readonly lists = new SharedRequests<Pages>(true);
  /** Requests for one page, from the server's own endpoint. */
  readonly pages = new SharedRequests<Served>(false);
  /** What its list takes in memory, unless another caller had that first. */
  bytes = 0;
  #listed: Listed | undefined;
  #recordedVersion = -1;
  #recordedAt = 0;

  constructor(readonly listing: Listing) {}

  get lastKnown(): CatalogEntries | undefined {
    return this.#listed?.entries;
  }

  get current(): CatalogEntries | undefined {
    return this.#recordedVersion === this.version ? this.lastKnown : undefined;
  }

  get ageMs(): number {
    return performance.now() - this.#recordedAt;
  }

  /** `version` is the one at which the list was asked for. */
  record(listed: Listed, version: number, first: boolean): void {
    if (version < this.#recordedVersion) return;
    if (listed !== this.#listed) this.bytes = first ? listed.bytes : 0;
    this.#listed = listed;
    this.#recordedVersion = version;
    this.#recordedAt = performance.now();
  }
}

/** The index of one server, for the callers who share its workers. */
export class Catalog {
  /** Whether the server has missed a deadline for any list, and answered none since. */
  late = false;
  /** Since when lists have been waiting for a worker. */
  queuedAt: number | undefined;
  readonly #parts = new Map<Listing, IndexPart>();

  constructor(
    readonly key: string,
    readonly principal: string | undefined,
  ) {}

  get bytes(): number {
    return [...this.#parts.values()].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  part(listing: Listing): IndexPart {
    let part = this.#parts.get(listing);
    if (!part) {
      part = new IndexPart(listing);
      this.#parts.set(listing, part);
    }
    return part;
  }

  outdate(kind?: Kind): void {
    for (const part of this.#parts.values()) if (kind === undefined || part.listing.kind === kind) part.version++;
  }
}
