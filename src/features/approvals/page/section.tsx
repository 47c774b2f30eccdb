import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { act, toast, useLoaded } from "../../../owner/page/api.js";
import { JsonView } from "../../../owner/page/json-view.js";
import { Badge, Panel, Rows } from "../../../owner/page/parts.js";
import type { Section } from "../../../owner/page/section.js";
import { clock, day } from "../../../owner/page/words.js";
import type { GatewayStatus } from "../../../owner/status-format.js";
import type { ApprovalList, ApprovalRow, Ruling } from "../format.js";

const HOUR_MS = 3_600_000;
/** A card that has just come or moved must not get a press that was meant for what was there before. */
const SETTLE_MS = 600;
const AGENTS = {
  waiting: "The agent is waiting",
  stopped: "The agent has stopped waiting",
  cancelled: "The agent has cancelled the call",
};

export default { action: "decide", rank: 10, View: Approvals } satisfies Section<never>;

function Approvals({ status: { asks } }: { status: GatewayStatus & { asks: boolean } }): VNode | null {
  const { data, error } = useLoaded<ApprovalList>("api/approvals", { everyMs: 1000 });
  const [permission, setPermission] = useState(window.Notification?.permission);
  const { open = [], unspent = [], standing = [] } = data ?? {};
  const linked = new URLSearchParams(location.hash.slice(1)).get("request");
  const linkedFirst = open.toSorted((a, b) => Number(b.id === linked) - Number(a.id === linked));
  const cards = linkedFirst.map((row) => <Request key={row.id} row={row} />);
  if (!asks && open.length + unspent.length + standing.length === 0) return null;
  return (
    <Panel id="approvals" title="Approvals" wide>
      {error && <p class="empty bad">{error.message}</p>}
      {data && linked && ![...open, ...unspent, ...standing].some(({ id }) => id === linked) && (
        <p class="empty">The request of your link is no longer open. It has been decided, or has lapsed.</p>
      )}
      {data && <Rows rows={cards} first={20} empty="No call waits for your approval." />}
      {[...unspent, ...standing].map(givenView)}
      {permission === "default" && (
        <button type="button" class="more roomy" onClick={() => Notification.requestPermission().then(setPermission)}>
          Notify me in this browser when a call waits
        </button>
      )}
    </Panel>
  );
}

function Request({ row }: { row: ApprovalRow }): VNode {
  const { id, server, name, agent = "waiting", created, expires } = row;
  const { data, error } = useLoaded<{ arguments: string }>(`api/approvals/${id}`);
  const [buttons, settled] = useSettled();
  const [busy, setBusy] = useState(false);
  useEffect(() => announce(row), [id]);

  const button = (label: string, look: string, ruling: Omit<Ruling, "id">): VNode => {
    const decide = async (): Promise<void> => {
      if (!settled) return toast({ tone: "bad", text: "This card had just moved, so nothing was done. Press again." });
      setBusy(true);
      const done = ruling.approve ? `Approved: ${name} on ${server}.` : `Denied: ${name} on ${server}.`;
      await act("POST", `api/approvals/${id}`, ruling, done);
      setBusy(false);
      if (location.hash === `#request=${id}`) history.replaceState(null, "", location.pathname);
    };
    // Nothing is approved unseen.
    const disabled = busy || (ruling.approve && !data);
    return (
      <button type="button" class={look} disabled={disabled} aria-disabled={!settled} onClick={decide}>
        {label}
      </button>
    );
  };

  return (
    <article class="request">
      <h3>
        {whoView(row)} asks to call <code>{name}</code> on <bdi>{server}</bdi>
      </h3>
      <p class="line muted">
        <Badge tone={agent === "waiting" ? "warn" : "idle"}>{AGENTS[agent]}</Badge>
        <span>
          request {id} · asked at {clock(created)} · lapses at {clock(expires)}
        </span>
      </p>
      {data ? (
        <JsonView text={data.arguments} empty="It has no arguments." />
      ) : (
        <p class={error ? "bad" : "muted"}>{error?.message ?? "Loading its arguments…"}</p>
      )}
      {agent !== "waiting" && (
        <p class="muted">If you approve, it runs only if the agent sends it again within 10 minutes.</p>
      )}
      <div class="rulings" ref={buttons}>
        {button("Approve once", "primary", { approve: true })}
        {button("Deny", "danger", { approve: false })}
        {button("Allow any use of this tool for 1 h", "muted", { approve: true, forMs: HOUR_MS })}
        {button(`Allow every tool of ${server} for 1 h`, "muted", { approve: true, forMs: HOUR_MS, server: true })}
      </div>
    </article>
  );
}

function givenView(row: ApprovalRow): VNode {
  const { id, covers, name, server, expires } = row;
  return (
    <article key={`given ${id}`} class="with-button">
      <p>
        {whoView(row)} may call {covers === "server" ? "every tool" : <code>{name}</code>} on <bdi>{server}</bdi>{" "}
        {covers === "call" ? "once" : "with any arguments"}, until {day(expires)}
      </p>
      <button
        type="button"
        class="danger"
        onClick={() => act("POST", `api/approvals/${id}`, { approve: false }, "Withdrawn.")}
      >
        Withdraw
      </button>
    </article>
  );
}

function whoView({ subject, client }: ApprovalRow): VNode {
  return (
    <>
      <bdi>{subject}</bdi>
      {client && (
        <span class="client">
          , in <bdi>{client}</bdi>,
        </span>
      )}
    </>
  );
}

/** Whether an element has kept its place on the page for a moment. */
function useSettled(): [(element: HTMLElement | null) => void, boolean] {
  const [element, setElement] = useState<HTMLElement | null>(null);
  const [settled, setSettled] = useState(false);
  const place = useRef<{ top: number | undefined; timer: number }>(undefined);
  const look = (): void => {
    if (element?.offsetTop === place.current?.top) return;
    clearTimeout(place.current?.timer);
    place.current = { top: element?.offsetTop, timer: setTimeout(setSettled, SETTLE_MS, true) };
    setSettled(false);
  };
  useLayoutEffect(look);
  // What stands above it can change with no word to it, and then the page changes its height.
  useEffect(() => {
    const observer = new ResizeObserver(look);
    observer.observe(document.body);
    return () => observer.disconnect();
  }, [element]);
  return [setElement, settled];
}

/** It holds no arguments, since a locked screen may show it. The result takes it away. */
function announce({ id, subject, server, name }: ApprovalRow): (() => void) | undefined {
  try {
    if (Notification.permission !== "granted") return undefined;
    const options = { body: `${subject} asks to call ${name} on ${server}.`, tag: id, requireInteraction: true };
    const notification = new Notification("A call waits for your approval", options);
    notification.addEventListener("click", () => window.focus());
    return () => notification.close();
  } catch {
    // Phones' browsers have none for a page.
    return undefined;
  }
}
