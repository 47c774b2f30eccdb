import * as z from "zod";
import { choice, count, duration, matching, oneOrMore, setting, text, toggle, word } from "./values.js";

const dialect = choice("modern", "legacy", "nexus");
const isolation = choice("shared", "principal");

const env = z.union([
  z.record(z.string(), word.nullable(), {
    error: 'Write an object such as { "NAME": "value" }, or a list of NAME or NAME=VALUE.',
  }),
  oneOrMore(z.string()),
]);

/** Top-level settings. Each holds for every server whose entry does not have the same key. */
export const serverDefaults = {
  workers: setting(count(1).optional(), "How many processes of a server its callers share, or each of them may have.", {
    flag: "<count>",
    otherwise: "1; 2 for NEXUS",
    local: true,
  }),
  env: setting(env.optional(), "Give servers a variable. A name alone copies the gateway's value.", {
    flag: "<name[=value]>",
    repeatable: true,
  }),
  timeout: setting(duration().prefault("5m"), "How long the gateway waits for a call to finish or report progress.", {
    flag: "<time>",
  }),
  dialect: setting(dialect.optional(), "modern, legacy or nexus: skip the probe.", {
    flag: "<dialect>",
    otherwise: "found by a probe",
  }),
  isolation: setting(
    isolation.optional(),
    "principal gives each caller a process of their own. shared lets all use the same ones, for a server that keeps no state.",
    { flag: "<mode>", otherwise: "principal; shared for NEXUS" },
  ),
  allowRoots: setting(
    toggle.prefault(false),
    "Let servers ask clients for their roots. A file server may then open any folder that a client names.",
    { flag: true },
  ),
  forwardCaller: setting(toggle.prefault(false), 'Tell servers who calls, in _meta["gatehouse/caller"].', {
    flag: true,
  }),
};

/** The keys of a server's entry, beside those of `serverDefaults`. */
export const serverKeys = {
  command: setting(text, "The program to start. No shell reads it.", { local: true }),
  args: setting(z.array(word, { error: 'Write a list, such as ["-y", "some-server"].' }).nullish(), "Its arguments.", {
    local: true,
  }),
  cwd: setting(text.or(z.literal("")).nullish(), "The folder that it starts in.", {
    otherwise: "the project of a project's file, or else the gateway's own",
    local: true,
  }),
  env: setting(env.nullish(), "Its variables, on top of the top-level ones and envFile. null leaves one out.", {
    local: true,
  }),
  envFile: setting(text.optional(), "A file of NAME=VALUE lines with more variables.", { local: true }),
  type: setting(
    choice("stdio", "local").optional(),
    "Accepted because other programs write it. An entry of a remote type has the keys of a remote server.",
    { otherwise: "stdio" },
  ),
  includeTools: setting(oneOrMore(text).nullish(), "Serve only these of its tools. * is a wildcard.", {
    otherwise: "all",
  }),
  excludeTools: setting(oneOrMore(text).nullish(), "Hide and refuse these of its tools. * is a wildcard."),
  disabled: setting(toggle.prefault(false), "Leave this server out."),
  prefix: setting(
    matching(
      /^(?=.{1,32}$)_?[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*$/,
      "Write at most 32 letters, digits, hyphens and single underscores, with no underscore last.",
    ).optional(),
    "What leads the names of its tools and prompts on /mcp.",
    { otherwise: "the server's name" },
  ),
  lazy: setting(toggle.prefault(false), "Start it on first use, not with the gateway."),
  idle: setting(duration().optional(), "End a worker that has been unused for this long.", {
    otherwise: "24h for a caller's own; never for a shared one",
  }),
  clientName: setting(text.optional(), "The one name by which it knows all callers, as clientInfo.name.", {
    otherwise: "for NEXUS, a name for each caller",
  }),
  issuer: setting(text.optional(), "The only issuer whose callers it serves.", {
    otherwise: "any; with callers' own credentials, the only one",
  }),
  audience: setting(oneOrMore(text).optional(), "More audiences to accept on this server's own route."),
};
