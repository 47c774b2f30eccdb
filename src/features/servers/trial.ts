import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ServerSettings, Settings } from "../../config/settings.js";
import { allPages, causeOf, ServerError } from "../../gateway/pages.js";
import type { Cli } from "../../host/host.js";
import type { ConfigEditor } from "../../owner/config-editor.js";
import { ControlClient } from "../../owner/control-client.js";
import { withProgress } from "../../owner/progress.js";
import { ownCall } from "../../protocol/call.js";
import { type Caller, NOBODY, principalOf } from "../../protocol/caller.js";
import { GatewayError, printable, quote, SetupError } from "../../protocol/errors.js";
import { SILENT_LOG } from "../../protocol/log.js";
import { TOOLS } from "../../protocol/methods.js";
import { Pools } from "../../upstream/pool/pools.js";
import type { Upstream, UpstreamEvents } from "../../upstream/upstream.js";
import { type OwnTool, ownTool, type ToolActions } from "./actions.js";

const ignore = (): void => {};
const UNHEARD: UpstreamEvents = {
  ready: ignore,
  lost: ignore,
  changed: ignore,
  questionRefused: ignore,
  mirroredParams: () => [],
};

/** Stands in for a caller, where the server's start depends on one. */
const TRIER: Caller = { ...NOBODY, subject: "gatehouse-trial", principal: principalOf("", "gatehouse-trial") };

/** The server did not start, or gave no list of its tools. */
export class TrialError extends SetupError {
  constructor(
    message: string,
    readonly reason: string | undefined,
  ) {
    super(message);
  }
}

/** Starts a server as a gateway would, lists its tools, and ends it. */
export async function tryServer(
  cli: Cli,
  settings: Settings,
  server: ServerSettings,
  interrupted?: Promise<never>,
): Promise<OwnTool[]> {
  // A service starts in an empty folder, so a server that needs the present one must fail here too.
  const [present, empty] = [process.cwd(), mkdtempSync(join(tmpdir(), "gatehouse-"))];
  process.chdir(empty);
  // A pool's own timers do not keep a process alive, since a gateway has its listener for that.
  const alive = setInterval(ignore, settings.limits.startTimeoutMs);
  try {
    return await cli.offline(settings, async (_owner, connectors) => {
      const pools = new Pools(ignore);
      pools.use(connectors, await cli.launcher());
      const upstream = pools.create({ ...server, workers: 1 }, () => settings.limits, SILENT_LOG, UNHEARD);
      try {
        const listing = withProgress(`Starting ${server.name}`, listTools(upstream, server));
        return await Promise.race(interrupted ? [listing, interrupted] : [listing]);
      } finally {
        await upstream.close();
      }
    });
  } finally {
    clearInterval(alive);
    process.chdir(present);
    rmSync(empty, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** From a running gateway if there is one, since a server may be unable to run twice. */
export async function toolsOf(
  cli: Cli,
  editor: ConfigEditor,
  settings: Settings,
  server: ServerSettings,
): Promise<OwnTool[]> {
  const [gateway] = await editor.gateways();
  if (!gateway) return tryServer(cli, settings, server);
  return new ControlClient<ToolActions>(gateway.socket, settings.limits.startTimeoutMs).ask("server-tools", {
    server: server.name,
  });
}

async function listTools(upstream: Upstream, { name, issuer = "" }: ServerSettings): Promise<OwnTool[]> {
  const call = ownCall({ ...TRIER, issuer }, TOOLS.method);
  try {
    return (await allPages(call, TOOLS, async (page) => (await upstream.send(page)).reply)).items.map(ownTool);
  } catch (error) {
    const hasTools = upstream.discovery?.object("capabilities")?.has("tools") ?? true;
    if (error instanceof ServerError && !hasTools) return [];
    const { failure, faults, stderr, workers } = upstream.status();
    const cause = failure
      ? `the server ${quote(name)} ${failure}.`
      : `the server ${quote(name)} gave no list of tools: ${causeOf(error)}`;
    const written = stderr.length > 0 ? stderr : (workers[0]?.stderr ?? []);
    const detail =
      written.length > 0 ? ["It wrote:", ...written.map((line) => `  ${line}`)] : (faults[0]?.remedy ?? []);
    throw new TrialError(
      [cause, detail].flat().map(printable).join("\n"),
      error instanceof GatewayError ? error.reason : undefined,
    );
  }
}
