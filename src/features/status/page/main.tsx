import parts from "page:sections";
import { render, type VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { bus, enterBy, refresh, type Toast, useLoaded } from "../../../owner/page/api.js";
import { Prose } from "../../../owner/page/parts.js";
import type { Door, Section } from "../../../owner/page/section.js";
import type { Overview } from "../format.js";
import { Access } from "./access.js";
import { Calls, Problems } from "./calls.js";
import { Connect, Context } from "./palette.js";
import { Plots } from "./plots.js";
import { Servers } from "./servers.js";
import { tokenDoor } from "./token-door.js";
import { Identity, VerdictView } from "./verdict.js";

const REFRESH_MS = 1000;
/** A gateway that is stuck must not go on looking well. */
const PATIENCE_MS = 5000;
const TOAST_MS = { good: 4000, bad: 12_000 };

const door = parts.find((part): part is Door => "here" in part && part.here) ?? tokenDoor;
const sections: Section<Overview>[] = [
  ...parts.filter((part) => "rank" in part),
  { rank: 30, action: "overview", View: Servers },
  { rank: 31, action: "overview", View: Problems },
  { rank: 40, action: "overview", View: Plots },
  { rank: 50, action: "recentCalls", View: Calls },
  { rank: 60, action: "access", View: Access },
  { rank: 70, action: "overview", View: Connect },
  { rank: 80, action: "palette", View: Context },
].sort((a, b) => a.rank - b.rank);

function Page(): VNode {
  // A door says that it has opened or closed by asking for a refresh.
  useEvent("refresh");
  const closed = door.closed();
  const { data, error } = useLoaded<Overview>(!closed && "api/status", {
    everyMs: REFRESH_MS,
    patienceMs: PATIENCE_MS,
  });
  // With its last device revoked, /owner is not found any more.
  const locked = closed || error?.status === 401 || error?.status === 404;
  const status = locked ? undefined : data;
  const headline = status && (error?.message ?? (status.concerns[0] ?? status.verdict).text);
  document.title = headline ? `${headline} · Gatehouse` : "Gatehouse";
  return (
    <>
      <header>
        <h1>
          <img src={new URL("icon.svg", import.meta.url).href} alt="" width="22" height="22" />
          Gatehouse
        </h1>
        {status && <Identity status={status} />}
        {status && door.Exit && <door.Exit />}
      </header>
      {locked ? <door.View refusal={error?.message} /> : <VerdictView status={status} error={error} />}
      {status && (
        <main class={error ? "stale" : ""}>
          {sections.map(({ action, View }) => status.actions.includes(action) && <View status={status} />)}
        </main>
      )}
      <ToastView />
    </>
  );
}

/** What came of the last action. It goes by itself, so that it is never taken for a word on something newer. */
function ToastView(): VNode {
  const [event, forget] = useEvent("toast");
  const toast = (event as CustomEvent<Toast> | undefined)?.detail;
  useEffect(() => {
    const timer = toast && setTimeout(forget, TOAST_MS[toast.tone]);
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div id="toast" role="alert">
      {toast && (
        <button type="button" class={toast.tone} onClick={forget}>
          <Prose text={toast.text} />
        </button>
      )}
    </div>
  );
}

function useEvent(type: string): [last: Event | undefined, forget: () => void] {
  const [last, setLast] = useState<Event>();
  useEffect(() => {
    bus.addEventListener(type, setLast);
    return () => bus.removeEventListener(type, setLast);
  }, [type]);
  return [last, () => setLast(undefined)];
}

enterBy(door);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
render(<Page />, document.getElementById("page") as HTMLElement);
