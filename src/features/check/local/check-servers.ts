import { loadSettings, type Sources } from "../../../config/load-settings.js";
import { paletteName, prefixesOf, SEPARATOR } from "../../../gateway/palette/names.js";
import { JsonObject } from "../../../json/json-object.js";
import { paramsPayload } from "../../../protocol/envelope.js";
import { Code } from "../../../protocol/error-catalogue.js";
import { quote, SetupError } from "../../../protocol/errors.js";
import { errorCode, type Reply } from "../../../protocol/reply.js";
import { LATE, withTimeout } from "../../../protocol/with-timeout.js";
import { frameModern, ownPayload } from "../../../upstream/dialects/modern-framing.js";
import { framingOf } from "../../../upstream/dialects/nexus.js";
import type { Launcher } from "../../../upstream/stdio/confinement.js";
import { dependsOnCaller } from "../../../upstream/stdio/environment.js";
import { type NamedCall, type Plan, unknownTool } from "../plan.js";
import { concluded, type Evidence, type TargetReport } from "../report.js";
import { type CallStep, problemOf, UNKNOWN_METHOD } from "../steps.js";
import { identityIn, type Survey, survey } from "../survey.js";
import { inspectGreeting, Warnings } from "../violations.js";
import { advise } from "./advice.js";
import { Harness, type Instance } from "./harness.js";
import { tryStatelessness } from "./trials.js";

const PATIENCE_MS = 3000;

interface CheckedServer {
  readonly harness: Harness;
  readonly evidence: Evidence;
  /** What its tools' names begin with, if it is one of a file's servers. */
  readonly prefix: string | undefined;
  readonly calls: CallStep[];
  survey?: Survey;
}

/** Checks the command, or each server of the file. One that fails does not stop the others. */
export async function checkServers(
  sources: Sources,
  plan: Plan,
  launcher: Launcher | undefined,
): Promise<TargetReport[]> {
  // Nothing listens, so a host that is set for the gateway, as in its image, needs no public URL here.
  const flags = { ...sources.flags, host: "127.0.0.1", remoteServers: false };
  const { servers, mergesServers, limits } = loadSettings({ ...sources, flags, servesNobody: true }).settings;
  if (servers.length === 0) throw new SetupError("the file has no server to check.");
  const prefixes = prefixesOf(mergesServers ? servers : []);
  const checked = servers.map(
    (spec): CheckedServer => ({
      harness: new Harness({ ...spec, timeoutMs: plan.timeoutMs }, limits, new Warnings(), launcher),
      evidence: { name: spec.name, warnings: [], trials: [] },
      prefix: prefixes.get(spec.name),
      calls: [],
    }),
  );
  for (const server of checked) await attempt(server, () => inspectServer(server, plan));
  // Every name is settled before any tool runs.
  for (const call of plan.calls) assign(call, checked);
  for (const server of checked) await attempt(server, () => runTrials(server, plan));
  return checked.map(({ evidence, harness }) => concluded({ ...evidence, warnings: harness.warnings.list() }));
}

async function attempt({ harness, evidence }: CheckedServer, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    evidence.error = problemOf(error);
  }
  await harness.clear();
  if (evidence.error || evidence.trials.some(({ result }) => result === "failed")) evidence.stderr = harness.stderr;
}

async function inspectServer(server: CheckedServer, plan: Plan): Promise<void> {
  const { harness, evidence } = server;
  plan.progress(`Starting ${evidence.name}`);
  let instance = await harness.start();
  const { profile, lateProbe, startMs } = instance;
  const { dialect, version: protocolVersion, greeting, discovery } = profile;
  Object.assign(evidence, { serverInfo: identityIn(greeting), dialect, protocolVersion, startMs });
  // A request that it does not serve may be the end of a worker, but not of the check.
  const living = async (): Promise<Instance> => {
    if (!instance.worker.alive) instance = await harness.start();
    return instance;
  };
  const surveyed = await survey(
    { send: async (call) => (await living()).send(call) },
    discovery,
    evidence,
    harness.warnings,
  );
  const modern = lateProbe && (await withTimeout(lateProbe, 0));
  if (modern && modern !== LATE) {
    await harness.clear();
    harness.hint = modern;
    return inspectServer(server, plan);
  }
  inspectGreeting(profile, harness.warnings);
  await probeRefusals(await living(), harness.warnings);
  server.survey = surveyed;
}

/** A tool goes by its name in the palette, or by its own if only one server has that. */
function assign(call: NamedCall, checked: readonly CheckedServer[]): void {
  const offered = checked.flatMap((server) =>
    (server.survey?.tools ?? []).map((tool) => {
      const shown = server.prefix === undefined ? tool.id : paletteName(server.prefix, tool.id);
      return { server, tool, shown };
    }),
  );
  const exact = offered.filter(({ shown }) => shown === call.name);
  const [match, rival] = exact.length > 0 ? exact : offered.filter(({ tool }) => tool.id === call.name);
  if (match && rival)
    throw new SetupError(`several servers have the tool ${quote(call.name)}. Name one, as in ${quote(match.shown)}.`);
  if (match) {
    match.server.calls.push({ call: { ...call, name: match.tool.id }, tool: match.tool });
    return;
  }
  // A server that could not be listed may well have the tool, and its failure is the thing to report.
  const named = checked.filter(({ prefix }) => call.name.startsWith(`${prefix}${SEPARATOR}`));
  if ((named.length > 0 ? named : checked).some((server) => !server.survey)) return;
  const known = offered.map(({ shown }) => shown);
  throw unknownTool(call.name, known);
}

async function runTrials({ harness, evidence, survey: surveyed, calls }: CheckedServer, plan: Plan): Promise<void> {
  if (!surveyed) return;
  await tryStatelessness(harness, surveyed.lists, calls, plan, evidence.trials);
  evidence.advice = advise(evidence, dependsOnCaller(harness.spec));
}

/** Sends what a server should refuse. It may not survive that, so the process is of no use afterwards. */
async function probeRefusals({ connection, profile: { dialect } }: Instance, warnings: Warnings): Promise<void> {
  const ask = async (method: string, payload: string): Promise<Reply | undefined> => {
    const reply = await withTimeout(connection.exchange(method, payload), PATIENCE_MS);
    return reply === LATE ? undefined : reply;
  };
  if (dialect === "nexus" && (await ask("server/discover", ownPayload(frameModern)))?.kind !== "result")
    warnings.add("meta-placement");
  const frame = framingOf(dialect, connection.server);
  const reply = await ask(UNKNOWN_METHOD, dialect === "legacy" ? paramsPayload(JsonObject.EMPTY) : ownPayload(frame));
  if (!reply || errorCode(reply) !== Code.METHOD_NOT_FOUND) warnings.add("unknown-method");
}
