import { setImmediate as nextTurn } from "node:timers/promises";
import { KeyedQueue } from "../protocol/keyed-queue.js";

/** How long a piece of work on the event loop may keep other callers waiting. */
const SLICE_MS = 10;
/** Work on so few items costs less than the request that asked for it. */
const FEW_ITEMS = 50;
/** A turn of the event loop that is over so soon has had nothing to do. */
const IDLE_TURN_MS = 0.05;

/** Runs jobs one at a time. Principals take turns, so nobody waits for more than one job of each other principal. */
export class Turns {
  /** Only a principal's oldest job stands in the line that all share. */
  readonly byPrincipal = new KeyedQueue();
  #last: Promise<unknown> = Promise.resolve();

  /** Settles when the jobs that are in the shared line have ended. */
  get drained(): Promise<unknown> {
    return this.#last;
  }

  take<T>(principal: string, job: () => Promise<T>): Promise<T> {
    return this.byPrincipal.run(principal, () => {
      const running = this.#last.then(job);
      this.#last = running.then(ignore, ignore);
      return running;
    });
  }
}

function ignore(): void {}

const eventLoop = new Turns();

/** Node accepts one connection in each turn of its loop, so a single turn would leave a crowd of them waiting. */
async function giveWay(): Promise<void> {
  const end = performance.now() + SLICE_MS;
  let start: number;
  do {
    start = performance.now();
    await nextTurn();
  } while (start < end && performance.now() - start > IDLE_TURN_MS);
}

/** A list is held while it waits for its turn, so a principal asks for no more until their earlier ones are done. */
export function earlierTurns(principal: string): Promise<void> | undefined {
  return eventLoop.byPrincipal.backlogOf(principal);
}

/** For work on a list. Many callers get a shared one at the same moment, and would hold the event loop together. */
export function inOwnTurn<T>(principal: string, items: number, job: () => Promise<T>): Promise<T> {
  return items <= FEW_ITEMS ? job() : eventLoop.take(principal, () => giveWay().then(job));
}

/** Maps items and drops those that give undefined. Between slices of the work, other callers are served. */
export async function mapInSlices<T, U>(items: Iterable<T>, change: (item: T) => U | undefined): Promise<U[]> {
  const changed: U[] = [];
  let due = performance.now() + SLICE_MS;
  for (const item of items) {
    const result = change(item);
    if (result !== undefined) changed.push(result);
    if (performance.now() < due) continue;
    await giveWay();
    due = performance.now() + SLICE_MS;
  }
  return changed;
}
