import { toUrl } from "../../config/addresses.js";
import type { FeatureSettings } from "../../config/feature-settings.js";
import { setting, textAs } from "../../config/values.js";

function readUrl(text: string): string | undefined {
  const url = toUrl(text);
  return url?.protocol === "https:" || url?.protocol === "http:" ? url.href : undefined;
}

const declared = {
  keys: {
    notify: setting(
      textAs(
        readUrl,
        "Write an http or https URL, such as https://ntfy.sh/ and a topic that nobody can guess.",
      ).optional(),
      "POST a sentence to this URL when a call waits, a client signs in or the gateway fails. The URL is a secret.",
      // In Codex's file this is a program and its arguments.
      { flag: "<url>", reload: true, isOurs: (value) => typeof value === "string" },
    ),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    notify: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,
  // Whoever knows a topic's URL can read it and write to it, though nothing in the URL looks like a key.
  derive: (_settings, { given }) => (given.get("notify")?.origin.file ? { configHoldsSecret: true } : undefined),
};
