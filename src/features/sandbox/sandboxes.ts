import { basename } from "node:path";
import type { ServerSettings } from "../../config/settings.js";
import { type ServerFault, StartError } from "../../upstream/connector.js";
import type { Confinement, Launcher, Spawn } from "../../upstream/stdio/confinement.js";
import { launchPlain } from "../../upstream/stdio/launcher.js";
import { launchConfined } from "./confined-launcher.js";
import { explainFailure } from "./explain.js";
import { exposuresOf } from "./exposure.js";
import { privateHome } from "./private-home.js";
import type { Sandbox } from "./read-settings.js";
import { findBubblewrap, NoSandbox, workingBubblewrap } from "./self-test.js";

/** Their containers are mounted by a daemon outside the sandbox, or by setuid helpers that cannot run inside it. */
const CONTAINER_ENGINE = /^(?:docker|podman|nerdctl)(?:\.exe)?$/i;

export function runsContainer({ command }: ServerSettings): boolean {
  return CONTAINER_ENGINE.test(basename(command));
}

/** Decides how each server is confined on this machine. Only a sandbox that nobody asked for ever gives way. */
export class Sandboxes {
  /** Why the default sandbox does not work here. It is found once, so that all workers of a server are alike. */
  problem: NoSandbox | undefined;
  /** The last self-test of a sandbox that was asked for, if it failed. Each start tries again. */
  readonly #failures = new WeakMap<Sandbox, NoSandbox>();

  /** `gaveWay` runs when the self-test finds that problem, before any server starts without its sandbox. */
  constructor(readonly gaveWay: () => void = () => {}) {
    const found = findBubblewrap();
    if (found instanceof NoSandbox) this.problem = found;
  }

  readonly launcher: Launcher = (server) => server.sandbox && this.#confinementOf(server, server.sandbox);

  /** While the self-test runs this is true, since the server does not start until then. */
  confines(server: ServerSettings): boolean {
    const { sandbox } = server;
    return sandbox !== undefined && !(sandbox.byDefault && (this.problem || runsContainer(server)));
  }

  /** Gives bubblewrap's path, or undefined if the server runs without. It rejects with a StartError if it may not run. */
  async admit(server: ServerSettings, sandbox: Sandbox): Promise<string | undefined> {
    if (this.confines(server)) {
      try {
        const bwrap = await workingBubblewrap(sandbox.lists);
        this.#failures.delete(sandbox);
        return bwrap;
      } catch (error) {
        if (!(error instanceof NoSandbox)) throw error;
        if (sandbox.byDefault) this.#giveWay(error);
        else this.#failures.set(sandbox, error);
      }
    }
    const refusal = this.refusalOf(server);
    if (refusal) throw new StartError(refusal);
    return undefined;
  }

  /** Why a server may not start, as far as that is known without another self-test. */
  refusalOf(server: ServerSettings): ServerFault | undefined {
    const { sandbox } = server;
    if (!sandbox) return undefined;
    if (this.confines(server)) {
      const found = this.#failures.get(sandbox) ?? (this.problem && findBubblewrap());
      return found instanceof NoSandbox ? unavailable(found) : undefined;
    }
    const exposure = exposuresOf(server, sandbox.guarded, false).find(({ confidential }) => confidential);
    if (!exposure) return undefined;
    const why = runsContainer(server)
      ? "its container is beyond any sandbox"
      : `no sandbox works here: ${this.problem?.message}`;
    return {
      problem: `${exposure.cause}, and ${why}`,
      remedy:
        'Give it a narrower folder, or move that file. To let its callers read that, set "sandbox": "off" or --sandbox off.',
      needsOwner: true,
    };
  }

  #giveWay(problem: NoSandbox): void {
    if (this.problem) return;
    this.problem = problem;
    this.gaveWay();
  }

  #confinementOf(server: ServerSettings, sandbox: Sandbox): Confinement {
    const { lists, hidden, readOnly } = sandbox;
    const terms = (): unknown => (this.confines(server) ? { lists, hidden, readOnly } : this.refusalOf(server));
    return {
      // It is read when a reload compares it, by which time the self-test may have failed.
      identity: {
        get terms() {
          return terms();
        },
      },
      personal: lists !== undefined && server.isolation !== "shared",
      check: () => this.refusalOf(server),
      prepare: async (owner): Promise<Spawn> => {
        const bwrap = await this.admit(server, sandbox);
        if (bwrap === undefined) return launchPlain;
        const home = lists && (await privateHome(server, sandbox, server.isolation === "shared" ? undefined : owner));
        return (launch) => launchConfined(bwrap, sandbox, home, launch);
      },
      explain: (fault) => (this.confines(server) ? explainFailure(fault, server, sandbox) : fault),
    };
  }
}

function unavailable({ message, remedy }: NoSandbox): ServerFault {
  return { problem: `needs a sandbox, but ${message}`, remedy, needsOwner: true };
}
