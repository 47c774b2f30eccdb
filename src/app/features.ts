import { composeSchema, type Schema } from "../config/schema.js";
import { approvals } from "../features/approvals/index.js";
import { audit } from "../features/audit/index.js";
import { check } from "../features/check/index.js";
import { code } from "../features/code/index.js";
import { devices } from "../features/devices/index.js";
import { login } from "../features/login/index.js";
import { metrics } from "../features/metrics/index.js";
import { notify } from "../features/notify/index.js";
import { pins } from "../features/pins/index.js";
import { remote } from "../features/remote/index.js";
import { results } from "../features/results/index.js";
import { sandbox } from "../features/sandbox/index.js";
import { search } from "../features/search/index.js";
import { servers } from "../features/servers/index.js";
import { service } from "../features/service/index.js";
import { sse } from "../features/sse/index.js";
import { status } from "../features/status/index.js";
import { tracing } from "../features/tracing/index.js";
import { troubleshooting } from "../features/troubleshooting/index.js";
import { tunnel } from "../features/tunnel/index.js";
import { validation } from "../features/validation/index.js";
import type { Feature } from "../host/feature.js";
import { ERRORS } from "../protocol/error-catalogue.js";

/** The only list of features. They start in this order, and close in the opposite one. */
export const FEATURES: readonly Feature[] = [
  // It comes first, so that it hears all that the others do.
  audit,
  notify,
  tracing,
  metrics,
  tunnel,
  login,
  servers,
  sandbox,
  remote,
  pins,
  validation,
  approvals,
  search,
  results,
  code,
  sse,
  status,
  devices,
  check,
  service,
  troubleshooting,
];

export const SCHEMA: Schema = composeSchema(FEATURES.flatMap(({ settings }) => settings ?? []));

Object.assign(ERRORS, ...FEATURES.map(({ errors }) => errors));
