import { SCHEMA } from "../../src/app/features.ts";
import { loadSettings as load } from "../../src/config/load-settings.ts";

/** Loads settings in this process, with the keys of every feature. */
export const loadSettings = (sources, running) => load({ schema: SCHEMA, ...sources }, running);
