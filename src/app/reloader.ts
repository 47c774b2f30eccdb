import { statSync, unwatchFile, watchFile } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { isPassingFault } from "../config/diagnostics.js";
import { type Loaded, loadSettings, type Sources } from "../config/load-settings.js";
import type { Settings } from "../config/settings.js";
import type { SandboxDefault } from "../features/sandbox/sandbox-default.js";
import type { Gateway } from "../gateway/gateway.js";
import { type Action, change } from "../owner/actions.js";
import type { Events } from "../owner/events.js";
import { exposuresOf } from "../owner/exposure.js";
import { type Concern, warning } from "../owner/health.js";
import { warningsFor } from "../owner/warnings.js";
import { messageOf, quote } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import { withTimeout } from "../protocol/with-timeout.js";

const POLL_MS = 300;
const RETRY_MS = 2000;
const START_WAIT_MS = 5000;
const REFUSED = "the configuration was not reloaded, and the old one stays in force";

interface ReloaderParts {
  readonly gateway: Gateway;
  readonly setRevoked: (revoked: Settings["revoked"]) => void;
  /** Gives new settings to the features, which may refuse them by throwing. */
  readonly reconfigure: (settings: Settings) => void;
  /** Settles when no server is starting. */
  readonly settle: () => Promise<void>;
  readonly events: Events;
  readonly sandboxDefault: SandboxDefault;
  readonly log: Log;
}

export interface ReloadOutcome {
  readonly applied: boolean;
  /** What the log says of it, for the owner who asked. */
  readonly lines: readonly string[];
}

/** Reads the configuration file again when it changes or is asked to. A file with any mistake changes nothing. */
export class Reloader {
  /** Whether the file as last read was refused. */
  refused = false;
  /** Why a changed file waits for the owner, while one does. */
  held: string | undefined;
  readonly #watched: string | undefined;
  /** Asked whenever settings are applied too, since a server that has replaced a link leaves no link to find. */
  #exposure: string | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly parts: ReloaderParts,
  ) {
    const { configFile, watch } = parts.gateway.routes.settings;
    this.#watched = watch ? configFile : undefined;
    if (!this.#watched) return;
    this.#exposure = exposureOf(parts.gateway.routes.settings);
    // Polling follows an editor's rename and a swapped symbolic link, which a watch on the file would lose.
    watchFile(this.#watched, { interval: POLL_MS, persistent: false }, this.#changed);
    if (this.#changedSinceRead(this.#watched)) this.#changed();
  }

  /** It waits a while for the servers that it has started, since how they fare is part of the outcome. */
  readonly action: Action<void, ReloadOutcome> = change({
    run: async () => {
      const { applied, lines } = this.#reload();
      if (!applied) return { applied, lines };
      await withTimeout(this.parts.settle(), START_WAIT_MS);
      const warnings = this.parts.gateway.status().flatMap(({ name, state, failure }) => {
        if (state === "failing") return `Warning: the server ${quote(name)} ${failure}.`;
        return state === "starting" ? `The server ${quote(name)} is still starting.` : [];
      });
      return { applied, lines: [...lines, ...warnings] };
    },
    // A reload is audited as it happens, whether this action, a signal or the file has caused it.
    audit: () => [],
  });

  readonly concerns: readonly Concern[] = [
    () => this.refused && warning("The configuration file has a mistake, and was not reloaded"),
    () => this.held !== undefined && warning(this.held),
  ];

  #reload(): ReloadOutcome {
    const { gateway, setRevoked, reconfigure, log } = this.parts;
    const running = gateway.routes.settings;
    if (running.configFile === undefined)
      return { applied: true, lines: ["The gateway was started with no configuration file, so nothing has changed."] };
    try {
      const { settings, notices, waiting } = this.#read();
      const { servers, revoked } = settings;
      reconfigure(settings);
      setRevoked(revoked);
      gateway.reconfigure(settings);
      this.#audit("ok");
      this.refused = false;
      this.held = undefined;
      this.#exposure = exposureOf(settings);
      const warnings = [...notices, ...warningsFor(settings)];
      for (const warning of warnings) log.warn({}, warning);
      if (waiting.length > 0) log.warn({ settings: waiting }, "some changed settings take effect only after a restart");
      const names = servers.map(({ name }) => name);
      log.info({ servers: names }, "configuration reloaded");
      if (waiting.length > 0) warnings.push(`these take effect only after a restart: ${waiting.join(", ")}.`);
      const done = `Reloaded ${running.configFile}. Its servers are: ${names.join(", ") || "none"}.`;
      return { applied: true, lines: [done, ...warnings.map((warning) => `Warning: ${warning}`)] };
    } catch (error) {
      this.#audit("failed");
      this.#refuse(error);
      return { applied: false, lines: [`${REFUSED}.`, messageOf(error)] };
    }
  }

  close(): void {
    clearTimeout(this.#retry);
    if (this.#watched) unwatchFile(this.#watched, this.#changed);
  }

  #audit(outcome: "ok" | "failed" | "held"): void {
    this.parts.events.emit("audit", { event: "reload", outcome });
  }

  #read(): Loaded {
    clearTimeout(this.#retry);
    const { gateway, sandboxDefault } = this.parts;
    const loaded = loadSettings(this.sources, gateway.routes.settings);
    return { ...loaded, settings: sandboxDefault.apply(loaded.settings) };
  }

  /** A retry counts as a change, since the file may by then be another than the one that the owner read. */
  #refuse(error: unknown): void {
    const cause = messageOf(error);
    this.refused = true;
    this.parts.log.error({ cause }, REFUSED);
    if (isPassingFault(error)) this.#retry = setTimeout(this.#changed, RETRY_MS).unref();
  }

  readonly #changed = (): void => {
    this.#exposure ??= exposureOf(this.parts.gateway.routes.settings);
    if (this.#exposure === undefined) this.#reload();
    else this.#hold(this.#exposure);
  };

  /** A caller may have written the file, so only what takes access away is applied. */
  #hold(exposure: string): void {
    const { gateway, setRevoked, log } = this.parts;
    const running = gateway.routes.settings;
    try {
      const { settings: given, waiting } = this.#read();
      const merge = (key: "tokens" | "subjects"): string[] => [
        ...new Set([...given.revoked[key], ...running.revoked[key]]),
      ];
      const settings = { ...running, revoked: { tokens: merge("tokens"), subjects: merge("subjects") } };
      setRevoked(settings.revoked);
      gateway.reconfigure(settings);
      this.refused = false;
      this.held = undefined;
      const whole = waiting.length === 0 && isDeepStrictEqual(given, settings);
      this.#audit(whole ? "ok" : "held");
      if (whole) return;
    } catch (error) {
      this.#refuse(error);
    }
    this.held = `The configuration file has changed, and waits for SIGHUP or "gatehouse reload", because ${exposure}. Read the file first`;
    log.warn({}, this.held);
  }

  /** The file was read early in start-up, and the watch sees only what happens from now on. */
  #changedSinceRead(file: string): boolean {
    try {
      if (statSync(file).ctimeMs < performance.timeOrigin) return false;
      const { settings, waiting } = this.#read();
      return waiting.length > 0 || !isDeepStrictEqual(settings, this.parts.gateway.routes.settings);
    } catch {
      // It could be read before, and the reload will say what is wrong with it now.
      return true;
    }
  }
}

function exposureOf(settings: Settings): string | undefined {
  return exposuresOf(settings).find(({ what }) => what === "the configuration")?.cause;
}
