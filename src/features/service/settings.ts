import type { FeatureSettings } from "../../config/feature-settings.js";

/** Set for the gateway that the service runs. */
export const SERVICE_VARIABLE = "GATEHOUSE_IS_THE_SERVICE";

export const settings: FeatureSettings = {
  derive: (_settings, { env }) => ({ isService: env[SERVICE_VARIABLE] !== undefined }),
};
