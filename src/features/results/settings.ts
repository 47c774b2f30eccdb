import type { FeatureSettings } from "../../config/feature-settings.js";
import { duration, setting, size } from "../../config/values.js";
import type { Terms } from "./kept-result.js";

/** The notice with the handle must fit. */
const LEAST_BYTES = 1000;

const detachAfter = duration().optional();
const maxResult = size("256MiB")
  .refine((bytes) => bytes >= LEAST_BYTES, "Write a size of 1kB or more.")
  .optional();
const DETACH_AFTER = "Answer a call that takes longer with a handle, and let it run on.";
const MAX_RESULT = "Keep a result with more text than this, and give its beginning and a handle.";
const inherited = { otherwise: "the top-level setting" };

const declared = {
  // They hold for the gateway's own tools too, so they are more than the servers' defaults.
  keys: {
    detachAfter: setting(detachAfter, DETACH_AFTER, { flag: "<time>", reload: true, otherwise: "never" }),
    maxResult: setting(maxResult, MAX_RESULT, { flag: "<size>", reload: true, otherwise: "no limit" }),
  },
  serverKeys: {
    detachAfter: setting(detachAfter, DETACH_AFTER, inherited),
    maxResult: setting(maxResult, MAX_RESULT, inherited),
  },
  timeLimits: {
    resultTtl: setting(duration().prefault("1h"), "How long a handle works after its call has ended."),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    results: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,
  deriveServer: (server, top) => ({
    detachAfter: server.detachAfter ?? top.detachAfter,
    maxResult: server.maxResult ?? top.maxResult,
  }),
};

export function givesHandles({ detachAfter, maxResult }: Terms): boolean {
  return detachAfter !== undefined || maxResult !== undefined;
}
