// The seals that clients hold, taken from a running gateway and opened.
import { createHash } from "node:crypto";
import { Sealer } from "../../../src/secrets/seal.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { NO_DRAIN, untilAsked } from "../../core/eras/pairings.js";
import { ALL_QUESTIONS, fixture, startGateway, WITH_TASKS } from "../../support/index.js";

export const ARGUMENTS = { rounds: [["form"]], message: "naïve ✓" };
// Spelt out, because a state is bound to the digest of exactly this text.
const CANONICAL_ARGUMENTS = '{"message""naïve ✓","rounds"[["form",),),)';

/** Starts the gateway that the stored seals were made for. */
export async function startSealing({ secret, publicUrl }) {
  const mcpServers = { modern: { ...fixture("modern"), workers: 1 }, legacy: fixture("legacy") };
  const gateway = await startGateway({ config: { mcpServers, limits: NO_DRAIN }, secret, publicUrl });
  const secrets = await loadSecrets({ secret, home: gateway.home });
  const capabilities = { ...ALL_QUESTIONS, ...WITH_TASKS };
  return {
    sealer: (purpose) => new Sealer(secrets, purpose),
    client: (era, server, options) => gateway.client(era, { server, capabilities, ...options }),
  };
}

/** Gives the purpose, binding and payload of one fresh seal of each kind. */
export async function takeSeals({ sealer, client }, publicUrl) {
  const bindingOf = (server, ...more) => [
    '["urn:gatehouse:embedded","alice"]',
    publicUrl,
    `/servers/${server}`,
    ...more,
  ];
  const opened = (purpose, seal, binding) => ({ purpose, binding, payload: sealer(purpose).open(seal, binding) });
  const digest = createHash("sha256").update(CANONICAL_ARGUMENTS).digest("base64url");
  const stateOf = async (server) => {
    const { result } = await (await client("modern", server)).call("ask", ARGUMENTS);
    return opened("request-state", result.requestState, bindingOf(server, server, "tools/call", "ask", digest));
  };

  const legacy = await client("legacy", "modern", { version: "2025-03-26", capabilities: ALL_QUESTIONS });
  const session = opened("session", legacy.sessionId, bindingOf("modern"));
  const { question } = await untilAsked(legacy, "ask");
  const { taskId } = (await (await client("modern", "modern")).call("task")).result;
  return {
    session,
    question: opened("question", question.id, bindingOf("modern", session.payload?.id)),
    requestState: await stateOf("modern"),
    parkedState: await stateOf("legacy"),
    task: opened("task", taskId, bindingOf("modern")),
  };
}
