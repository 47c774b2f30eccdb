import * as z from "zod";
import { choice, group, matching, oneOrMore, setting, text, toggle } from "./values.js";

const EMPTY_IN_RULE = "An empty list could mean all or none. Add an entry, or remove the key.";
const names = oneOrMore(text, EMPTY_IN_RULE).optional();
const scope = matching(
  /^[\x21\x23-\x5b\x5d-\x7e]+$/,
  'Write each scope by itself, with no space, quote or backslash: ["read", "write"].',
);
const claimValue = z.union([text, z.number(), z.boolean()], {
  error: "Write text, a number, true or false, or a list of those.",
});
const claims = z
  .record(z.string(), oneOrMore(claimValue, EMPTY_IN_RULE), {
    error: 'Write an object such as { "groups": ["staff"] }.',
  })
  .refine((wanted) => Object.keys(wanted).length > 0, "Name a claim, or remove the key.");

const hints = group({
  readOnly: setting(toggle.optional(), "Its readOnlyHint, which is false if it says nothing.", { otherwise: "any" }),
  destructive: setting(
    toggle.optional(),
    "Its destructiveHint, which is true if it says nothing, and false if it is read-only.",
    { otherwise: "any" },
  ),
  idempotent: setting(toggle.optional(), "Its idempotentHint, which is false if it says nothing.", {
    otherwise: "any",
  }),
  openWorld: setting(toggle.optional(), "Its openWorldHint, which is true if it says nothing.", { otherwise: "any" }),
}).refine((wanted) => Object.keys(wanted).length > 0, "Name a hint, or remove the key.");
const patterns = z
  .record(z.string(), oneOrMore(text, EMPTY_IN_RULE), {
    error: 'Write an object such as { "path": ["/srv/shared/*"] }.',
  })
  .refine((wanted) => Object.keys(wanted).length > 0, "Name an argument, or remove the key.");

export const ask = setting(
  choice("destructive", "writes", "all").optional(),
  "Run such tool calls only once the owner agrees: destructive, writes or all.",
  { flag: "<calls>", otherwise: "only what the policy's ask rules match", reload: true },
);

export const ruleSchema = group({
  effect: setting(
    choice("allow", "deny", "ask").prefault("allow"),
    "allow, deny or ask. A deny wins over both others, and an ask allows nothing by itself.",
  ),
  issuer: setting(text.optional(), "The issuer whose tokens the rule is for. Required with several issuers.", {
    otherwise: "the only one",
  }),
  scopes: setting(oneOrMore(scope, EMPTY_IN_RULE).optional(), "The token must have all of these.", {
    otherwise: "any",
  }),
  subjects: setting(names, "The token's subject must be one of these.", { otherwise: "any" }),
  claims: setting(claims.optional(), "Each named claim must have one of the values listed for it.", {
    otherwise: "any",
  }),
  servers: setting(names, "The servers that the rule covers.", { otherwise: "all" }),
  tools: setting(names, "Globs over tool names, with or without their server's prefix."),
  hints: setting(hints.optional(), "What the tool's annotations must say.", { otherwise: "any" }),
  arguments: setting(patterns.optional(), "Globs over the values of the call's top-level arguments, by name.", {
    otherwise: "any",
  }),
  prompts: setting(names, "Globs over prompt names, with or without their server's prefix."),
  resources: setting(names, "Globs over resource URIs, as the server or the palette writes them."),
});
