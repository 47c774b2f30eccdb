import type { ServerSettings } from "../config/settings.js";
import { GatewayError, quote } from "../protocol/errors.js";
import { searchFor } from "../upstream/masker.js";
import { markersOf } from "../upstream/server-secrets.js";
import type { Guard } from "./guard.js";

const searches = new WeakMap<ServerSettings, (json: string) => boolean>();

/** A model that has read a file with a masked secret would otherwise write the marker back in its place. */
export const MARKER_GUARD: Guard = {
  step: "markers",
  applies({ call, backend: { settings } }) {
    let holdsMarker = searches.get(settings);
    if (!holdsMarker) {
      holdsMarker = searchFor(markersOf(settings));
      searches.set(settings, holdsMarker);
    }
    return holdsMarker(call.params.get("arguments") ?? "");
  },
  around({ backend }) {
    const problem = `The arguments hold a [hidden:…] marker, which stands for a secret of the server ${quote(backend.name)}.`;
    throw new GatewayError("marker_refused", problem);
  },
};
