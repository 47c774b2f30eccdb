import { LRUCache } from "lru-cache";
import type MiniSearch from "minisearch";
import { lazyPackage } from "../../config/lazy-package.js";
import { allPages, type Item, type Pages } from "../../gateway/pages.js";
import { isVisibleToModel } from "../../gateway/palette/apps.js";
import { inOwnTurn, mapInSlices } from "../../gateway/turns.js";
import type { View } from "../../gateway/view.js";
import { sha256 } from "../../platform/sha256.js";
import type { Call } from "../../protocol/call.js";
import type { Caller } from "../../protocol/caller.js";
import { Meta } from "../../protocol/meta-keys.js";
import { TOOLS } from "../../protocol/methods.js";

const SUMMARY_CHARACTERS = 300;
/** Indexing is done on the event loop, and this much takes a moment. */
const INDEXED_CHARACTERS = 1_000_000;
/** Callers with different rights see different lists. */
const KEPT_LISTS = 8;
/** A server need not announce that it has changed its tools. */
const TRUSTED_MS = 1000;
/** Nearly every description has these, so they find nothing and cost the most. */
const FILLER_WORDS = new Set(["a", "an", "and", "for", "in", "is", "of", "or", "that", "the", "this", "to", "with"]);

const miniSearch = lazyPackage<typeof MiniSearch>("minisearch");

interface Document {
  readonly id: number;
  readonly name: string;
  readonly title: string;
  readonly description: string;
}

/** The tools that one caller may see. */
class SearchableList {
  readonly tools: readonly Item[];
  /** The servers that could not be asked. */
  readonly unavailable: unknown;
  #index: Promise<MiniSearch<Document>> | undefined;

  constructor(
    { items, results }: Pages,
    readonly principal: string,
  ) {
    this.tools = items.filter(({ json }) => isVisibleToModel(json));
    this.unavailable = results[0]?.object("_meta")?.parsed(Meta.UNAVAILABLE);
  }

  async search(query: string, limit: number): Promise<{ name: string; description: string }[]> {
    this.#index ??= inOwnTurn(this.principal, this.tools.length, () => this.#build());
    const index = await this.#index.catch((error: unknown) => {
      this.#index = undefined;
      throw error;
    });
    const telling = query.split(/\s+/).filter((word) => !FILLER_WORDS.has(word.toLowerCase()) && word !== "");
    return index
      .search(telling.length > 0 ? telling.join(" ") : query)
      .slice(0, limit)
      .map(({ id }) => {
        const { id: name, json } = this.tools[id] as Item;
        // Half of a surrogate pair would make the result unreadable to strict parsers.
        const summary = json
          .string("description")
          ?.slice(0, SUMMARY_CHARACTERS)
          .replace(/\p{Surrogate}$/u, "");
        return { name, description: summary ?? "" };
      });
  }

  async #build(): Promise<MiniSearch<Document>> {
    const Index = miniSearch();
    const index = new Index<Document>({
      fields: ["name", "title", "description"],
      tokenize: wordsOf,
      searchOptions: {
        boost: { name: 3, title: 2 },
        prefix: (term) => term.length > 2,
        fuzzy: (term) => term.length > 4 && 0.2,
      },
    });
    const room = Math.max(SUMMARY_CHARACTERS, INDEXED_CHARACTERS / this.tools.length);
    await mapInSlices(this.tools.entries(), ([id, { id: name, json }]) => {
      const title = json.string("title")?.slice(0, SUMMARY_CHARACTERS) ?? "";
      index.add({ id, name, title, description: json.string("description")?.slice(0, room) ?? "" });
    });
    return index;
  }
}

interface Seen {
  readonly view: View;
  readonly digest: string;
  readonly versions: string;
  readonly at: number;
}

/** Spares a run of queries the listing, and callers who see the same tools the indexing. */
export class SearchableLists {
  readonly #byDigest = new LRUCache<string, SearchableList>({ max: KEPT_LISTS });
  /** A token keeps its Caller object. */
  readonly #seen = new WeakMap<Caller, Seen>();

  /** Looks in the list of the last second, and in a new one if there is none or it gives nothing. */
  async find<T>(
    call: Call,
    view: View,
    look: (list: SearchableList) => Promise<T | undefined> | T | undefined,
  ): Promise<{ list: SearchableList; found: T | undefined }> {
    const versions = versionsOf(call, view);
    const seen = this.#seen.get(call.caller);
    const recent = seen?.view === view && seen.versions === versions && performance.now() - seen.at <= TRUSTED_MS;
    const known = recent ? this.#byDigest.get(seen.digest) : undefined;
    const found = known && (await look(known));
    if (known && found !== undefined) return { list: known, found };

    const pages = await allPages({ ...call, indirect: true }, TOOLS, (page) => view.list(page, TOOLS));
    const digest = sha256(pages.results.map((page) => page.toJson()).join());
    const list = this.#byDigest.get(digest) ?? new SearchableList(pages, call.caller.principal);
    this.#byDigest.set(digest, list);
    if (list.unavailable === undefined) this.#seen.set(call.caller, { view, digest, versions, at: performance.now() });
    return { list, found: await look(list) };
  }
}

/** Changes when a server announces a change of its tools, or is replaced. */
function versionsOf({ caller }: Call, { backends }: View): string {
  const versions = [...backends.values()].map(({ lists }) => {
    try {
      return lists.catalog(caller).part(TOOLS).version;
    } catch {
      // The caller's token cannot start this server, so it has no tools for them.
      return -1;
    }
  });
  return versions.join();
}

/** A word in camel case counts whole, in parts and in pairs of parts, so that "github" finds "createGitHubIssue". */
function wordsOf(text: string): string[] {
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented.split(/[^\p{L}\p{N}]+/u).flatMap((word) => {
    const parts = word.split(/(?<=\p{Ll})(?=\p{Lu})/u);
    const pairs = parts.slice(1).map((part, index) => parts[index] + part);
    return [...new Set([word, ...parts, ...pairs])];
  });
}
