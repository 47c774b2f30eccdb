import { startIssuer } from "../../test/support/issuer.js";
import { planGatehouse } from "../harness/gatehouse.mjs";
import { serverCommand } from "../harness/places.mjs";
import { enter, interleave, timesTable } from "../harness/rounds.mjs";
import { CONTENDERS } from "./contenders.mjs";

const { gatehouse, mcpProxy, relay } = CONTENDERS;

/** Milliseconds from spawning a process to its first correct tool result. */
async function timeStart(start) {
  const { service } = await start();
  const ms = performance.now() - service.startedAt;
  await service.stop();
  return ms;
}

/** The first call then waits for the issuer's metadata and keys too. */
export async function measureStartUpWithIssuer(options) {
  const issuer = await startIssuer();
  async function start() {
    const plan = await planGatehouse({
      command: serverCommand("modern"),
      flags: ["--issuer", issuer.url],
      principals: 0,
    });
    return enter({ ...plan, tokens: [await issuer.token({ sub: "ann", aud: `http://127.0.0.1:${plan.port}/mcp` })] });
  }
  return measureStartUp(options, { title: "Gatehouse with --issuer", enter: start }).finally(() => issuer.stop());
}

/** The bare relay's time, which is Node's and the server's own, is taken off both sides. */
export async function measureStartUp({ rounds }, contender = gatehouse) {
  const starts = Object.fromEntries([contender, mcpProxy, relay].map((each) => [each.title, each.enter]));
  const [titles, time] = [Object.keys(starts), (title) => timeStart(starts[title])];
  // This round only fills the caches of the disk and of compiled code.
  await interleave(titles, 1, time);
  const times = await interleave(titles, rounds, time);
  const [ours, theirs, floor] = Object.values(times);
  const ratios = ours.map((ms, round) => (ms - floor[round]) / (theirs[round] - floor[round]));
  return { ratios, details: timesTable(times) };
}
