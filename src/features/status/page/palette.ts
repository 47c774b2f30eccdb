import type { Palette, ServerTools, ToolRecord } from "../../../owner/status-format.js";
import { type Child, html, keyed, set, svg } from "./dom.js";
import { figure, plural, prose } from "./words.js";

const LARGEST = 8;

export function paletteView({ servers, searchTokens }: Palette): Child {
  const tools = servers.flatMap((server) => server.tools ?? []);
  const total = tokensOf(tools);
  const unmeasured = servers.filter((server) => !server.tools).length;
  const notes = [
    "An estimate from names, descriptions and schemas, before policy.",
    unmeasured > 0 && ` It leaves out ${plural(unmeasured, "server")}.`,
    searchTokens !== undefined && ` Search disclosure is on, so a client loads only about ${figure(searchTokens)}.`,
  ];
  const size = html("strong", `about ${plural(total, "token")}`);
  return [
    html(
      "article",
      html("p", `${plural(tools.length, "tool")}: `, size, " of a model's context"),
      html("p.muted", notes),
    ),
    servers.length > 1 && tools.length > 0 && rankingView(tools),
    servers.map((server) => serverView(server, total)),
  ];
}

function tokensOf(tools: readonly ToolRecord[]): number {
  return tools.reduce((sum, { tokens }) => sum + tokens, 0);
}

function rankingView(tools: readonly ToolRecord[]): Child {
  const summary = html("summary", html("h3", "The largest tools of all servers"));
  const rows = largestFirst(tools)
    .slice(0, LARGEST)
    .map(({ name, tokens }) => toolView({ name, tokens }));
  return keyed(
    "the ranking",
    html("article", set({ open: "" }, html("details", summary, html("ul.tools.ranking", rows)))),
  );
}

function largestFirst(tools: readonly ToolRecord[]): ToolRecord[] {
  return tools.toSorted((a, b) => b.tokens - a.tokens);
}

function toolView({ name, description, tokens }: ToolRecord): Child {
  const line = html("div.line", html("code", name), html("span.end", figure(tokens)));
  return html("li", line, description && html("p.muted", description));
}

function serverView({ server, tools, note }: ServerTools, total: number): Child {
  const remark = note && html("p.muted", prose(note));
  if (!tools) return keyed(server, html("article", html("h3", server), remark));
  const tokens = tokensOf(tools);
  const share = svg(
    "svg.share",
    { "aria-hidden": "true" },
    svg("rect", { width: `${(100 * tokens) / (total || 1)}%`, height: "100%" }),
  );
  const size = html("span.muted.end", `${plural(tools.length, "tool")}, ${plural(tokens, "token")}`);
  const rows = largestFirst(tools).map(toolView);
  const list = html("details", html("summary", html("h3", server), size), html("ul.tools.scroll", rows));
  return keyed(server, html("article", list, share, remark));
}
