import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { legible } from "../../json/legible.js";
import type { News } from "../../owner/events.js";
import { Outbox } from "./outbox.js";
import { Receiver } from "./receiver.js";

/** ntfy turns a message of more than 4,096 bytes into an attachment. */
const TEXT_CHARACTERS = 600;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function start(host: Host): Extension {
  const { settings, events, store, address, log, collect } = host;
  let last: Receiver | undefined;
  /** A reload may have changed the URL. */
  const receiver = (): Receiver | undefined => {
    const { notify } = settings();
    if (notify === last?.url.href) return last;
    last?.close();
    last = notify === undefined ? undefined : new Receiver(new URL(notify), log);
    return last;
  };
  const outbox = new Outbox(store, async ({ title, text, fragment }) => {
    const page = collect("pageUrl")[0]?.();
    const click = page ? page + (fragment ? `#${fragment}` : "") : address.url;
    const body = legible(text.length > TEXT_CHARACTERS ? `${text.slice(0, TEXT_CHARACTERS)}…` : text);
    return (await receiver()?.post({ title, click, body })) ?? "done";
  });
  events.on("news", (news) => receiver() && outbox.add(news));

  let [wasFailing, looking] = [false, false];
  let expiry: NodeJS.Timeout | undefined;
  const lookAtVerdict = (): void => {
    looking = false;
    const news = receiver() && failureOf(host);
    if (news && !wasFailing) void outbox.add(news);
    wasFailing = news !== undefined;
    // Of all that can fail, only a certificate does so with no event.
    const leftMs = (host.http.certificate?.pair.validTo ?? 0) - Date.now();
    clearTimeout(expiry);
    if (leftMs > 0) expiry = setTimeout(lookAtVerdict, Math.min(leftMs, LONGEST_TIMER_MS)).unref();
  };
  const lookSoon = (): void => {
    if (!looking) setImmediate(lookAtVerdict);
    looking = true;
  };

  return {
    concerns: [() => receiver()?.concern],
    async listening() {
      events.on("health", lookSoon);
      lookSoon();
    },
    reconfigure: lookSoon,
    close() {
      clearTimeout(expiry);
      outbox.close();
      last?.close();
    },
  };
}

function failureOf({ health, http }: Host): News | undefined {
  if (http.tracker.draining) return undefined;
  const failures = health.concerns
    .filter(({ level }) => level === "failing")
    .map(({ text }) => text.replace(/\.$/, ""));
  if (failures.length === 0) return undefined;
  const text = `The gateway is failing: ${failures.join("; ")}.`;
  return { kind: "failing", title: "Gatehouse is failing", text, id: text };
}
