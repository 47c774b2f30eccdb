// Three people share a server. Generated scripts interleave their calls, questions, logs, cancels and crashes.
// For a longer search: INTERLEAVINGS_SEED=2 INTERLEAVINGS_SCALE=5 npx vitest run test/core/eras/interleavings.test.js
import fc from "fast-check";
import { expect, test } from "vitest";
import { fixture, startGateway } from "../../support/index.js";
import { LOG, NO_DRAIN } from "./pairings.js";
import { ownersIn, Play, scripts } from "./play.js";

const SEED = Number(process.env.INTERLEAVINGS_SEED ?? 1);
const SCALE = Number(process.env.INTERLEAVINGS_SCALE ?? 1);
// A hang-up can lose a question that belongs to another call of the same person, which then waits for the expiry.
const LIMITS = { ...NO_DRAIN, questionTimeout: "3s" };

function expectNothingCrossed({ exchanges, server }, dialect, isolation) {
  for (const { person, exchange } of exchanges)
    expect(
      [...ownersIn(exchange.text)].filter((owner) => owner !== person),
      `sent to ${person}`,
    ).toEqual([]);

  for (const answered of server.journal.all({ event: "answered" }))
    expect(ownersIn(JSON.stringify(answered)).size, "a question and its answers").toBe(1);

  const calls = server.calls();
  const tags = calls.map(({ params }) => params.arguments.message);
  if (dialect === "legacy") expect(tags, "no call runs twice").toEqual([...new Set(tags)]);

  if (isolation !== "principal") return;
  for (const { pid } of server.starts())
    expect(ownersIn(JSON.stringify(server.received({ pid }))).size, "one process").toBeLessThan(2);
}

test.each([
  ["legacy", "shared", 8],
  ["legacy", "principal", 6],
  ["modern", "shared", 3],
  ["modern", "principal", 2],
])(
  "nothing of one principal reaches another from a %s server under %s isolation",
  async (dialect, isolation, runs) => {
    // Each script gets a server that has served nobody.
    const samples = fc.sample(scripts, { seed: SEED + isolation.length, numRuns: runs * SCALE, unbiased: true });
    const servers = samples.map(() => fixture(dialect));
    const entries = servers.map((server, n) => [`s${n}`, { ...server, isolation, lazy: true, workers: 1 + (n % 2) }]);
    const gateway = await startGateway({ config: { mcpServers: Object.fromEntries(entries), limits: LIMITS } });
    const seen = { questions: 0, logs: 0 };

    for (const [n, script] of samples.entries()) {
      const play = new Play(gateway, `s${n}`, servers[n]);
      try {
        await play.perform(script);
        expectNothingCrossed(play, dialect, isolation);
      } catch (error) {
        error.message += `\nSeed ${SEED}, script ${n}: ${JSON.stringify(script)}`;
        throw error;
      }
      seen.questions += play.asked;
      seen.logs += play.exchanges.flatMap(({ exchange }) => exchange.notifications(LOG)).length;
    }

    // A gateway that delivered nothing would keep the rule too.
    expect(seen.questions).toBeGreaterThan(0);
    expect(seen.logs).toBeGreaterThan(0);
  },
  60_000 * SCALE,
);
