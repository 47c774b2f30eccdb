import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { act } from "../../../owner/page/api.js";
import { Panel, Snippet } from "../../../owner/page/parts.js";
import type { Section } from "../../../owner/page/section.js";
import type { GatewayStatus } from "../../../owner/status-format.js";

const LIFETIMES = { "10 minutes": 600_000, "1 hour": 3_600_000, "1 day": 86_400_000, "7 days": 604_800_000 };

interface Invite {
  readonly code: string;
  readonly url: string;
  readonly notice?: string;
}

export default { action: "invite", rank: 61, View: InviteForm } satisfies Section;

function InviteForm({ status: { servers } }: { status: GatewayStatus }): VNode {
  const [invite, setInvite] = useState<Invite>();
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const given = (name: string): string | undefined => String(form.get(name) ?? "").trim() || undefined;
    const terms = {
      subject: given("subject"),
      scopes: given("scopes")?.split(/\s+/),
      server: given("server"),
      only: form.has("only") ? form.getAll("only") : undefined,
      readOnly: form.has("readOnly") || undefined,
      ttlMs: Number(given("ttlMs")),
    };
    setInvite(await act<Invite>("POST", "api/invitations", terms, "The code is ready."));
  };
  return (
    <Panel id="invite" title="Invite a client" minor>
      <form onSubmit={submit}>
        <label>
          Subject: who the client will be
          <input name="subject" placeholder="chatgpt" autocapitalize="none" autocomplete="off" />
        </label>
        <label class="choice">
          <input name="readOnly" type="checkbox" /> Read-only tools alone
        </label>
        {servers.length > 1 && (
          <fieldset>
            <legend>Only these servers (all, if you choose none)</legend>
            {servers.map(({ name }) => (
              <label key={name} class="choice">
                <input name="only" type="checkbox" value={name} /> {name}
              </label>
            ))}
          </fieldset>
        )}
        <details>
          <summary>Scopes, endpoint and lifetime</summary>
          <label>
            Scopes, with spaces between them
            <input name="scopes" autocapitalize="none" autocomplete="off" />
          </label>
          <label>
            Endpoint
            <select name="server">
              <option value="">/mcp</option>
              {servers.map(({ name }) => (
                <option key={name} value={name}>
                  /servers/{name}/mcp
                </option>
              ))}
            </select>
          </label>
          <label>
            The code can be used for
            <select name="ttlMs">
              {Object.entries(LIFETIMES).map(([label, ms]) => (
                <option value={ms}>{label}</option>
              ))}
            </select>
          </label>
        </details>
        <button type="submit" class="primary">
          Make a code
        </button>
      </form>
      {invite && (
        <article>
          <p>Give the client this URL:</p>
          <Snippet text={invite.url} />
          <p>Then type this code into the page that opens. It works once.</p>
          <Snippet text={invite.code} />
          <p class="warn">{invite.notice}</p>
        </article>
      )}
    </Panel>
  );
}
