import type { News } from "../../owner/events.js";
import { sha256Hex } from "../../platform/sha256.js";
import type { Store } from "../../storage/store.js";

const MINUTE_MS = 60_000;
const MOST_A_MINUTE = 20;
/** Below the limit, so that a flood of one kind leaves room for the first news of each other kind. */
const MOST_REPEATS = 12;
const RETRY_MS = 15_000;
const RETRIES = 8;

/** "unsent" means that the receiver cannot have had it, so that to send it again does not tell it twice. */
export type Delivery = "done" | "unsent";

/** The latest news of a kind that could not go at once, and how much came before it. */
interface Held {
  readonly news: News;
  readonly earlier: number;
  readonly retries: number;
}

/** Sends news at a rate that a phone can bear. What must wait goes later, as one message for each kind. */
export class Outbox {
  /** What this replica has sent in the last minute. */
  #sent: { readonly kind: string; readonly at: number }[] = [];
  readonly #held = new Map<string, Held>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly store: Pick<Store, "shared" | "count">,
    readonly deliver: (news: News) => Promise<Delivery>,
  ) {}

  /** It never rejects. */
  async add(news: News): Promise<void> {
    if (await this.#isFirst(news)) await this.#offer({ news, earlier: 0, retries: 0 });
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  async #isFirst({ id }: News): Promise<boolean> {
    if (id === undefined || !this.store.shared) return true;
    const { count } = await this.store.count(`news/${sha256Hex(id)}`, MINUTE_MS);
    return count === 1;
  }

  async #offer(held: Held): Promise<void> {
    const { news, earlier, retries } = held;
    if (!(await this.#takeTurn(news.kind))) return this.#hold(held);
    const text = earlier === 0 ? news.text : `${news.text.replace(/\.$/, "")} (and ${earlier} more like it).`;
    if ((await this.deliver({ ...news, text })) === "unsent" && retries < RETRIES)
      this.#hold({ ...held, retries: retries + 1 });
  }

  async #takeTurn(kind: string): Promise<boolean> {
    const at = performance.now();
    this.#sent = this.#sent.filter((each) => each.at > at - MINUTE_MS);
    const repeat = this.#sent.some((each) => each.kind === kind);
    if (this.#sent.length >= (repeat ? MOST_REPEATS : MOST_A_MINUTE)) return false;
    this.#sent.push({ kind, at });
    return !this.store.shared || this.#takeSharedTurn(kind);
  }

  /** The store counts in fixed minutes, and any 60 seconds can overlap two of them. So each gets half of the limit. */
  async #takeSharedTurn(kind: string): Promise<boolean> {
    const count = async (key: string): Promise<number> => (await this.store.count(`notify/${key}`, MINUTE_MS)).count;
    const mayGo = (await count(`kind/${kind}`)) === 1 || (await count("repeats")) <= MOST_REPEATS / 3;
    return mayGo && (await count("all")) <= MOST_A_MINUTE / 2;
  }

  #hold(held: Held): void {
    const other = this.#held.get(held.news.kind);
    this.#held.set(held.news.kind, other ? { ...held, earlier: held.earlier + other.earlier + 1 } : held);
    this.#timer ??= setTimeout(() => {
      const due = [...this.#held.values()];
      this.#held.clear();
      this.#timer = undefined;
      for (const each of due) void this.#offer(each);
    }, RETRY_MS).unref();
  }
}
