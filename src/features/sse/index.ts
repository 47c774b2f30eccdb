import type { Feature } from "../../host/feature.js";
import type { PostedMessage } from "./connection.js";
import { settings } from "./settings.js";

export const sse: Feature = {
  settings,
  enabled: ({ legacySse }) => legacySse,
  async start({ http: { edge, tracker }, hop, address }) {
    const routes = new (await import("./routes.js")).SseRoutes({ edge, tracker, hop, basePath: address.basePath });
    return {
      endpointRoutes: [
        { path: "/sse", handle: routes.open },
        { path: "/messages", method: "POST", handle: routes.post },
      ],
      relayed: (message) => routes.deliver(message as PostedMessage),
    };
  },
};
