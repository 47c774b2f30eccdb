import type { ServerSettings, Settings } from "../../config/settings.js";
import { exposuresOf } from "../../owner/exposure.js";
import { messageOf, SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";

/** The sandbox that a tunnel turns on, which alone gives way on a machine that cannot provide it. */
export class SandboxDefault {
  /** The servers that `apply` has left with no sandbox. */
  readonly #unconfined = new WeakSet<ServerSettings>();

  /** `problem` says why this machine cannot confine a server. */
  constructor(readonly problem: string | undefined) {}

  /** Runs the self-test if any server is or may be confined, so that a lazy one's trouble shows at the start too. */
  static async test({ servers, tunnel, configFile }: Settings, log: Log): Promise<SandboxDefault> {
    const wanted = Boolean(tunnel) || servers.some(({ sandbox }) => sandbox);
    // A reload of the file can bring the first sandbox, and an import that fails under load fails for good.
    if (wanted || configFile !== undefined) await import("./confined-launcher.js");
    if (!wanted) return new SandboxDefault(undefined);
    const { workingBubblewrap } = await import("./self-test.js");
    const problem = await workingBubblewrap(true).then(() => undefined, messageOf);
    const asked = servers.filter(({ sandbox }) => sandbox && !sandbox.byDefault).map(({ name }) => name);
    if (problem && asked.length > 0) log.error({ servers: asked }, `no server with a sandbox can start: ${problem}`);
    return new SandboxDefault(problem);
  }

  /** The settings as this machine can run them. It throws if that would hand the secret to the internet. */
  apply(given: Settings): Settings {
    if (this.problem === undefined) return given;
    const servers = given.servers.map((server) => {
      if (!server.sandbox?.byDefault) return server;
      const unconfined = { ...server, sandbox: undefined };
      this.#unconfined.add(unconfined);
      return unconfined;
    });
    const settings = { ...given, servers };
    const exposure = exposuresOf(settings).find(
      ({ server, what }) => this.#unconfined.has(server) && (what === "the secret" || what === "the revocations"),
    );
    if (exposure)
      throw new SetupError(
        `${exposure.cause}, and cannot be put in a sandbox: ${this.problem}. Through a tunnel, a caller could take the secret or sign themselves in. Give the server a narrower folder, or move GATEHOUSE_HOME.`,
      );
    return settings;
  }

  /** What the owner must hear before anything else. */
  warningFor({ servers }: Settings): string | undefined {
    if (!servers.some((server) => this.#unconfined.has(server))) return undefined;
    return `Servers run with no sandbox behind a tunnel: ${this.problem}`;
  }
}
