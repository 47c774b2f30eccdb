import * as z from "zod";
import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { type Actor, mayUse, query } from "../../owner/actions.js";
import { recipesFor } from "../../owner/recipes.js";
import type { GatewayStatus } from "../../owner/status-format.js";
import { Activity } from "./activity.js";
import type { Overview } from "./format.js";
import { pageFiles } from "./page-files.js";
import { PaletteSurvey } from "./palette-survey.js";
import { WINDOW_MS } from "./timeline.js";

export function start({ gateway, store, address, actions, http: { tracker } }: Host): Extension {
  const activity = new Activity();
  const survey = new PaletteSurvey(gateway, store);
  const startedAt = Date.now();

  const overview = async (_input: unknown, actor: Actor): Promise<Overview> => {
    const status = (await actions.run("status", undefined, actor)) as GatewayStatus;
    const { settings, policy } = gateway.routes;
    return {
      ...status,
      role: actor.role === "owner" ? "owner" : "admin",
      accessId: actor.tokenId,
      actions: [...actions.all].flatMap(([name, action]) => (action.route && mayUse(action, actor) ? name : [])),
      replica: tracker.replica,
      time: Date.now(),
      startedAt,
      asks: policy.asks,
      draining: tracker.draining,
      streams: tracker.streams,
      windowMs: WINDOW_MS,
      timeline: activity.timeline.points,
      calls: activity.calls,
      problems: activity.problems,
      recipes: recipesFor(settings, address.url, policy.scopesFor(undefined), actions.all.has("invite")),
      paletteVersion: survey.version,
    };
  };

  return {
    observer: activity,
    actions: {
      overview: query({ route: "GET /api/status", role: "view", run: overview }),
      palette: query({ route: "GET /api/palette", role: "view", run: () => survey.measure() }),
      recentCalls: query({
        route: "GET /api/calls",
        role: "view",
        input: z.object({ filter: z.coerce.string().default("") }),
        run: ({ filter }) => activity.find(filter),
      }),
    },
    page: pageFiles,
  };
}
