// The two requests that open a process, and what their answers say.

import { JsonObject } from "../../json/json-object.js";
import { decodeString, type Json } from "../../json/json-text.js";
import { QUESTION_CAPABILITIES, withoutTasksExtension } from "../../protocol/capabilities.js";
import { paramsPayload } from "../../protocol/envelope.js";
import { Meta } from "../../protocol/meta-keys.js";
import { PRODUCT } from "../../protocol/product.js";
import { type Reply, withMeta } from "../../protocol/reply.js";
import { LEGACY_VERSIONS, MODERN_VERSION, NEWEST_LEGACY_VERSION } from "../../protocol/versions.js";
import type { DialectName, Profile } from "../profile.js";
import type { Connection } from "./connection.js";
import { ownPayload } from "./modern-framing.js";
import { agentName, framingOf, isNexus, withNexusCapabilities } from "./nexus.js";
import { validResult, validServerInfo } from "./valid-results.js";

export function discover(connection: Connection, dialect: DialectName): Promise<Reply | undefined> {
  return connection.exchange("server/discover", ownPayload(framingOf(dialect, connection.server)));
}

/**
 * What the gateway declares when a server refuses the full capabilities. Older Java SDKs refuse a member that they do
 * not know: some those inside `elicitation` and `sampling`, and the oldest `elicitation` itself.
 */
export const PLAINER_CAPABILITIES: readonly object[] = [{ elicitation: {}, sampling: {} }, { sampling: {} }];

export function initialize(
  connection: Connection,
  protocolVersion: string = NEWEST_LEGACY_VERSION,
  questions: object = QUESTION_CAPABILITIES,
): Promise<Reply | undefined> {
  const { allowRoots, clientName, agent } = connection.server;
  const capabilities = { ...questions, ...(allowRoots && { roots: {} }) };
  const clientInfo = { ...PRODUCT, name: clientName ?? (agent === undefined ? PRODUCT.name : agentName(agent)) };
  return connection.exchange("initialize", paramsPayload(JsonObject.of({ protocolVersion, capabilities, clientInfo })));
}

export function modernProfile(reply: Reply | undefined, dialect: DialectName): Profile | undefined {
  if (reply?.kind !== "result" || !strings(reply.body.items("supportedVersions")).includes(MODERN_VERSION))
    return undefined;
  return profileOf(isNexus(serverInfoOf(reply.body)) ? "nexus" : dialect, MODERN_VERSION, reply.body);
}

export function profileOf(dialect: DialectName, version: string, greeting: JsonObject): Profile {
  const discovery = discoveryFrom(greeting);
  const profile = { dialect, version, nexus: isNexus(serverInfoOf(greeting)), greeting, discovery };
  if (dialect !== "legacy") return profile;
  const capabilities = withoutTasksExtension(discovery.object("capabilities") ?? JsonObject.EMPTY);
  return { ...profile, discovery: discovery.with("capabilities", capabilities) };
}

export function serverInfoOf(greeting: JsonObject): JsonObject {
  return greeting.object("_meta")?.object(Meta.SERVER_INFO) ?? greeting.object("serverInfo") ?? JsonObject.EMPTY;
}

/** The result of `server/discover` or `initialize`, as a valid result of the former. */
export function discoveryFrom(greeting: JsonObject): JsonObject {
  const info = serverInfoOf(greeting);
  // The tasks of 2025-11-25 are not those of the extension, and the gateway does not carry them.
  const capabilities = (greeting.object("capabilities") ?? JsonObject.EMPTY).without("tasks");
  const discovery = greeting
    .filter(({ key, value }) => key !== "protocolVersion" && key !== "serverInfo" && value !== "null")
    .with("capabilities", isNexus(info) ? withNexusCapabilities(capabilities) : capabilities);
  return validResult("server/discover", withMeta(discovery, Meta.SERVER_INFO, validServerInfo(info)));
}

export function versionsOffered(reply: Reply | undefined): string[] {
  return reply?.kind === "error" ? strings(reply.body.object("data")?.items("supported")) : [];
}

export function legacyVersionOffered(reply: Reply | undefined): string | undefined {
  const offered = versionsOffered(reply);
  return LEGACY_VERSIONS.find((version) => offered.includes(version));
}

function strings(items: readonly Json[] = []): string[] {
  return items.flatMap((item) => decodeString(item) ?? []);
}
