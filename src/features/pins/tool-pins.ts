import { LRUCache } from "lru-cache";
import { serverIdentity } from "../../config/server-identity.js";
import type { ServerSettings } from "../../config/settings.js";
import type { Guard } from "../../gateway/guard.js";
import { type Item, itemsIn } from "../../gateway/pages.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import { mapInSlices } from "../../gateway/turns.js";
import { unknownName } from "../../gateway/view.js";
import { canonical } from "../../json/canonical-json.js";
import type { JsonObject } from "../../json/json-object.js";
import { isLarger } from "../../json/json-scanner.js";
import { arrayOf, BYTES, type Json, toText } from "../../json/json-text.js";
import { sha256Hex } from "../../platform/sha256.js";
import { excerpt, GatewayError, quote, SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { TOOLS } from "../../protocol/methods.js";
import type { Reply } from "../../protocol/reply.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { type Ledger, LedgerError, lastingKind } from "../../storage/ledger/ledger.js";
import type { Pin, ToolChange } from "./format.js";

const PINS = lastingKind<StoredPins>("pins");
const VERSION = 1;
/** What a model reads of a tool. */
const PINNED_KEYS = new Set(["title", "description", "inputSchema", "outputSchema", "annotations"].map(foldKey));
const AUDITED_NAME = 256;
/** To sort a larger or deeper definition would hold up the event loop, so it is compared as it is written. */
const SORTED_VALUES = 50_000;
const SORTED_DEPTH = 256;
const REMEMBERED = { max: 10_000, maxSize: 16 * 1024 * 1024 };

interface StoredPins {
  readonly version: number;
  readonly tools: readonly Pin[];
}

export interface PinnedServer {
  readonly settings: ServerSettings;
  /** Whether callers may each be shown other definitions. */
  readonly personal: boolean;
  readonly log: Log;
}

export interface PinEvent {
  readonly server: string;
  readonly name: string;
  readonly outcome: "new" | "changed";
}

export interface PinEvents {
  withheld(event: PinEvent): void;
  /** Some server's pins have changed, here or on another replica. */
  accepted(): void;
}

/** Keeps each server's tools as they were first seen, or as the owner has accepted them since. */
export class ToolPins implements Guard {
  readonly step = "pins";
  /** What the ledger holds, with the digests worked out. The ledger itself writes back what its store has lost. */
  readonly #pinned = new Map<string, { stored: StoredPins; digests: Set<string>; names: Set<string> }>();
  /** By server's key, and then by name. */
  readonly #withheld = new Map<string, LRUCache<string, Pin>>();
  /** A server mostly lists what it listed before. */
  readonly #digests = new LRUCache<string, string>({ ...REMEMBERED, sizeCalculation: (_digest, key) => key.length });
  /** Every call asks for its server's. */
  readonly #keys = new WeakMap<ServerSettings, string>();

  constructor(
    readonly ledger: Ledger,
    readonly mergesServers: boolean,
    readonly events: PinEvents,
  ) {
    ledger.watch(PINS, (key, entry) => entry && this.#learn(key, entry.value));
  }

  vouchesFor(server: ServerSettings): boolean {
    return server.pinTools;
  }

  /** The index holds only pinned tools, so a call whose tool is fresh in it needs no more. */
  applies(use: ToolUse): boolean {
    return use.backend.settings.pinTools && !(use.tool && use.fresh);
  }

  async around(use: ToolUse, next: () => Promise<Reply>): Promise<Reply> {
    await use.relist();
    if (use.tool) return next();
    const { backend, name } = use;
    if (!this.withholds(backend, name)) throw unknownName("tools", use.route.name);
    const problem = `The tool ${quote(name)} of the server ${quote(backend.name)} is new or has changed.`;
    throw new GatewayError("tool_not_accepted", problem);
  }

  /** Takes what is not pinned out of one page of `tools/list`. If nothing is pinned yet, it pins `wholeList`. */
  async screen(server: PinnedServer, page: JsonObject, wholeList: () => Promise<readonly Item[]>): Promise<JsonObject> {
    if (!server.settings.pinTools) return page;
    const key = this.#keyOf(server);
    if (!this.#pinned.has(key)) await this.#pinFirst(server, key, await wholeList());

    const items = itemsIn(page, TOOLS);
    const seen = await mapInSlices(items, (item) => {
      const pin = pinOf(item);
      return { pin, digest: this.#digestOf(pin) };
    });
    const pinned = this.#pinned.get(key)?.digests;
    const unpinned = seen.filter(({ digest }) => !pinned?.has(digest)).map(({ pin }) => pin);
    const hidden = new Set(unpinned.map(({ name }) => name));
    const shown = items.filter(({ id }) => !hidden.has(id));
    if (!server.personal) for (const { id } of shown) this.#withheld.get(key)?.delete(id);
    const unrecorded = await mapInSlices(unpinned, (pin) => (this.#withhold(server, key, pin) ? undefined : pin));
    if (unrecorded.length > 0)
      server.log.warn({ tools: unrecorded.length }, "more tools are hidden than `gatehouse pins` can show at one time");
    return hidden.size === 0 ? page : page.with(TOOLS.field, arrayOf(shown.map(({ json }) => json.toJson())));
  }

  /** Whether a list has left this tool out, or with no name any tool, because it is not pinned. */
  withholds(server: PinnedServer, name?: string): boolean {
    const withheld = this.#withheld.get(this.#keyOf(server));
    return withheld !== undefined && (name === undefined ? withheld.size > 0 : withheld.has(name));
  }

  /** Forgets the withheld tools that `listed`, a whole list, no longer names. */
  retain(server: PinnedServer, listed: readonly Item[]): void {
    const withheld = this.#withheld.get(this.#keyOf(server));
    const names = new Set(listed.map(({ id }) => id));
    for (const name of [...(withheld?.keys() ?? [])]) if (!names.has(name)) withheld?.delete(name);
  }

  /** What is withheld as last seen, and a digest that stands for exactly that. */
  changes(server: PinnedServer): { changes: ToolChange[]; digest: string } {
    const key = this.#keyOf(server);
    const pinned = new Map(this.#pinned.get(key)?.stored.tools.map(({ name, definition }) => [name, definition]));
    const changes = [...(this.#withheld.get(key)?.values() ?? [])]
      .map((pin) => ({ ...pin, pinned: pinned.get(pin.name) }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    return { changes, digest: sha256Hex(changes.map((pin) => this.#digestOf(pin)).join()).slice(0, 32) };
  }

  /** Pins what is withheld, and gives the tools' names. */
  async accept(server: PinnedServer, shownDigest: string | undefined): Promise<string[]> {
    const key = this.#keyOf(server);
    const { changes, digest } = this.changes(server);
    if (shownDigest !== undefined && shownDigest !== digest)
      throw new SetupError(
        "the tools have changed since they were shown, so nothing was accepted. Run gatehouse pins.",
      );
    if (changes.length === 0) return [];
    const names = new Set(changes.map(({ name }) => name));
    await this.ledger.update(PINS, key, (entry) => {
      const stored = entry?.value ?? this.#pinned.get(key)?.stored;
      if (stored?.version !== VERSION) throw new SetupError("these pins are from a later release. Upgrade Gatehouse.");
      // Another caller may still be shown the earlier definition.
      const kept = stored.tools.filter(({ name }) => server.personal || !names.has(name));
      const tools = [...kept, ...changes.map(({ name, definition }) => ({ name, definition }))];
      return { value: { version: VERSION, tools } };
    });
    return [...names];
  }

  /** Replicas share a palette's pins by the server's name. */
  #keyOf({ settings }: PinnedServer): string {
    let key = this.#keys.get(settings);
    if (key === undefined) {
      key = this.mergesServers ? `server:${settings.name}` : `command:${sha256Hex(serverIdentity(settings))}`;
      this.#keys.set(settings, key);
    }
    return key;
  }

  async #pinFirst({ log }: PinnedServer, key: string, items: readonly Item[]): Promise<void> {
    const value = { version: VERSION, tools: items.map(pinOf) };
    try {
      const earlier = await this.ledger.update(PINS, key, (entry) => (entry ? undefined : { value }));
      if (!this.#pinned.has(key)) this.#learn(key, earlier?.value ?? value);
      if (!earlier) log.info({ tools: items.length }, "the server's tools are pinned as they are now");
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      log.error({ cause: error.message }, "the server's tools cannot be pinned, so none is served");
      throw new GatewayError("server_unavailable", "The server's pinned tools cannot be read or saved.");
    }
  }

  #learn(key: string, given: StoredPins): void {
    const stored = given.version === VERSION ? given : { ...given, tools: [] };
    const digests = new Set(stored.tools.map((pin) => this.#digestOf(pin)));
    const earlier = this.#pinned.get(key)?.digests;
    this.#pinned.set(key, { stored, digests, names: new Set(stored.tools.map(({ name }) => name)) });
    const withheld = this.#withheld.get(key);
    for (const pin of [...(withheld?.values() ?? [])]) if (this.#isPinned(key, pin)) withheld?.delete(pin.name);
    if (earlier && [...digests].some((digest) => !earlier.has(digest))) this.events.accepted();
  }

  /** Gives false if there is no room. To forget another tool instead would have every list report them all again. */
  #withhold({ settings, log }: PinnedServer, key: string, pin: Pin): boolean {
    const withheld = this.#withheld.get(key) ?? new LRUCache({ ...REMEMBERED, sizeCalculation: sizeOf });
    this.#withheld.set(key, withheld);
    const { name } = pin;
    const seen = withheld.get(name);
    if (seen && this.#digestOf(seen) === this.#digestOf(pin)) return true;
    withheld.delete(name);
    if (withheld.size === withheld.max || withheld.calculatedSize + sizeOf(pin) > withheld.maxSize) return false;
    // The owner may have accepted it since the list was read.
    if (this.#isPinned(key, pin)) return true;
    // A copy, since a slice would keep the whole list in memory.
    withheld.set(name, structuredClone(pin));
    const outcome = this.#pinned.get(key)?.names.has(name) ? "changed" : "new";
    log.warn({ tool: quote(name) }, `a ${outcome} tool is hidden until it is accepted. Run: gatehouse pins`);
    this.events.withheld({ server: settings.name, name: excerpt(name, AUDITED_NAME), outcome });
    return true;
  }

  #isPinned(key: string, pin: Pin): boolean {
    return this.#pinned.get(key)?.digests.has(this.#digestOf(pin)) ?? false;
  }

  #digestOf({ name, definition }: Pin): string {
    const text = `[${JSON.stringify(name)},${definition}]`;
    const digest = this.#digests.get(text) ?? sha256Hex(spellingOf(Buffer.from(text).toString(BYTES) as Json));
    this.#digests.set(text, digest);
    return digest;
  }
}

/** A repeated key, or one in another case, is pinned too: some client's parser would read it. */
function pinOf({ id, json }: Item): Pin {
  return { name: id, definition: toText(json.filter(({ key }) => PINNED_KEYS.has(foldKey(key))).toJson()) };
}

function spellingOf(text: Json): string {
  return isLarger(text, SORTED_VALUES, SORTED_DEPTH) ? text : canonical(text);
}

function sizeOf({ name, definition }: Pin): number {
  return name.length + definition.length;
}
