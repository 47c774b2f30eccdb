import { setImmediate as nextTurn } from "node:timers/promises";
import { Code } from "../../protocol/error-catalogue.js";
import { quote } from "../../protocol/errors.js";
import { errorCode, type Reply } from "../../protocol/reply.js";
import { MODERN_VERSION, NEWEST_LEGACY_VERSION } from "../../protocol/versions.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import type { ServerFault } from "../connector.js";
import type { DialectName, Profile } from "../profile.js";
import type { Connection } from "./connection.js";
import {
  discover,
  initialize,
  legacyVersionOffered,
  modernProfile,
  PLAINER_CAPABILITIES,
  profileOf,
  versionsOffered,
} from "./greetings.js";

const SILENCE_MS = 3000;
const NEVER = new Promise<never>(() => {});

/** What to speak to a server's next process. */
export interface DialectHint {
  readonly dialect: DialectName;
  readonly version?: string;
  /** What to speak to the process after that, if this is a guess and fails. */
  readonly otherwise?: DialectHint;
}

export type Handshake =
  /** `lateProbe` gives a profile if the server turns out to be modern after all. */
  | { readonly outcome: "ready"; readonly profile: Profile; readonly lateProbe?: Promise<Profile | undefined> }
  /** This process is spoilt, but a fresh one should work. */
  | { readonly outcome: "replace"; readonly hint: DialectHint }
  /** `hint` is what the next attempt should try. */
  | (ServerFault & { readonly outcome: "failed"; readonly hint?: DialectHint | undefined });

/** A guess, for a server that the probe seems to have ended, stunned or put off. */
export const WITHOUT_PROBE: DialectHint = { dialect: "legacy" };

/** Greets a new process in a known dialect, or finds out which one it speaks. */
export async function negotiate(connection: Connection, known: DialectHint | undefined): Promise<Handshake> {
  if (!known) return detect(connection);
  if (known.dialect === "legacy") return resumeLegacy(connection, known);
  const reply = await discover(connection, known.dialect);
  const profile = modernProfile(reply, known.dialect);
  if (profile) return { outcome: "ready", profile };
  return known.otherwise
    ? { outcome: "replace", hint: known.otherwise }
    : failure(connection, "server/discover", reply);
}

async function resumeLegacy(connection: Connection, known: DialectHint): Promise<Handshake> {
  const reply = await initialize(connection, known.version);
  if (known !== WITHOUT_PROBE || !versionsOffered(reply).includes(MODERN_VERSION))
    return concludeLegacy(connection, reply, known.version);
  // The guess was wrong: the first start failed for some other reason, or for want of `_meta` beside `params`.
  const handshake = await detect(connection);
  if (handshake.outcome !== "replace" || handshake.hint !== WITHOUT_PROBE) return handshake;
  const version = legacyVersionOffered(reply);
  if (!version) return failure(connection, "server/discover", undefined);
  return { outcome: "replace", hint: { dialect: "nexus", otherwise: { dialect: "legacy", version } } };
}

async function detect(connection: Connection): Promise<Handshake> {
  const probe = discover(connection, "modern");
  const early = await withTimeout(probe, SILENCE_MS);
  const answer = early === LATE ? undefined : early;
  const profile = modernProfile(answer, "modern");
  if (profile) return { outcome: "ready", profile };
  if (answer && errorCode(answer) === Code.UNSUPPORTED_VERSION && versionsOffered(answer).length > 0)
    return followOffer(connection, answer, NEVER);

  const lateProbe = probe.then((reply) => modernProfile(reply, "modern"));
  const lateModern = lateProbe.then((late) => late ?? NEVER);
  const greeting = initialize(connection);
  // Both answers may come in one chunk, and then the probe's must win however many steps it takes to get here.
  const first = await Promise.race([lateModern, greeting.then(() => nextTurn(undefined))]);
  if (first) return keepIfUninitialized(first, greeting);

  const reply = await greeting;
  // Some servers exit on a first message that is not initialize.
  if (connection.ending?.cause === "exit") return { outcome: "replace", hint: WITHOUT_PROBE };
  const handshake = await followOffer(connection, reply, lateModern);
  if (handshake.outcome === "ready")
    return handshake.profile.dialect === "legacy" ? { ...handshake, lateProbe } : handshake;
  if (handshake.outcome === "replace") return handshake;
  // It may refuse initialize at once, and still be at work on the probe.
  const offered = versionsOffered(reply);
  const last = await (offered.includes(MODERN_VERSION) ? lateProbe : withTimeout(lateProbe, SILENCE_MS));
  if (last && last !== LATE) return { outcome: "ready", profile: last };
  // Others refuse everything after such a message.
  return reply && offered.length === 0 ? { outcome: "replace", hint: WITHOUT_PROBE } : handshake;
}

/** Takes an answer that may offer other versions. If the modern one is among them, the probe lacked NEXUS's framing. */
async function followOffer(
  connection: Connection,
  reply: Reply | undefined,
  lateModern: Promise<Profile>,
): Promise<Handshake> {
  if (!versionsOffered(reply).includes(MODERN_VERSION)) return concludeLegacy(connection, reply);
  const second = discover(connection, "nexus").then((answer) => modernProfile(answer, "nexus"));
  const found = await withTimeout(Promise.race([lateModern, second]), SILENCE_MS);
  if (found && found !== LATE) return { outcome: "ready", profile: found };
  const handshake = await concludeLegacy(connection, reply);
  const version = legacyVersionOffered(reply);
  return version && connection.ending?.cause === "exit"
    ? { outcome: "replace", hint: { dialect: "legacy", version } }
    : handshake;
}

/** A server on the official SDK stays legacy once `initialize` has succeeded. */
async function keepIfUninitialized(profile: Profile, greeting: Promise<Reply | undefined>): Promise<Handshake> {
  const reply = await withTimeout(greeting, SILENCE_MS);
  return reply !== LATE && reply?.kind === "error"
    ? { outcome: "ready", profile }
    : { outcome: "replace", hint: profile };
}

/** Takes the answer to `initialize`. After an error it tries the legacy version on offer, then plainer capabilities. */
async function concludeLegacy(connection: Connection, first: Reply | undefined, asked?: string): Promise<Handshake> {
  const other = legacyVersionOffered(first);
  let reply = other ? await initialize(connection, other) : first;
  if (reply?.kind === "error" && errorCode(reply) !== Code.METHOD_NOT_FOUND && versionsOffered(reply).length === 0)
    reply = (await greetPlainly(connection, other ?? asked)) ?? reply;
  if (reply?.kind !== "result") return failure(connection, "the handshake", reply);
  const version = reply.body.string("protocolVersion") ?? NEWEST_LEGACY_VERSION;
  return { outcome: "ready", profile: profileOf("legacy", version, reply.body) };
}

/** Gives the first result, if any comes. */
async function greetPlainly(connection: Connection, version: string | undefined): Promise<Reply | undefined> {
  for (const capabilities of PLAINER_CAPABILITIES) {
    const reply = await withTimeout(initialize(connection, version, capabilities), SILENCE_MS);
    if (reply === LATE) return undefined;
    if (reply?.kind === "result") return reply;
  }
  return undefined;
}

function failure(connection: Connection, step: string, reply: Reply | undefined): Handshake {
  const offered = versionsOffered(reply);
  const answer =
    reply?.kind === "error" ? `the error ${quote(reply.body.string("message") ?? "")}` : "something unusable";
  const versions = offered.length > 0 ? `, and offers the versions ${quote(offered.join(" "))}` : "";
  return { outcome: "failed", problem: connection.ending?.description ?? `answered ${step} with ${answer}${versions}` };
}
