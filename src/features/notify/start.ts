import type { Extension } from "../../host/feature.js";
import type { Host } from "../../host/host.js";
import { legible } from "../../json/legible.js";
import type { News } from "../../owner/events.js";
import { warning } from "../../owner/health.js";
import { Outbox } from "./outbox.js";
import { Receiver } from "./receiver.js";

/** Longer than this, ntfy turns a message into an attachment. */
const TEXT_CHARACTERS = 600;

export function start(host: Host): Extension {
  const { settings, events, store, address, log, collect } = host;
  let receiver: Receiver | undefined;
  const outbox = new Outbox(store, async ({ title, text, fragment }) => {
    const page = collect("pageUrl")[0]?.();
    const click = page ? page + (fragment ? `#${fragment}` : "") : address.url;
    const body = legible(text.length > TEXT_CHARACTERS ? `${text.slice(0, TEXT_CHARACTERS)}…` : text);
    return (await receiver?.post({ title, click, body })) ?? "done";
  });
  const reconfigure = ({ notify }: { notify?: string | undefined }): void => {
    if (notify === receiver?.url.href) return;
    receiver?.close();
    receiver = notify === undefined ? undefined : new Receiver(new URL(notify), log);
  };
  reconfigure(settings());

  let wasFailing = false;
  let looking = false;
  const lookAtVerdict = (): void => {
    looking = false;
    const news = failureOf(host);
    if (news && !wasFailing) void outbox.add(news);
    wasFailing = news !== undefined;
  };
  const lookSoon = (): void => {
    if (!receiver || looking) return;
    looking = true;
    setImmediate(lookAtVerdict);
  };
  events.on("news", (news) => receiver && outbox.add(news));

  return {
    concerns: [() => receiver?.problem !== undefined && warning(receiver.problem)],
    async listening() {
      events.on("health", lookSoon);
      lookSoon();
    },
    reconfigure(next) {
      reconfigure(next);
      lookSoon();
    },
    close() {
      outbox.close();
      reconfigure({});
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
