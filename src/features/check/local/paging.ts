import { itemsIn, type Pages, ServerError } from "../../../gateway/pages.js";
import type { Call } from "../../../protocol/call.js";
import { quote } from "../../../protocol/errors.js";
import type { Reply } from "../../../protocol/reply.js";
import type { Observation } from "../experiment.js";
import type { Plan } from "../plan.js";
import { type Trial, trialOf } from "../report.js";
import { type ListStep, problemOf, readList } from "../steps.js";
import type { Harness } from "./harness.js";

const OWN_CURSOR = "Only the worker that gave a cursor can follow it.";

/** Takes a list's first page from one worker and the rest from another. Undefined for a list of one page. */
export async function tryPaging(
  { listing }: ListStep,
  usual: readonly Observation[],
  harness: Harness,
  plan: Plan,
): Promise<Trial | undefined> {
  if (!usual.some(({ pages = 1 }) => pages > 1)) return undefined;
  const trial = trialOf.bind(null, "list", `${listing.method} pages`);
  // Repeats count, since a worker may answer a cursor that it does not know by starting again.
  const sizeOf = ({ results }: Pages): number => results.flatMap((page) => itemsIn(page, listing)).length;

  plan.progress(`Following a cursor of ${listing.method} on another worker`);
  let page = 0;
  try {
    let instance = await harness.start();
    const expected = sizeOf(await readList(listing, instance));
    const send = async (call: Call): Promise<Reply> => {
      if (++page === 2) {
        await harness.clear();
        instance = await harness.start();
      }
      return instance.send(call);
    };
    const size = sizeOf(await readList(listing, { send }));
    if (size === expected) return trial("same", "Another worker followed the first page's cursor.");
    const steady = usual.every(({ names }) => names?.length === usual[0]?.names?.length);
    const counted = `With another, the list has ${size} items for ${expected}.`;
    return steady ? trial("state", `${OWN_CURSOR} ${counted}`) : trial("unknown", `Its length varies. ${counted}`);
  } catch (error) {
    if (error instanceof ServerError && page > 1)
      return trial("state", `${OWN_CURSOR} Another says ${quote(error.message)}.`);
    return trial("failed", problemOf(error));
  } finally {
    await harness.clear();
  }
}
