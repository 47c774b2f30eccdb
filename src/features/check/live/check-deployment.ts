import { isLoopback } from "../../../config/addresses.js";
import { quote, SetupError } from "../../../protocol/errors.js";
import { MODERN_VERSION } from "../../../protocol/versions.js";
import { Experiment, ORDERS, PASSES, StepFailure } from "../experiment.js";
import { complaintIn, failedTrial, judge } from "../judge.js";
import { type Plan, unknownTool } from "../plan.js";
import { concluded, type Evidence, type TargetReport, type Trial, trialOf } from "../report.js";
import { type CallStep, checkerCall, type ListStep, nameOf, problemOf } from "../steps.js";
import { identityIn, survey } from "../survey.js";
import { Warnings } from "../violations.js";
import { Deployment } from "./deployment.js";
import { McpClient, Refused } from "./mcp-client.js";
import { probeDeployment } from "./probes.js";

const LOST_QUESTION = ["question_lost", "state_invalid"];
const ONE_WORKER =
  "Some call met only one worker, so nothing shows that another would agree. Check the server's command.";

export async function checkDeployment(address: string, token: string | undefined, plan: Plan): Promise<TargetReport> {
  const url = readEndpoint(address);
  const deployment = new Deployment(url, readToken(token), plan.timeoutMs);
  const evidence: Evidence = { name: url.href, warnings: [], trials: [] };
  const warnings = new Warnings();
  if (url.protocol === "http:" && !isLoopback(url.hostname)) warnings.add("plain-http");
  try {
    await examine(new McpClient(deployment), plan, evidence, warnings);
  } catch (error) {
    if (error instanceof SetupError) throw error;
    const lacksToken = error instanceof Refused && error.status === 401 && !token;
    evidence.error = lacksToken ? "It needs a token. Put one in the variable GATEHOUSE_TOKEN." : problemOf(error);
  }
  return concluded({ ...evidence, replicas: deployment.replicas, warnings: warnings.list() });
}

/** No message repeats the address, which may be where the user put a secret. */
function readEndpoint(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new SetupError("--url is not an HTTP address. Give the endpoint, such as https://gw.example.com/mcp.");
  if (url.username || url.password || url.search || url.hash)
    throw new SetupError("--url may hold no user, password, query or fragment. Put the token in GATEHOUSE_TOKEN.");
  if (url.pathname === "/") url.pathname = "/mcp";
  return url;
}

function readToken(given: string | undefined): string | undefined {
  const token = given?.trim();
  if (token && /[^!-~]/.test(token))
    throw new SetupError(
      'GATEHOUSE_TOKEN holds a space or a character outside ASCII. Give the token alone, with no "Bearer".',
    );
  return token || undefined;
}

async function examine(client: McpClient, plan: Plan, evidence: Evidence, warnings: Warnings): Promise<void> {
  plan.progress(`Asking ${evidence.name}`);
  const discovery = await client.send(checkerCall("server/discover"));
  if (discovery.kind === "error")
    throw new Error(`It does not serve revision ${MODERN_VERSION}, and says ${quote(complaintIn(discovery))}.`);
  evidence.serverInfo = identityIn(discovery.body);
  const { lists, tools } = await survey(client, discovery.body, evidence, warnings);
  client.tools = tools;
  const calls = plan.calls.map((call): CallStep => {
    const tool = tools.find(({ id }) => id === call.name);
    if (!tool) throw unknownTool(call.name, evidence.offer?.tools ?? []);
    return { call, tool };
  });
  plan.progress("Trying refusals and a stream");
  evidence.probes = await probeDeployment(client);
  evidence.trials = await tryAcrossReplicas(client, lists, calls, plan, warnings);
}

/** No worker here is fresh, and the balancer chooses. So this finds less than a check of the command does. */
async function tryAcrossReplicas(
  client: McpClient,
  lists: readonly ListStep[],
  calls: readonly CallStep[],
  plan: Plan,
  warnings: Warnings,
): Promise<Trial[]> {
  const experiment = new Experiment(lists, calls, plan);
  try {
    await rotate(experiment, client);
    if (experiment.anyDifference) await rotate(experiment, client);
  } catch (error) {
    if (!(error instanceof StepFailure)) throw error;
    const { step, failure } = error;
    const lost = failure instanceof Refused && LOST_QUESTION.includes(failure.reason ?? "");
    const detail = `Its answer did not reach a worker that could finish it. ${problemOf(failure)}`;
    const trial = lost ? trialOf("question", nameOf(step), "state", detail) : failedTrial(error);
    const others = <T>(steps: readonly T[]): T[] => steps.filter((other) => other !== step);
    return [trial, ...(await tryAcrossReplicas(client, others(lists), others(calls), plan, warnings))];
  }
  const seen = calls.map((step) => experiment.observations.get(step) ?? []);
  const alone = seen.some((all) => all.every(({ worker }) => worker === all[0]?.worker));
  return [...judge(experiment, warnings), ...(alone ? [trialOf("workers", "workers", "unknown", ONE_WORKER)] : [])];
}

async function rotate(experiment: Experiment, client: McpClient): Promise<void> {
  for (const order of ORDERS) {
    for (let pass = 0; pass < PASSES; pass++) {
      await experiment.pass(order, pass, false, () => client);
      // Passes of one length could keep step with a round-robin, and always bring a call to the same worker.
      const [filler] = experiment.lists;
      for (let extra = 0; filler && extra < pass; extra++) await client.send(checkerCall(filler.listing.method));
    }
  }
}
