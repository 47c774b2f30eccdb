import type { Call } from "../../protocol/call.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { RESOURCES, TEMPLATES } from "../../protocol/methods.js";
import type { Backend } from "../backend.js";
import type { IndexPart } from "../catalog.js";
import { listAll } from "../fan-out.js";
import type { Policy } from "../policy/policy.js";
import { type Target, unknownName } from "../view.js";
import { schemeOf } from "./uris.js";

export type UsersOf = (scheme: string) => Backend[];

interface Index {
  readonly backend: Backend;
  readonly part: IndexPart;
}

/** Which servers of a palette list resources or templates of each scheme, and so where a bare URI goes. */
export class SchemeUsers {
  constructor(
    readonly backends: readonly Backend[],
    readonly policy: Policy,
  ) {}

  /** A server that is down keeps the schemes that it last had, so that no other inherits its URIs. */
  known(call: Call): UsersOf {
    const known = this.backends.map((backend) => ({
      backend,
      lists: indexesOf(call, backend).map(({ part }) => part.lastKnown),
    }));
    // A result's many URIs mostly have one scheme.
    let last: { scheme: string; users: Backend[] } | undefined;
    return (scheme) => {
      if (last?.scheme === scheme) return last.users;
      const using = known.filter(({ lists }) => lists.some((entries) => entries?.has(scheme)));
      last = { scheme, users: using.map(({ backend }) => backend) };
      return last.users;
    };
  }

  /** Brings the indexes that are due up to date. */
  refresh(call: Call): Promise<unknown> {
    return relist(call, this.#askable(call).filter(isDue));
  }

  locate(call: Call, uri: string): Target | GatewayError | undefined {
    return this.#askable(call).some(isDue) ? undefined : ownerOf(this.known(call), uri);
  }

  /** Lists what it takes to place all of `uris`, once, and gives the function that places each. */
  async lookUp(call: Call, uris: readonly string[]): Promise<(uri: string) => Target | GatewayError> {
    if (uris.length > 0) await this.refresh(call);
    let users = this.known(call);
    if (uris.some((uri) => users(schemeOf(uri)).length === 0)) {
      await relist(call, this.#askable(call));
      users = this.known(call);
    }
    // Only the first refusal is ever shown.
    let refusal: GatewayError | undefined;
    return (uri) => {
      const owner = ownerOf(users, uri);
      if (owner) return owner;
      refusal ??= this.#refusalOf(call, uri);
      return refusal;
    };
  }

  /** The URI may belong to a server that was not asked, or has not been able to answer yet. */
  #refusalOf(call: Call, uri: string): GatewayError {
    const closed = this.backends.filter((backend) => !this.#mayAsk(call, backend)).map(({ name }) => name);
    if (closed.length > 0) {
      call.record.name = uri;
      return this.policy.refusalOf(call.caller, closed, "resources", uri);
    }
    const starting = this.backends.find(
      ({ name, upstream }) =>
        upstream.state === "starting" && !upstream.discovery && this.policy.allowsAny(call.caller, name, "resources"),
    );
    if (!starting) return unknownName("resources", uri);
    const problem = `No running server has the resource ${quote(uri)}, and ${quote(starting.name)} is still starting.`;
    return new GatewayError("server_unavailable", problem);
  }

  #askable(call: Call): Index[] {
    return this.backends.flatMap((backend) => (this.#mayAsk(call, backend) ? indexesOf(call, backend) : []));
  }

  #mayAsk({ caller }: Call, backend: Backend): boolean {
    return !backend.startsOnDemand || this.policy.allowsAny(caller, backend.name, "resources");
  }
}

function ownerOf(usersOf: UsersOf, uri: string): Target | GatewayError | undefined {
  const [backend, rival] = usersOf(schemeOf(uri));
  if (!rival) return backend && { backend, name: uri };
  return new GatewayError("name_unknown", `Several servers use the scheme of ${quote(uri)}, so the URI must name one.`);
}

function indexesOf({ caller }: Call, backend: Backend): Index[] {
  try {
    const catalog = backend.lists.catalog(caller);
    return [RESOURCES, TEMPLATES].map((listing) => ({ backend, part: catalog.part(listing) }));
  } catch {
    // The caller's token cannot start this server, so it has no resources for them.
    return [];
  }
}

/** Whether a list is worth a wait, or a process, before anything has been missed in it. */
function isDue({ backend, part }: Index): boolean {
  if (part.current || part.late || backend.asleep) return false;
  const { state } = backend.upstream;
  return state === "dormant" ? part.lastKnown === undefined : state !== "failing";
}

function relist(call: Call, indexes: readonly Index[]): Promise<unknown> {
  return Promise.all(indexes.map(({ backend, part: { listing } }) => listAll(call, [backend], listing)));
}
