import type { Settings } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";
import { arrayOf, encode, type Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { KINDS, type Kind, type Listing, METHODS, PROMPTS, SKILLS, TOOLS } from "../../protocol/methods.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import { invalidParams } from "../../protocol/request-rules.js";
import type { Backend } from "../backend.js";
import type { CatalogEntries } from "../catalog.js";
import { deliverable, mergeDiscoveries } from "../discovery.js";
import { type FailedAnswer, fanOut, listAll } from "../fan-out.js";
import { causeOf, type Item, type Pages } from "../pages.js";
import type { Policy } from "../policy/policy.js";
import { ownResult, strictestHints, UNCACHEABLE } from "../results.js";
import { holdsSkillFiles, presentSkill, presentSkillFiles, type Showing } from "../skills.js";
import { earlierTurns, inOwnTurn, mapInSlices } from "../turns.js";
import { shownDiscovery, type Target, unknownName, type View } from "../view.js";
import { withPalettePage } from "./apps.js";
import { dropNotice, isAlias, paletteName, prefixesOf, SEPARATOR } from "./names.js";
import { SchemeUsers, type UsersOf } from "./scheme-users.js";
import { isPageUri, mayHoldUris, OWN_SCHEME, rewriteUris, schemeOf, unwrapUri, wrapUri } from "./uris.js";

/** A client can follow such a link by itself. */
const WEB_SCHEMES = new Set(["http", "https", "mailto", "data"]);

function noAnswer({ method }: Listing, failed: readonly FailedAnswer[]): unknown {
  // Trying again, as 503 advises, would not mend the caller's token.
  if (failed.every(({ error }) => isCallersFault(error))) return failed[0]?.error;
  const causes = failed.map(({ backend, error }) => `${backend.name}: ${causeOf(error)}`);
  return new GatewayError("server_unavailable", `No server answered ${method}. ${causes.join(" ")}`);
}

/** What a server that is slow to answer said before, unless that may not be meant for this caller. */
function lastDiscovery({ upstream: { discovery }, personal }: Backend, error: unknown): JsonObject {
  if (!discovery || personal || isCallersFault(error)) throw error;
  return deliverable(discovery);
}

function isCallersFault(error: unknown): boolean {
  return error instanceof GatewayError && error.fault === "caller";
}

function orThrow<T>(found: T | GatewayError): T {
  if (found instanceof GatewayError) throw found;
  return found;
}

function listingOf(kind: Kind): Listing {
  return kind === "tools" ? TOOLS : PROMPTS;
}

/** Many servers as one, each name led by its server's. */
export class PaletteView implements View {
  readonly #all: readonly Backend[];
  readonly #prefixes: ReadonlyMap<string, string>;
  readonly #byPrefix: ReadonlyMap<string, Backend>;
  readonly #schemes: SchemeUsers;
  readonly #aliases = new WeakMap<CatalogEntries, ReadonlyMap<string, string>>();

  constructor(
    readonly backends: ReadonlyMap<string, Backend>,
    readonly policy: Policy,
    settings: Settings,
  ) {
    this.#all = [...backends.values()];
    this.#schemes = new SchemeUsers(this.#all, policy);
    this.#prefixes = prefixesOf(settings.servers);
    this.#byPrefix = new Map(this.#all.map((backend) => [this.#prefix(backend), backend]));
  }

  async discover(call: Call): Promise<JsonObject> {
    const visible = this.#all.filter(({ name }) => this.policy.admits(call.caller, name));
    const awake = visible.filter((backend) => !backend.asleep);
    const parts = new Map<string, JsonObject | undefined>(visible.map((backend) => [this.#prefix(backend), undefined]));
    const ask = async (backend: Backend, own: Call): Promise<JsonObject> => {
      const discovery = await backend.discover(own).catch((error: unknown) => lastDiscovery(backend, error));
      return shownDiscovery(discovery, own, backend, this.policy);
    };
    const waitMs = ({ lists }: Backend): number => lists.greetingPatienceMs(call.caller);
    for (const answer of await fanOut(call, awake, { ask, waitMs }))
      parts.set(this.#prefix(answer.backend), "value" in answer ? answer.value : undefined);
    return mergeDiscoveries(parts);
  }

  async changingLists(): Promise<readonly Kind[]> {
    return KINDS;
  }

  async list(call: Call, listing: Listing): Promise<Reply> {
    if (call.params.string("cursor")) throw invalidParams("This list has a single page, so it takes no cursor.");
    await earlierTurns(call.caller.principal);
    const { kind, field } = listing;
    const asked = this.#all.filter(({ name }) => this.policy.allowsAny(call.caller, name, kind));
    // With no server up, waiting keeps nothing back, and a prompt answer could only be an error.
    const noneUp = asked.every(({ lists }) => lists.down);
    const [answers] = await Promise.all([
      listAll(call, asked, listing, noneUp),
      kind === "resources" && this.#schemes.refresh(call),
    ]);
    const given = answers.filter((answer) => "value" in answer);
    const failed = answers.filter((answer) => "error" in answer);
    if (given.length === 0 && failed.length > 0) throw noAnswer(listing, failed);
    for (const { backend, error } of failed)
      backend.log.warn({ method: listing.method, cause: causeOf(error) }, "the server is left out of a list");

    const count = given.reduce((sum, { value }) => sum + value.items.length, 0);
    const items = await inOwnTurn(call.caller.principal, count, () => this.#merge(call, listing, given));
    const { body } =
      failed.length > 0
        ? ownResult(UNCACHEABLE, { [Meta.UNAVAILABLE]: failed.map(({ backend }) => backend.name) })
        : ownResult(strictestHints(given.flatMap(({ value }) => value.results)));
    return resultOf(body.with(field, arrayOf(items)));
  }

  serverOf(shown: string): Backend | undefined {
    const cut = shown.indexOf(SEPARATOR);
    return cut < 0 ? undefined : this.#byPrefix.get(shown.slice(0, cut));
  }

  locate(call: Call, kind: Kind, shown: string): Target | undefined {
    if (kind === "resources") return orThrow(this.#unwrap(shown) ?? this.#schemes.locate(call, shown));
    const target = this.#split(kind, shown);
    const { backend } = target;
    if (!isAlias(target.name)) return target;
    // Where the name behind an alias cannot be had, policy refuses the alias as it stands.
    if (backend.startsOnDemand && !this.policy.allowsAny(call.caller, backend.name, kind)) return target;
    return this.#behindAlias(target, shown, backend.lists.catalog(call.caller).part(listingOf(kind)).lastKnown);
  }

  async lookUp(call: Call, kind: Kind, shown: string): Promise<Target> {
    if (kind === "resources") return orThrow((await this.#schemes.lookUp(call, [shown]))(shown));
    const alias = this.#split(kind, shown);
    const found = this.#behindAlias(alias, shown, await alias.backend.lists.refresh(call, listingOf(kind)));
    if (!found && this.policy.allows(call.caller, alias.backend.name, kind, alias.name)) throw unknownName(kind, shown);
    return found ?? alias;
  }

  async lookUpAll(call: Call, uris: readonly string[]): Promise<(Target | GatewayError)[]> {
    const ownerOf = await this.#schemes.lookUp(
      call,
      uris.filter((uri) => !unwrapUri(uri)),
    );
    return uris.map((uri) => this.#unwrap(uri) ?? ownerOf(uri));
  }

  async present(call: Call, backend: Backend, reply: Reply): Promise<Reply> {
    // A client looks in the result for the URI that it asked for, in the form in which it asked.
    const asked = METHODS.get(call.method)?.nameKey === "uri" ? call.params.string("uri") : undefined;
    const wrapped = asked === undefined ? undefined : unwrapUri(asked);
    if (holdsSkillFiles(call.method)) {
      const outward = (uri: string): string => (wrapped ? wrapUri(wrapped.prefix, uri) : uri);
      return presentSkillFiles(reply, this.#showing(call, backend, outward));
    }
    if (reply.kind === "error" || !mayHoldUris(reply.body)) return reply;
    await this.#schemes.refresh(call);
    const users = this.#schemes.known(call);
    const outward = (uri: string): string =>
      asked !== undefined && uri === (wrapped?.uri ?? asked) ? asked : this.#outward(users, backend, uri);
    return { ...reply, body: rewriteUris(reply.body, outward) };
  }

  /** The items that the caller may see, under the palette's names. */
  async #merge(call: Call, listing: Listing, lists: { backend: Backend; value: Pages }[]): Promise<Json[]> {
    const { kind, idKey } = listing;
    if (call.cancellation.reason) throw call.cancellation.reason;
    const users = kind === "resources" ? this.#schemes.known(call) : undefined;
    function* listed(): Generator<[Backend, Item]> {
      for (const { backend, value } of lists) for (const item of value.items) yield [backend, item];
    }
    return mapInSlices(listed(), ([backend, { id, json }]) => {
      if (!this.policy.allows(call.caller, backend.name, kind, id, json)) return undefined;
      if (users && listing === SKILLS) {
        const outward = (uri: string): string => this.#outward(users, backend, uri);
        return presentSkill(json, this.#showing(call, backend, outward)).toJson();
      }
      const shown = users ? this.#outward(users, backend, id) : paletteName(this.#prefix(backend), id);
      const named = shown === id ? json : json.with(idKey, encode(shown));
      return (kind === "tools" ? this.#presentTool(call, backend, shown, named) : named).toJson();
    });
  }

  #showing({ caller }: Call, { name }: Backend, outward: Showing["outward"]): Showing {
    return { allows: (uri) => this.policy.allows(caller, name, "resources", uri), outward };
  }

  #presentTool({ indirect }: Call, backend: Backend, shown: string, tool: JsonObject): JsonObject {
    // Under search, no client judges these names.
    const notice = indirect ? undefined : dropNotice(shown);
    if (notice) backend.warnOnce(notice);
    return withPalettePage(tool, this.#prefix(backend));
  }

  /** A server that a reload has removed may still answer for a task. */
  #prefix({ name, settings }: Backend): string {
    return this.#prefixes.get(name) ?? (prefixesOf([settings]).get(name) as string);
  }

  /** A URI stays as it is only if it would lead back to this server, or to none. */
  #outward(usersOf: UsersOf, backend: Backend, uri: string): string {
    const scheme = schemeOf(uri);
    const users = usersOf(scheme);
    const plain = users.length === 0 ? WEB_SCHEMES.has(scheme) : users.length === 1 && users[0] === backend;
    return plain && scheme !== OWN_SCHEME && scheme !== "" && !isPageUri(uri)
      ? uri
      : wrapUri(this.#prefix(backend), uri);
  }

  /** Gives undefined for a URI that does not name its server. */
  #unwrap(shown: string): Target | GatewayError | undefined {
    const wrapped = unwrapUri(shown);
    if (!wrapped) return undefined;
    const backend = this.#byPrefix.get(wrapped.prefix);
    return backend ? { backend, name: wrapped.uri } : unknownName("resources", shown);
  }

  #split(kind: Kind, shown: string): Target {
    const backend = this.serverOf(shown);
    if (!backend) throw unknownName(kind, shown);
    const prefix = this.#prefix(backend);
    return { backend, name: shown.slice(prefix.length + SEPARATOR.length), prefix };
  }

  #behindAlias(alias: Target, shown: string, entries: CatalogEntries | undefined): Target | undefined {
    if (!entries) return undefined;
    const prefix = this.#prefix(alias.backend);
    const names =
      this.#aliases.get(entries) ?? new Map([...entries.keys()].map((own) => [paletteName(prefix, own), own]));
    this.#aliases.set(entries, names);
    const name = names.get(shown);
    return name === undefined ? undefined : { ...alias, name };
  }
}
