import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { act, useLoaded } from "../../../owner/page/api.js";
import { Badge, Panel, Rows, Search } from "../../../owner/page/parts.js";
import { day, listed } from "../../../owner/page/words.js";
import type { AccessRow } from "../../../owner/status-format.js";
import type { Overview } from "../format.js";

const KINDS: Readonly<Record<string, string>> = { owner: "owner's token", subject: "issuer's subject" };

export function Access({ status: { accessId } }: { status: Overview }): VNode {
  const { data = [], error } = useLoaded<AccessRow[]>("api/access", { everyMs: 3000 });
  const [search, setSearch] = useState("");
  const matches = ({ id, kind, subject, client, host, only, scopes }: AccessRow): boolean =>
    [id, kind, subject, client, host, only, scopes].flat().join(" ").toLowerCase().includes(search.toLowerCase());
  const rows = data.filter(matches).sort((a, b) => b.created.localeCompare(a.created));
  const empty = search ? "Nobody matches." : "No sign-in or token is recorded, and nobody has called lately.";
  return (
    <Panel id="access" title="Who has access">
      <Search label="Search who has access" onText={setSearch} />
      {error && <p class="empty bad">{error.message}</p>}
      <Rows
        rows={rows.map((row) => <Row key={row.id} row={row} own={row.id === accessId} />)}
        first={5}
        empty={empty}
      />
    </Panel>
  );
}

function Row({ row, own }: { row: AccessRow; own: boolean }): VNode {
  const { id, kind, subject, client, host, scopes, readOnly, only, unbound, created, lastSeen, expires } = row;
  const noun = KINDS[kind] ?? kind;
  const question = own
    ? `Revoke the ${noun} with which you opened this page? You will need a new one.`
    : `Revoke ${kind === "subject" ? "every token" : `this ${noun}`} of "${subject}"? It stops working at once.`;
  const revoke = (): unknown =>
    confirm(question) && act("DELETE", `api/access/${encodeURIComponent(id)}`, undefined, "Revoked.");
  return (
    <article class="with-button">
      <div>
        <div class="line">
          <h3>{subject}</h3>
          <Badge tone="idle">{noun}</Badge>
          <bdi>{listed(client ?? undefined, own && "this page")}</bdi>
        </div>
        <p class="muted">
          {listed(
            host !== null && `at ${host}`,
            readOnly && "read-only",
            only !== null && `only ${only.join(", ")}`,
            unbound && "from release 0.2, and not used since",
            scopes.length > 0 && `scopes ${scopes.join(" ")}`,
            lastSeen === created ? `since ${day(created)}` : `seen ${day(lastSeen)}`,
            !expires.startsWith("9999") && `expires ${day(expires)}`,
          )}
        </p>
        <code class="muted">{id}</code>
      </div>
      <button type="button" class="danger" onClick={revoke}>
        Revoke
      </button>
    </article>
  );
}
