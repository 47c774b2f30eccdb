import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { legible, legibleJson } from "../../../json/legible.js";
import { act, useLoaded } from "../../../owner/page/api.js";
import { JsonView } from "../../../owner/page/json-view.js";
import { Badge, Panel } from "../../../owner/page/parts.js";
import type { Section } from "../../../owner/page/section.js";
import { plural } from "../../../owner/page/words.js";
import type { PinReport, ToolChange } from "../format.js";

export default { action: "pins", rank: 20, View: Pins } satisfies Section<never>;

/** `withheld` names the servers that have hidden tools. Only then are they asked for their lists. */
function Pins({ status: { withheld } }: { status: { withheld: readonly string[] } }): VNode | null {
  const [tries, setTries] = useState(0);
  const { data = [], error } = useLoaded<PinReport[]>(withheld.length > 0 && "api/pins", {
    version: `${tries} ${withheld}`,
  });
  if (withheld.length === 0) return null;
  const accept = async ({ server, digest }: PinReport): Promise<void> => {
    await act("POST", "api/pins", { server, digest }, `The tools of ${server} are served again.`);
    setTries(tries + 1);
  };
  return (
    <Panel id="pins" title="New and changed tools" wide>
      <p class="empty">{error?.message ?? "They are hidden from every client until you accept them."}</p>
      {data
        .filter(({ changes }) => changes.length > 0)
        .flatMap((report) => [
          ...report.changes.map((change) => (
            <Change key={report.digest + change.name} server={report.server} {...change} />
          )),
          <article key={report.digest}>
            <button type="button" class="primary" onClick={() => accept(report)}>
              Accept {plural(report.changes.length, "tool")} of {report.server}
            </button>
          </article>,
        ])}
    </Panel>
  );
}

function Change({ server, name, definition, pinned }: ToolChange & { server: string }): VNode {
  const [now, before] = [legibleJson(definition), pinned && legibleJson(pinned)];
  return (
    <article>
      <div class="line">
        <h3>
          <code>{legible(name)}</code> on {server}
        </h3>
        <Badge tone="warn">{before ? "changed" : "new"}</Badge>
      </div>
      <JsonView text={now} against={before} empty="It says nothing of itself." />
      {before && (
        <details>
          <summary>As it was pinned</summary>
          <JsonView text={before} against={now} empty="It said nothing of itself." />
        </details>
      )}
    </article>
  );
}
