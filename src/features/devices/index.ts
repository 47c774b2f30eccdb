import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    passkey_required: ErrorEntry;
    passkey_refused: ErrorEntry;
    signature_required: ErrorEntry;
  }
}

export const devices: Feature = {
  errors: {
    passkey_required: entry(401, Code.UNAUTHENTICATED, "caller", "Sign in with the passkey of a paired device."),
    passkey_refused: entry(403, Code.UNAUTHENTICATED, "caller", "Try again, or pair anew with `gatehouse pair`."),
    signature_required: entry(403, Code.UNAUTHENTICATED, "caller", "Confirm it with the device's passkey."),
  },
  help: { topic: "Decide", about: "pair a phone, to approve calls from anywhere" },
  commands: { pair: async () => (await import("./commands.js")).pairCommand() },
  start: async (host) => (await import("./start.js")).start(host),
};
