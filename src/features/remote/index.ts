import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const remote: Feature = { settings };
