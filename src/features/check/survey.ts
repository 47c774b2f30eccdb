import { type Item, itemsIn, type Pages, ServerError } from "../../gateway/pages.js";
import type { JsonObject } from "../../json/json-object.js";
import { contextSize } from "../../protocol/context-size.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { type Listing, PROMPTS, RESOURCES, TEMPLATES, TOOLS } from "../../protocol/methods.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import { serverInfoOf } from "../../upstream/dialects/greetings.js";
import type { Evidence } from "./report.js";
import { type ListStep, readList, type Sender } from "./steps.js";
import type { Warnings } from "./violations.js";
import { inspectTools } from "./violations.js";

const LISTINGS: readonly Listing[] = [TOOLS, PROMPTS, RESOURCES, TEMPLATES];
const UNDECLARED_PATIENCE_MS = 3000;

export interface Survey {
  /** The lists that are served, and so can be compared. */
  readonly lists: readonly ListStep[];
  readonly tools: readonly Item[];
}

export function identityIn(greeting: JsonObject): NonNullable<Evidence["serverInfo"]> {
  const info = serverInfoOf(greeting);
  return { name: info.string("name"), version: info.string("version") };
}

/** Reads every list that `discovery` declares, and the tools in any case, and notes the offer in `evidence`. */
export async function survey(
  sender: Sender,
  discovery: JsonObject,
  evidence: Evidence,
  warnings: Warnings,
): Promise<Survey> {
  const served = new Map<Listing, Pages>();
  const declared = LISTINGS.filter(({ kind }) => discovery.object("capabilities")?.has(kind));
  for (const listing of declared) {
    try {
      served.set(listing, await readList(listing, sender));
    } catch (error) {
      // An empty list in its place would pass a server that has shown nothing.
      if (listing === TOOLS && error instanceof ServerError)
        throw new Error(`tools/list failed with ${quote(error.message)}.`);
      if (listing === TOOLS || !(error instanceof ServerError || error instanceof GatewayError)) throw error;
      warnings.add("list-refused", listing.method);
    }
  }
  const undeclared = declared.includes(TOOLS) ? undefined : await undeclaredTools(sender);
  if (undeclared) {
    served.set(TOOLS, undeclared);
    warnings.add("undeclared-capability", TOOLS.kind);
  }
  const { items: tools = [], results: pages = [] } = served.get(TOOLS) ?? {};
  const withRepeats = pages.flatMap((page) => itemsIn(page, TOOLS));
  inspectTools(withRepeats, warnings);
  for (const server of pages[0]?.object("_meta")?.items(Meta.UNAVAILABLE) ?? [])
    warnings.add("server-unavailable", server);

  const count = (listing: Listing): number => served.get(listing)?.items.length ?? 0;
  const definitions = tools.map(({ json }) => json);
  evidence.offer = {
    tools: tools.map(({ id }) => id),
    prompts: count(PROMPTS),
    resources: count(RESOURCES),
    resourceTemplates: count(TEMPLATES),
    context: contextSize(definitions, discovery.string("instructions")),
  };
  return { lists: [...served.keys()].map((listing) => ({ listing })), tools };
}

/** A server that has no tools may refuse the request, ignore it or die of it. */
async function undeclaredTools(sender: Sender): Promise<Pages | undefined> {
  const reading = readList(TOOLS, sender).catch(() => undefined);
  const pages = await withTimeout(reading, UNDECLARED_PATIENCE_MS);
  return pages !== LATE && pages?.items.length ? pages : undefined;
}
