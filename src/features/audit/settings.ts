import type { FeatureSettings } from "../../config/feature-settings.js";
import { absolutePath } from "../../config/located.js";
import { group, oneOrMore, setting, text, toggle } from "../../config/values.js";
import { keepsHomeLogs } from "../../log/home-logs.js";

const details = group({
  claims: setting(oneOrMore(text).optional(), "The claims of the caller's token to add to each entry."),
  arguments: setting(toggle.optional(), "Add each call's arguments, up to 8 KiB of them. They may hold secrets.", {
    otherwise: "false",
  }),
});

const declared = {
  keys: {
    auditFile: setting(
      text.optional(),
      "Append a line of JSON to this file for each request and each of the owner's decisions.",
      {
        flag: "<file>",
        reload: true,
      },
    ),
    audit: setting(details.optional(), "What more the audit log records.", { reload: true }),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    audit: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,

  derive(settings, { given, diagnostics }) {
    const { auditFile, logFiles } = settings;
    if (given.has("audit") && !given.has("auditFile") && !keepsHomeLogs(settings))
      diagnostics.error(given.get("audit"), 'The audit log has no file. Add "auditFile", or give --audit-file.');
    const path = auditFile && absolutePath(given.get("auditFile")?.origin.folder ?? "", auditFile);
    return path ? { auditFile: path, logFiles: [...logFiles, path] } : undefined;
  },
};
