import type { Command } from "commander";
import type { Logger } from "pino";
import type { Authenticator } from "../auth/tokens/authenticator.js";
import type { HopSender } from "../cluster/hop-sender.js";
import type { Sources } from "../config/layers.js";
import type { Schema } from "../config/schema.js";
import type { Settings } from "../config/settings.js";
import type { Gateway } from "../gateway/gateway.js";
import type { PublicServer } from "../http/public-server.js";
import type { ActionContext, Actions, ActionTable, OwnerClient } from "../owner/actions.js";
import type { ControlSocket } from "../owner/control-socket.js";
import type { Health } from "../owner/health.js";
import type { Store } from "../storage/store.js";
import type { ConnectorFactory } from "../upstream/connector.js";
import type { Launcher } from "../upstream/stdio/confinement.js";
import type { Extension, Finding } from "./extension.js";

/** What a feature has even when no gateway runs. */
export interface OfflineHost extends ActionContext {
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
}

/** What a feature is given in a running gateway. */
export interface Host extends OfflineHost {
  /** Whether a person reads standard error. */
  readonly onTerminal: boolean;
  readonly store: Store;
  readonly hop: HopSender;
  /** The servers, and `dispatch`. */
  readonly gateway: Gateway;
  readonly http: PublicServer;
  readonly control: ControlSocket;
  /** Undefined with `--no-auth`. */
  readonly authenticator: Authenticator | undefined;
  readonly health: Health;
  readonly actions: ActionTable;
  /** What all the features add of one kind. It is whole once they have started. */
  collect<Kind extends keyof Extension>(kind: Kind): NonNullable<Extension[Kind]>[];
}

/** What a feature's subcommand is given. */
export interface Cli {
  /** The settings of the core and of every feature. */
  readonly schema: Schema;
  /** Lets a server's command follow `command`'s own flags and required arguments, with or without `--`. */
  acceptServerCommand(command: Command): void;
  /** That server's command. It is known once the subcommand's action runs. */
  readonly serverCommand: readonly string[];
  /** Lends `work` the actions that need no running gateway, and the ways to reach servers that are no command. */
  offline<Known extends Actions, Result>(
    settings: Settings,
    work: (owner: OwnerClient<Known>, connectors: readonly ConnectorFactory[]) => Promise<Result>,
  ): Promise<Result>;
  /** Runs another subcommand, such as `["login", name]`, which may be another feature's. */
  run(words: readonly [name: string, ...rest: string[]]): Promise<void>;
  /** Confines a server that the command starts itself, as a gateway would. */
  launcher(): Promise<Launcher | undefined>;
  /** Runs a gateway until a signal stops it, as bare `gatehouse` does. */
  serve(sources: Sources): Promise<void>;
  /** What all the features find with these settings. */
  diagnose(settings: Settings): Promise<Finding[]>;
}
