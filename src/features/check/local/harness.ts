import { isCallerFile } from "../../../config/secret-values.js";
import type { Limits, ServerSettings } from "../../../config/settings.js";
import { JsonObject } from "../../../json/json-object.js";
import { type Call, withCallerNamed } from "../../../protocol/call.js";
import type { Caller } from "../../../protocol/caller.js";
import { SILENT_LOG } from "../../../protocol/log.js";
import type { Reply } from "../../../protocol/reply.js";
import { LATE, withTimeout } from "../../../protocol/with-timeout.js";
import type { Channel, Link } from "../../../upstream/connector.js";
import type { Connection } from "../../../upstream/dialects/connection.js";
import type { DialectHint } from "../../../upstream/dialects/handshake.js";
import { Worker } from "../../../upstream/pool/worker.js";
import type { Profile } from "../../../upstream/profile.js";
import type { Launcher } from "../../../upstream/stdio/confinement.js";
import { stdioConnector } from "../../../upstream/stdio/stdio-connector.js";
import { CHECKER, type Sender } from "../steps.js";
import type { Warnings } from "../violations.js";
import { Recorder } from "./recorder.js";

/** What the handshake may spend waiting for a legacy server to ignore the probe. */
const PROBE_MS = 3000;

/** One process of the server, ready for calls. */
export interface Instance extends Sender {
  readonly worker: Worker;
  readonly connection: Connection;
  readonly profile: Profile;
  readonly lateProbe: Promise<Profile | undefined> | undefined;
  readonly startMs: number;
}

export class StartFailure extends Error {}

/** Starts the gateway's own workers for one server, watches what they write, and ends them all. */
export class Harness {
  /** What the last worker to fail wrote to stderr. */
  stderr: readonly string[] = [];
  hint: DialectHint | undefined;
  readonly #workers = new Set<Worker>();

  constructor(
    readonly spec: ServerSettings,
    readonly limits: Limits,
    readonly warnings: Warnings,
    readonly launcher?: Launcher,
  ) {
    this.hint = spec.dialect && { dialect: spec.dialect };
  }

  async start(): Promise<Instance> {
    const { spec, limits } = this;
    const isModern = (): boolean => this.hint !== undefined && this.hint.dialect !== "legacy";
    const stdio = stdioConnector(spec, () => limits, this.launcher);
    const connect = async (link: Link): Promise<Channel> => {
      const channel = await stdio.connect(link);
      return { ...channel, open: (receiver) => new Recorder(channel.open, receiver, this.warnings, isModern) };
    };
    const worker = new Worker({
      server: spec,
      connector: { ...stdio, connect },
      caller: stdio.personal ? standInCaller(spec) : undefined,
      limits: () => limits,
      log: SILENT_LOG,
      events: {},
    });
    this.#workers.add(worker);
    const startedAt = performance.now();
    const handshake = await withTimeout(worker.start(this.hint), spec.timeoutMs + PROBE_MS);
    if (handshake === LATE || handshake.outcome === "failed") {
      await worker.stop();
      this.stderr = worker.output.lastStderr;
      const late = `gave no answer in ${spec.timeoutMs / 1000} s. If it is an MCP server that needs longer, raise --timeout`;
      throw new StartFailure(`The server ${handshake === LATE ? late : handshake.problem}.`);
    }
    if (handshake.outcome === "replace") {
      await worker.stop();
      this.hint = handshake.hint;
      return this.start();
    }
    const { profile, lateProbe } = handshake;
    this.hint = profile;
    const startMs = Math.round(performance.now() - startedAt);
    const send = (call: Call): Promise<Reply> => this.#send(worker, call);
    return { worker, connection: worker.connection as Connection, profile, lateProbe, startMs, send };
  }

  /** Settles when no process is left. The harness can be used again. */
  async clear(): Promise<void> {
    await Promise.all([...this.#workers].map((worker) => worker.stop()));
    this.#workers.clear();
  }

  async #send(worker: Worker, call: Call): Promise<Reply> {
    const { allowRoots, forwardCaller } = this.spec;
    const named = forwardCaller ? withCallerNamed(call) : call;
    const capabilities = allowRoots ? call.capabilities.with("roots", JsonObject.EMPTY) : call.capabilities;
    try {
      return (await worker.serve({ ...named, capabilities })).reply;
    } catch (error) {
      this.stderr = worker.output.lastStderr;
      throw error;
    }
  }
}

/** There is no token, so the checker's name stands for the subject and for every claim. */
function standInCaller(spec: ServerSettings): Caller {
  const parts = Object.values(spec.env)
    .flat()
    .flatMap((part) => (isCallerFile(part) ? part.file : [part]));
  const names = parts.flatMap((part) => (typeof part === "object" && part.caller === "claim" ? [part.name] : []));
  return {
    ...CHECKER,
    issuer: spec.issuer ?? CHECKER.issuer,
    claims: Object.fromEntries(names.map((name) => [name, CHECKER.subject])),
  };
}
