import type { FeatureSettings } from "../../config/feature-settings.js";

export const settings: FeatureSettings = {
  variables: { GATEHOUSE_TOKEN: "The token that the check command sends to the deployment that it is given." },
};
