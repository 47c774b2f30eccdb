import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { readText } from "../config/config-file.js";
import { isPassingFault } from "../config/diagnostics.js";
import { type Loaded, loadSettings, type Sources } from "../config/load-settings.js";
import type { Settings } from "../config/settings.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Extension } from "../host/extension.js";
import { type Action, change, query } from "../owner/actions.js";
import type { EditActions, ReloadOutcome } from "../owner/config-editor.js";
import type { Events } from "../owner/events.js";
import { type Concern, warning } from "../owner/health.js";
import { FileWatcher } from "../platform/file-watcher.js";
import { sha256Hex } from "../platform/sha256.js";
import { messageOf, quote, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import { withTimeout } from "../protocol/with-timeout.js";

const RETRY_MS = 2000;
const START_WAIT_MS = 5000;
const DIGEST = z.object({ digest: z.string() });
const REFUSED = "the configuration was not reloaded, and the old one stays in force";

interface ReloaderParts extends Required<Pick<Extension, "warnings" | "writerOf">> {
  readonly gateway: Gateway;
  readonly setRevoked: (revoked: Settings["revoked"]) => void;
  /** Gives new settings to the features, which may refuse them by throwing. */
  readonly reconfigure: (settings: Settings) => void;
  /** Settles when no server is starting. */
  readonly settle: () => Promise<void>;
  readonly events: Events;
  readonly log: Log;
}

/** Reads the configuration file again when it changes or is asked to. A file with any mistake changes nothing. */
export class Reloader {
  /** Why the file as last read was refused, if it was. */
  #refused: string | undefined;
  /** The changed settings that only a restart applies. */
  #waiting: readonly string[] = [];
  /** Why a changed file waits for the owner, while one does. */
  #held: string | undefined;
  /** The text of the file that is in force. */
  #text: string | undefined;
  #retry: NodeJS.Timeout | undefined;
  readonly #watcher = new FileWatcher((files) => this.#hear(files));

  constructor(
    private readonly sources: Sources,
    private readonly parts: ReloaderParts,
  ) {
    const { settings } = parts.gateway.routes;
    if (settings.configFile === undefined) return;
    this.#follow(settings);
    this.#text = this.#textInForce(settings.configFile);
    if (this.#text === undefined && settings.watch) this.#changed();
  }

  // A reload is audited as it happens, whether an action, a signal or the file has caused it.
  readonly actions: EditActions & { reload: Action<void, ReloadOutcome> } = {
    reload: change({
      run: async () => {
        const { applied, lines } = this.#reload();
        if (!applied) return { applied, lines };
        return { applied, lines: [this.#summary(), ...lines, ...(await this.#settle())] };
      },
      audit: () => [],
    }),
    configuration: query({
      input: DIGEST,
      run: ({ digest }) => {
        const exposure = this.#exposed();
        const differs = exposure !== undefined && digest !== sha256Hex(this.#text ?? "");
        return { file: this.#running.configFile, held: differs ? heldBecause(exposure) : this.#held };
      },
    }),
    applyEdit: change({
      input: DIGEST,
      run: ({ digest }) => {
        // The watch would have the same edit applied a second time.
        this.#watcher.catchUp();
        return this.#reload(() => this.#editedText(digest));
      },
      audit: () => [],
    }),
    settle: query({ run: () => this.#settle() }),
  };

  readonly concerns: readonly Concern[] = [
    () =>
      this.#refused !== undefined &&
      warning("The configuration file has a mistake, and was not reloaded", this.#refused),
    () => this.#waiting.length > 0 && warning(`A restart is needed to apply: ${this.#waiting.join(", ")}`),
    () => this.#held !== undefined && warning(this.#held),
  ];

  get #running(): Settings {
    return this.parts.gateway.routes.settings;
  }

  /** The lines of an applied reload are its warnings. */
  #reload(read = this.#fileText): ReloadOutcome {
    const { gateway, setRevoked, reconfigure, log } = this.parts;
    if (this.#running.configFile === undefined) return { applied: true, lines: [] };
    try {
      const text = read();
      const { settings, notices, waiting } = this.#load(text);
      const { servers, revoked } = settings;
      reconfigure(settings);
      setRevoked(revoked);
      gateway.reconfigure(settings);
      this.#audit("ok");
      this.#refused = undefined;
      this.#held = undefined;
      this.#waiting = waiting;
      this.#text = text;
      this.#follow(settings);
      const warnings = [...notices, ...this.parts.warnings(settings)];
      for (const warning of warnings) log.warn({}, warning);
      if (waiting.length > 0) log.warn({ settings: waiting }, "some changed settings take effect only after a restart");
      const names = servers.map(({ name }) => name);
      log.info({ servers: names }, "configuration reloaded");
      if (waiting.length > 0) warnings.push(`these take effect only after a restart: ${waiting.join(", ")}.`);
      return { applied: true, lines: warnings.map((warning) => `Warning: ${warning}`) };
    } catch (error) {
      this.#audit("failed");
      this.#refuse(error);
      return { applied: false, lines: [`${REFUSED}.`, messageOf(error)] };
    }
  }

  close(): void {
    clearTimeout(this.#retry);
    this.#watcher.close();
  }

  #summary(): string {
    const { configFile, servers } = this.#running;
    if (configFile === undefined) return "The gateway was started with no configuration file, so nothing has changed.";
    return `Reloaded ${configFile}. Its servers are: ${servers.map(({ name }) => name).join(", ") || "none"}.`;
  }

  /** How the servers that a reload has started fare is part of its outcome. */
  async #settle(): Promise<string[]> {
    await withTimeout(this.parts.settle(), START_WAIT_MS);
    return this.parts.gateway.status().flatMap(({ name, state, failure }) => {
      if (state === "failing") return `Warning: the server ${quote(name)} ${failure}.`;
      return state === "starting" ? `The server ${quote(name)} is still starting.` : [];
    });
  }

  #follow(settings: Settings): void {
    const { watch, configFile = "", companionFiles, secretFiles } = settings;
    if (watch) this.#watcher.follow([configFile, ...companionFiles, ...secretFiles]);
  }

  #exposed(): string | undefined {
    return this.parts.writerOf("the configuration");
  }

  #audit(outcome: "ok" | "failed" | "held"): void {
    this.parts.events.emit("audit", { event: "reload", outcome });
  }

  readonly #fileText = (): string => readText(this.#running.configFile as string);

  /** A caller may have written the file again since the owner's edit. */
  #editedText(digest: string): string {
    const text = this.#fileText();
    if (sha256Hex(text) === digest || this.#exposed() === undefined) return text;
    throw new SetupError("another program has changed the file at the same time.");
  }

  #load(configText: string): Loaded {
    clearTimeout(this.#retry);
    const flags = { ...this.sources.flags, config: this.#running.configFile };
    return loadSettings({ ...this.sources, flags, configText }, this.#running);
  }

  /** A retry counts as a change, since the file may by then be another than the one that the owner read. */
  #refuse(error: unknown): void {
    const cause = messageOf(error);
    this.#refused = cause;
    this.parts.log.error({ cause }, REFUSED);
    if (isPassingFault(error)) this.#retry = setTimeout(this.#changed, RETRY_MS).unref();
  }

  #hear(files: readonly string[]): void {
    if (files.every((file) => this.#running.secretFiles.includes(file))) this.#keysChanged();
    else this.#changed();
  }

  /** A new key reaches its server whatever has become of the configuration file. */
  #keysChanged(): void {
    const exposure = this.parts.writerOf("a file of keys");
    const [text, refused] = [this.#text, this.#refused];
    if (exposure !== undefined) this.#hold(exposure);
    else if (this.#held === undefined && text !== undefined && this.#reload(() => text).applied)
      this.#refused = refused;
  }

  readonly #changed = (): void => {
    const exposure = this.#exposed();
    if (exposure === undefined) this.#reload();
    else this.#hold(exposure);
  };

  /** A caller may have written the file, so only what takes access away is applied. */
  #hold(exposure: string): void {
    const { gateway, setRevoked, log } = this.parts;
    const running = gateway.routes.settings;
    try {
      const text = this.#fileText();
      const { settings: given, waiting } = this.#load(text);
      const merge = (key: "tokens" | "subjects"): string[] => [
        ...new Set([...given.revoked[key], ...running.revoked[key]]),
      ];
      const settings = { ...running, revoked: { tokens: merge("tokens"), subjects: merge("subjects") } };
      setRevoked(settings.revoked);
      gateway.reconfigure(settings);
      this.#refused = undefined;
      this.#held = undefined;
      const whole = waiting.length === 0 && isDeepStrictEqual(given, settings);
      this.#audit(whole ? "ok" : "held");
      if (whole) {
        this.#text = text;
        return;
      }
    } catch (error) {
      this.#refuse(error);
    }
    this.#held = heldBecause(exposure);
    log.warn({}, this.#held);
  }

  /** The file was read early in start-up. Gives undefined if it has changed since, which no watch has seen. */
  #textInForce(file: string): string | undefined {
    try {
      const text = readText(file);
      if (statSync(file).ctimeMs < performance.timeOrigin) return text;
      const { settings, waiting } = this.#load(text);
      return waiting.length === 0 && isDeepStrictEqual(settings, this.#running) ? text : undefined;
    } catch {
      // It could be read before, and the reload will say what is wrong with it now.
      return undefined;
    }
  }
}

function heldBecause(exposure: string): string {
  return `The configuration file has changed, and waits for SIGHUP or "gatehouse reload", because ${exposure}. Read the file first`;
}
