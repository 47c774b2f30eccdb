import { NODATA, NOTFOUND, Resolver } from "node:dns/promises";
import { setTimeout as sleep } from "node:timers/promises";

const QUERY = { timeout: 1500, tries: 1 };

/** How a zone is asked. Only tests, whose name servers are on loopback, have reason to change it. */
export interface Asking {
  /** In place of the system's resolvers. */
  readonly resolvers?: readonly string[];
  readonly port: number;
  readonly everyMs: number;
  /** After this a name is taken to exist, or after twice this if the zone's servers say that it does not. */
  readonly safeWaitMs: number;
}

const USUAL: Asking = { port: 53, everyMs: 1000, safeWaitMs: 30_000 };

/**
 * Resolves once a new name of `zone` can be looked up. A resolver that is asked too early remembers the name as missing,
 * for the owner's browser too, so only the zone's own servers are asked. It rejects if `signal` is aborted.
 */
export async function untilNameExists(name: string, zone: string, signal: AbortSignal, asking = USUAL): Promise<void> {
  const startedAt = performance.now();
  const servers = await serversOf(zone, asking).catch(() => []);
  for (; ; await sleep(asking.everyMs, undefined, { signal })) {
    const answers = await Promise.all(servers.map((server) => has(server, name)));
    const missing = answers.includes(false);
    if (!missing && answers.includes(true)) return;
    if (performance.now() - startedAt > asking.safeWaitMs * (missing ? 2 : 1)) return;
  }
}

async function serversOf(zone: string, { resolvers, port }: Asking): Promise<Resolver[]> {
  const system = resolverAt(resolvers);
  const addresses = await Promise.all((await system.resolveNs(zone)).map((host) => system.resolve4(host)));
  const servers = addresses.map(([address]) => resolverAt([`${address}:${port}`]));
  // Some networks hand every query to a resolver of their own, which shows itself by answering for the parent zone too.
  const parent = zone.slice(zone.indexOf(".") + 1);
  const answers = await Promise.allSettled(servers.map((server) => server.resolveNs(parent)));
  const isRefusal = (answer: PromiseSettledResult<unknown> | undefined): boolean =>
    answer?.status === "rejected" && answer.reason.code !== "ETIMEOUT";
  return servers.filter((_, index) => isRefusal(answers[index]));
}

function resolverAt(addresses: readonly string[] | undefined): Resolver {
  const resolver = new Resolver(QUERY);
  if (addresses) resolver.setServers(addresses);
  return resolver;
}

/** Gives undefined if the server does not say. */
function has(server: Resolver, name: string): Promise<boolean | undefined> {
  return server.resolve4(name).then(
    () => true,
    ({ code }: NodeJS.ErrnoException) => (code === NOTFOUND || code === NODATA ? false : undefined),
  );
}
