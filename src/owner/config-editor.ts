import { accessSync, constants, existsSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { Entry } from "../config/clients/translate.js";
import { formatOf, readText } from "../config/config-file.js";
import { Diagnostics } from "../config/diagnostics.js";
import { configFileOf, readLayers, type Sources } from "../config/layers.js";
import { type Loaded, loadSettings } from "../config/load-settings.js";
import { homeConfigFile, homeOf } from "../config/located.js";
import { Substitution } from "../config/substitution.js";
import { makeFolder, writeFileAtomic } from "../platform/files.js";
import { tracePath } from "../platform/paths.js";
import { requirePrivateHome } from "../platform/private-folder.js";
import { sha256Hex } from "../platform/sha256.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import type { Action } from "./actions.js";
import { ControlClient } from "./control-client.js";
import { withProgress } from "./progress.js";

/** A minute of tries, at random moments so that those who wait do not all come at once. */
const LOCK_RETRIES = { retries: 600, factor: 1, minTimeout: 70, randomize: true };
const BOM = "\uFEFF";

export interface ReloadOutcome {
  readonly applied: boolean;
  /** What the log says of it, for the owner who asked. */
  readonly lines: readonly string[];
}

/** What a gateway does for a command that edits its file. A digest is that of the file's text. */
export type EditActions = {
  /** `held` says why the text with this digest waits for the owner, if it does. */
  configuration: Action<{ digest: string }, { file: string | undefined; held: string | undefined }>;
  applyEdit: Action<{ digest: string }, ReloadOutcome>;
  /** Waits a while for the servers that are starting, and gives a line for each that is not well. */
  settle: Action<void, string[]>;
};

export interface Edited extends Loaded {
  /** How many running gateways have applied the change. */
  readonly gateways: number;
  /** What they say of their servers, and of settings that need a restart. */
  readonly warnings: readonly string[];
}

/** The configuration file that the sources name, or else the home's, for the commands that change it. */
export class ConfigEditor {
  readonly file: string;
  readonly home: string;

  constructor(readonly sources: Sources) {
    this.home = homeOf(sources.env);
    this.file = configFileOf(sources);
  }

  /** A file that is missing or blank is one with no settings. */
  read(): string {
    const text = existsSync(this.file) ? readText(this.file) : "";
    if (formatOf(this.file, text) !== "json")
      throw new SetupError(`${this.file} is not JSON, the only format that Gatehouse edits. Edit it by hand.`);
    return text.trim() === "" ? "{}\n" : text;
  }

  /** The settings that the file would give with this text. Throws if it has a mistake. */
  load(configText: string): Loaded {
    return loadSettings(this.#sourcesWith(configText));
  }

  /** The servers in this text, those that are not served or have a mistake included. */
  entries(configText: string): readonly Entry[] {
    const diagnostics = new Diagnostics();
    const substitution = new Substitution(this.sources.env, diagnostics);
    return readLayers(this.#sourcesWith(configText), { diagnostics, substitution }).entries ?? [];
  }

  /** Throws if a gateway holds a change to the file back, since an edit would apply that change too. */
  async gateways(text = this.read()): Promise<ControlClient<EditActions>[]> {
    const serving = [];
    for (const gateway of await ControlClient.all<EditActions>(this.home)) {
      const { file, held } = await gateway.ask("configuration", { digest: sha256Hex(text) });
      if (file === undefined || tracePath(file).real !== tracePath(this.file).real) continue;
      if (held) throw new SetupError(`nothing was changed. ${held}.`);
      serving.push(gateway);
    }
    return serving;
  }

  /**
   * Saves what `edit` makes of the file's text, and has each gateway that serves the file apply it. No other edit comes
   * between. If the result has a mistake, or a gateway refuses it, the file stays as it was.
   */
  async save(edit: (text: string) => string | Promise<string>): Promise<Edited> {
    const unlock = await this.#lock();
    const { gateways, warnings, ...loaded } = await this.#replace(edit).finally(unlock);
    const states = await Promise.all(gateways.map((gateway) => gateway.ask("settle")));
    if (gateways.length === 0) warnings.push(...(await this.#servedInstead()));
    return { ...loaded, gateways: gateways.length, warnings: [...new Set([...warnings, ...states.flat()])] };
  }

  /** An owner who has hidden a tool here must not think that it is hidden there. */
  async #servedInstead(): Promise<string[]> {
    const running = await ControlClient.all<EditActions>(this.home);
    const served = await Promise.all(running.map((gateway) => gateway.ask("configuration", { digest: sha256Hex("") })));
    return served.map(
      ({ file }) => `The running gateway does not have the change: it serves ${file ?? "what it was started with"}.`,
    );
  }

  #sourcesWith(configText: string): Sources {
    return { ...this.sources, flags: { ...this.sources.flags, config: this.file }, configText, serversOptional: true };
  }

  async #lock(): Promise<() => Promise<void>> {
    if (this.file === homeConfigFile(this.home)) requirePrivateHome(this.home);
    const { real } = tracePath(this.file);
    try {
      makeFolder(dirname(real));
      // The library would try again after any error, and only a busy lock is worth that.
      accessSync(dirname(real), constants.W_OK);
      // It hooks the process's signals as it loads, which a gateway must be spared.
      const { lock } = await import("proper-lockfile");
      const locking = lock(real, { realpath: false, retries: LOCK_RETRIES });
      return await withProgress("Waiting for another edit", locking);
    } catch (error) {
      throw new SetupError(`cannot edit ${this.file} (${messageOf(error)}). Check its folder's permissions.`);
    }
  }

  async #replace(
    edit: (text: string) => string | Promise<string>,
  ): Promise<Loaded & { gateways: ControlClient<EditActions>[]; warnings: string[] }> {
    const saved = existsSync(this.file) ? readFileSync(this.file, "utf8") : undefined;
    const before = this.read();
    const gateways = await this.gateways(before);
    // This throws for text that is no JSON object, which could not be edited.
    this.entries(before);
    const after = await edit(before);
    const loaded = this.load(after);
    if (after === before) return { ...loaded, gateways, warnings: [] };
    await this.#write(saved?.startsWith(BOM) ? BOM + after : after);
    const apply = (text: string): Promise<ReloadOutcome[]> =>
      Promise.all(gateways.map((gateway) => gateway.ask("applyEdit", { digest: sha256Hex(text) })));
    const outcomes = await apply(after);
    const refusal = outcomes.find(({ applied }) => !applied);
    if (!refusal) return { ...loaded, gateways, warnings: outcomes.flatMap(({ lines }) => lines) };
    if (saved === undefined) rmSync(this.file);
    else await this.#write(saved);
    await apply(before);
    throw new SetupError(`nothing was changed, because the running gateway refused it: ${refusal.lines.at(-1)}`);
  }

  async #write(text: string): Promise<void> {
    await writeFileAtomic(this.file, text).catch((error: unknown) => {
      throw new SetupError(`cannot write ${this.file} (${messageOf(error)}). It is unchanged.`);
    });
  }
}
