import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { useLoaded } from "../../../owner/page/api.js";
import { Panel, Prose, Snippet } from "../../../owner/page/parts.js";
import { figure, plural } from "../../../owner/page/words.js";
import type { Overview, Palette, ServerTools, ToolRecord } from "../format.js";

const LARGEST = 8;
/** A server that announces changes all the time is not asked for its list each second. */
const REST_MS = 5000;

export function Connect({ status: { recipes } }: { status: Overview }): VNode {
  return (
    <Panel id="connect" title="Connect a client" minor>
      {recipes.map(({ client, steps }, index) => (
        <article key={client}>
          <details name="client" open={index === 0}>
            <summary>
              <h3>{client}</h3>
            </summary>
            {steps.map(({ say, code }) => [
              <p>
                <Prose text={say} />
              </p>,
              <Snippet text={code} />,
            ])}
          </details>
        </article>
      ))}
    </Panel>
  );
}

/** What the tools cost in a model's context. */
export function Context({ status: { paletteVersion, time } }: { status: Overview }): VNode {
  const asked = useRef({ paletteVersion, time });
  const { data, error } = useLoaded<Palette>("api/palette", { version: asked.current });
  const outdated = paletteVersion !== asked.current.paletteVersion || data?.servers.some(({ askAgain }) => askAgain);
  if (outdated && time > asked.current.time + REST_MS) asked.current = { paletteVersion, time };
  const waiting = error ? "The tools could not be listed. Trying again." : "Asking the servers.";
  return (
    <Panel id="palette" title="Palette" minor>
      {data ? paletteView(data) : <p class="empty">{waiting}</p>}
    </Panel>
  );
}

function paletteView({ servers, searchTokens }: Palette): VNode {
  const tools = servers.flatMap((server) => server.tools ?? []);
  const unmeasured = servers.filter((server) => !server.tools).length;
  return (
    <>
      <article>
        <p>
          {plural(tools.length, "tool")}: <strong>about {plural(tokensOf(tools), "token")}</strong> of a model's context
        </p>
        <p class="muted">
          An estimate from names, descriptions and schemas, before the policy's rules.
          {unmeasured > 0 && ` It leaves out ${plural(unmeasured, "server")}.`}
          {searchTokens !== undefined &&
            ` Search disclosure is on, so a client loads only about ${figure(searchTokens)}.`}
        </p>
        {servers.length > 1 && (
          <details class="ranking">
            <summary>The largest tools of all servers</summary>
            {toolViews(tools).slice(0, LARGEST)}
          </details>
        )}
      </article>
      {servers.map((server) => serverView(server, tokensOf(tools)))}
    </>
  );
}

function serverView({ server, tools, note }: ServerTools, total: number): VNode {
  return (
    <article key={server}>
      <details>
        <summary>
          <h3>{server}</h3>
          <span class="muted end">
            {tools && `${plural(tools.length, "tool")}, ${plural(tokensOf(tools), "token")}`}
          </span>
        </summary>
        {toolViews(tools ?? [])}
      </details>
      {tools && <progress aria-label="Its share of the context" value={tokensOf(tools)} max={total || 1} />}
      <p class="muted">
        <Prose text={note} />
      </p>
    </article>
  );
}

function toolViews(tools: readonly ToolRecord[]): VNode[] {
  return tools
    .toSorted((a, b) => b.tokens - a.tokens)
    .map(({ name, description, tokens }) => (
      <div>
        <p class="line">
          <code>{name}</code>
          <span class="end">{figure(tokens)}</span>
        </p>
        <p class="muted">{description}</p>
      </div>
    ));
}

function tokensOf(tools: readonly ToolRecord[]): number {
  return tools.reduce((sum, { tokens }) => sum + tokens, 0);
}
