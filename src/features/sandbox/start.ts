import type { ServerSettings, Settings } from "../../config/settings.js";
import type { Extension, Finding } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import type { Verdict } from "../../owner/status-format.js";
import { quote, SetupError } from "../../protocol/errors.js";
import { StartError } from "../../upstream/connector.js";
import { type Exposure, exposuresOf, guardedFiles } from "./exposure.js";
import { runsContainer, Sandboxes } from "./sandboxes.js";

const ACCEPT = 'To do without, set "sandbox": "off".';

export function start({ settings, log, events }: Host): Extension {
  const sandboxes = new Sandboxes(() => {
    writer = writerOf(sandboxes, settings());
    for (const warning of warningsFor(sandboxes, settings())) if (!warned.includes(warning)) log.warn({}, warning);
  });
  // Who could write the configuration is noted whenever settings are applied, since a server that has replaced a link
  // leaves no link to find.
  let writer = writerOf(sandboxes, settings());
  let warned: string[] = [];
  // A lazy server's trouble should show at the start too.
  const testAll = ({ servers }: Settings): Promise<(StartError | undefined)[]> =>
    Promise.all(servers.map((server) => tryToAdmit(sandboxes, server))).finally(() => events.emit("health"));

  return {
    launcher: sandboxes.launcher,
    concerns: [() => concernOf(sandboxes, settings())],
    warnings(given) {
      warned = warningsFor(sandboxes, given);
      return warned;
    },
    writerOf(what) {
      if (what !== "the configuration") return writerOf(sandboxes, settings(), what);
      writer ??= writerOf(sandboxes, settings());
      return writer;
    },
    reconfigure(next) {
      writer = writerOf(sandboxes, next);
      void testAll(next);
    },
    async ready() {
      const [refused] = await testAll(settings());
      if (refused && !settings().mergesServers)
        throw new SetupError(`the server ${refused.message}. ${refused.fault.remedy}`);
    },
  };
}

export async function diagnose(settings: Settings): Promise<Finding[]> {
  const topic = "sandbox";
  const sandboxes = new Sandboxes();
  const findings: Finding[] = [];
  for (const server of settings.servers) {
    const { fault } = (await tryToAdmit(sandboxes, server)) ?? {};
    if (fault)
      findings.push({ topic, text: `The server ${quote(server.name)} ${fault.problem}.`, remedy: fault.remedy });
  }
  const concern = concernOf(sandboxes, settings);
  if (concern?.level === "ok") findings.push({ topic, text: `${concern.text}. ${concern.detail}` });
  else if (concern) findings.push({ topic, text: `${concern.text}.`, remedy: concern.detail });
  if (findings.length > 0) return findings;
  const confined = settings.servers.filter((server) => sandboxes.confines(server));
  return [
    { topic, text: confined.length > 0 ? `bubblewrap confines ${namesOf(confined)}.` : "No server is confined." },
  ];
}

/** Gives why the server may not start. Any other failure is met again by the start itself. */
async function tryToAdmit(sandboxes: Sandboxes, server: ServerSettings): Promise<StartError | undefined> {
  try {
    if (server.sandbox) await sandboxes.admit(server, server.sandbox);
  } catch (error) {
    if (error instanceof StartError) return error;
  }
  return undefined;
}

function concernOf({ problem }: Sandboxes, { servers, tunnelled }: Settings): Verdict | undefined {
  const unconfined = problem ? servers.filter((server) => server.sandbox?.byDefault && !runsContainer(server)) : [];
  if (!problem || unconfined.length === 0) return undefined;
  const canBeMended = process.platform === "linux";
  return {
    level: canBeMended || tunnelled ? "warning" : "ok",
    text: `Servers run unconfined, since no sandbox works here: ${namesOf(unconfined)}`,
    detail: `The cause: ${problem.message}. ${problem.remedy} ${canBeMended ? "Then restart the gateway. " : ""}${ACCEPT}`,
  };
}

/** What is allowed, but probably less safe than the owner thinks. */
function warningsFor(sandboxes: Sandboxes, settings: Settings): string[] {
  const { ask, policy = [], servers } = settings;
  const concern = concernOf(sandboxes, settings);
  const warnings = concern?.level === "warning" ? [`${concern.text}. ${concern.detail}`] : [];
  for (const { cause, byLink } of exposures(sandboxes, settings)) {
    warnings.push(
      byLink
        ? `${cause}. Name the file by its real path, or move the link.`
        : `${cause}, so its callers may be able to read or change it. Give the server a sandbox or a narrower folder, or move that file.`,
    );
  }
  const open = servers.filter(
    (server) => server.command !== "" && !sandboxes.confines(server) && !runsContainer(server),
  );
  if (open.length > 0 && (ask || policy.some(({ effect }) => effect === "ask"))) {
    warnings.push(
      `approvals are on, but a server with no sandbox can reach the control socket, so a caller who can make it run a command could approve their own calls. These have none: ${namesOf(open)}.`,
    );
  }
  return warnings;
}

/** Those of the servers that may start. Each cause names its server. */
function exposures(sandboxes: Sandboxes, settings: Settings, files = guardedFiles(settings)): Exposure[] {
  if (files.length === 0) return [];
  return settings.servers
    .filter((server) => !sandboxes.refusalOf(server))
    .flatMap((server) =>
      exposuresOf(server, files, sandboxes.confines(server) && !runsContainer(server)).map((exposure) => ({
        ...exposure,
        cause: `the server ${quote(server.name)} ${exposure.cause}`,
      })),
    );
}

function writerOf(
  sandboxes: Sandboxes,
  settings: Settings,
  wanted: Exposure["what"] = "the configuration",
): string | undefined {
  // A caller who can write a client's other settings can lift what they forbid.
  const companions = settings.companionFiles.map((path) => ({
    what: "the configuration" as const,
    path,
    confidential: false,
  }));
  const files = [...guardedFiles(settings), ...companions].filter(({ what }) => what === wanted);
  return exposures(sandboxes, settings, files)[0]?.cause;
}

function namesOf(servers: readonly ServerSettings[]): string {
  return servers.map(({ name }) => quote(name)).join(", ");
}
