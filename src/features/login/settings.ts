import type { FeatureSettings } from "../../config/feature-settings.js";
import { hostNames } from "../../config/network-schema.js";
import { duration, setting, toggle } from "../../config/values.js";

const declared = {
  keys: {
    login: setting(toggle.prefault(false), "Let clients sign in through a page, with a code from gatehouse invite.", {
      flag: true,
    }),
    allowClientHost: setting(
      hostNames,
      "Let the login fetch clients' documents from this host, though it is not public.",
      { flag: "<name>", repeatable: true },
    ),
  },
  timeLimits: {
    accessTokenLifetime: setting(duration().prefault("1h"), "How long an access token of the login lasts."),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    login: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,

  derive({ login, tunnelled, auth, issuers }, { given, diagnostics }) {
    if (!login && !(tunnelled && auth && !given.has("issuer"))) return undefined;
    const refuse = (message: string): void =>
      diagnostics.error(given.get("login") ?? given.get("advertiseUrl"), message);
    if (!auth) refuse("With no tokens there is nothing to sign in for. Remove --login or --no-auth.");
    if (issuers.length > 0) refuse("With an issuer, clients sign in there. Remove --login or --issuer.");
    if (given.has("advertiseUrl") && !given.has("redisUrl"))
      refuse("Replicas must share their sign-ins. Add --redis-url, or remove --advertise-url.");
    return { login: true };
  },
};
