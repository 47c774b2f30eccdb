import { vi } from "vitest";
import { get } from "../../support/index.js";

/** Polls as a balancer does, and resolves with the body of the first answer that has this status. */
export function readyzTurns({ origin }, status) {
  const probe = async () => {
    const reply = await get(`${origin}/readyz`, { headers: { Host: "pod.test" }, agent: false });
    if (reply.status !== status) throw new Error(`/readyz says ${reply.status} ${reply.text}`);
    return reply.json;
  };
  return vi.waitFor(probe, { timeout: 30_000, interval: 25 });
}
