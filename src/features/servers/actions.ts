import * as z from "zod";
import { EMBEDDED_ISSUER } from "../../auth/issuers/embedded-issuer.js";
import type { Settings } from "../../config/settings.js";
import { allPages, type Item } from "../../gateway/pages.js";
import { RoutingTable } from "../../gateway/routing-table.js";
import type { Host } from "../../host/host.js";
import type { AccessActions } from "../../owner/access-actions.js";
import { type Action, query } from "../../owner/actions.js";
import { ownCall } from "../../protocol/call.js";
import { type Caller, NOBODY, principalOf } from "../../protocol/caller.js";
import { contextSize } from "../../protocol/context-size.js";
import { quote, SetupError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { TOOLS } from "../../protocol/methods.js";

export interface ToolRow {
  /** As `/mcp` shows it. */
  readonly name: string;
  readonly server: string;
  /** What its name, description and schema take of a model's context. */
  readonly bytes: number;
  /** Whether a call of it may wait for the owner's approval. */
  readonly asks: boolean;
}

export interface OwnTool {
  readonly name: string;
  readonly description: string | undefined;
}

export type ToolActions = {
  /** `unavailable` names the servers that gave no list. */
  tools: Action<{ subject?: string | undefined }, { tools: ToolRow[]; unavailable: string[] }>;
  /** All that one server lists, hidden or not. */
  "server-tools": Action<{ server: string }, OwnTool[]>;
};

export function ownTool({ id, json }: Item): OwnTool {
  return { name: id, description: json.string("description") };
}

export function toolActions(host: Host): ToolActions {
  const { gateway } = host;
  return {
    tools: query({
      input: z.object({ subject: z.string().min(1).optional() }),
      async run({ subject }) {
        const { settings, backends } = gateway.routes;
        const routes = subject === undefined ? new RoutingTable(forAnybody(settings), backends) : gateway.routes;
        const caller = subject === undefined ? NOBODY : await callerNamed(subject, host);
        const [call, view] = [ownCall(caller, TOOLS.method), routes.viewOf(undefined)];
        const { items, results } = await allPages(call, TOOLS, (page) => view.list(page, TOOLS));
        const tools = items.map(async ({ id, json }): Promise<ToolRow> => {
          const { backend, name } = view.locate(call, "tools", id) ?? (await view.lookUp(call, "tools", id));
          const { asks } = routes.policy.decide(caller, backend.name, name, json);
          return { name: id, server: backend.name, bytes: contextSize([json]).bytes, asks };
        });
        const unavailable = results[0]?.object("_meta")?.parsed(Meta.UNAVAILABLE) as string[] | undefined;
        return { tools: await Promise.all(tools), unavailable: unavailable ?? [] };
      },
    }),
    "server-tools": query({
      input: z.object({ server: z.string() }),
      async run({ server }) {
        const backend = gateway.routes.backends.get(server);
        if (!backend) throw new SetupError(`the running gateway does not serve ${quote(server)}.`);
        return (await backend.lists.all(ownCall(NOBODY, TOOLS.method), TOOLS)).items.map(ownTool);
      },
    }),
  };
}

/** Keeps only the rules that hold for every caller, and so shows all that some caller could get. */
function forAnybody(settings: Settings): Settings {
  const rules = settings.policy?.filter(({ effect, subjects, claims }) => effect !== "allow" && !subjects && !claims);
  const all = { effect: "allow" as const, tools: ["*"] };
  return { ...settings, policy: rules && [all, ...rules.map((rule) => ({ ...rule, issuer: undefined }))] };
}

/** A caller with the terms of the subject's newest grant, if it has one. */
async function callerNamed(subject: string, { actions, settings }: Host): Promise<Caller> {
  const rows = await actions.as<AccessActions>("socket").ask("access");
  const grant = rows.findLast((row) => row.subject === subject && row.kind !== "owner");
  const issuer = settings().issuers[0]?.url ?? EMBEDDED_ISSUER;
  const { scopes = [], readOnly, only } = grant ?? {};
  const claims = { iss: issuer, sub: subject };
  return {
    principal: principalOf(issuer, subject),
    issuer,
    subject,
    claims,
    scopes,
    readOnly,
    only: only ?? undefined,
  };
}
