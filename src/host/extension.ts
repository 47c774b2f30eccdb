import type { FastifyPluginAsync } from "fastify";
import type { TokenVerifier } from "../auth/issuers/token-verifier.js";
import type { Settings } from "../config/settings.js";
import type { Guard } from "../gateway/guard.js";
import type { Delivery, OwnTools } from "../gateway/own-tools.js";
import type { HttpExtension } from "../http/public-server.js";
import type { RefusalWriter } from "../log/refusal-floods.js";
import type { Actions, Actor } from "../owner/actions.js";
import type { Concern } from "../owner/health.js";
import type { Observer } from "../protocol/call.js";
import type { ConnectorFactory } from "../upstream/connector.js";
import type { Launcher } from "../upstream/stdio/confinement.js";

/** The result of one of `doctor`'s checks. */
export interface Finding {
  /** What was checked, such as "sandbox". */
  readonly topic: string;
  /** What was found, as a sentence. */
  readonly text: string;
  /** What to do about it. A finding with none is no problem. */
  readonly remedy?: string | undefined;
}

/** What a feature adds to a gateway. */
export interface Extension extends HttpExtension {
  /** Judges tool calls after the policy. The core fixes the order of the guards. */
  readonly guard?: Guard;
  /** Tools that the gateway serves itself. */
  readonly tools?: OwnTools;
  readonly delivery?: Delivery;
  /** Reaches the servers that are no local command. */
  readonly connector?: ConnectorFactory;
  /** Confines the processes of local servers. Only one feature may give this. */
  readonly launcher?: Launcher;
  /** Takes the place of the verifier with the same issuer. */
  readonly verifier?: TokenVerifier;
  /** Hears of every request. */
  readonly observer?: Observer;
  /** The same, except that a flood of refusals reaches it as a summary. */
  readonly writer?: RefusalWriter;

  readonly actions?: Actions;
  /** The routes of the owner's page, wherever that is served. They hold no data, and need no token. */
  readonly page?: FastifyPluginAsync;
  /** Where the owner can open that page from afar, if they can. */
  pageUrl?(): string | undefined;
  /** Routes of the admin port that anybody who reaches it may use, under any name. */
  readonly adminRoutes?: FastifyPluginAsync;
  readonly concerns?: readonly Concern[];
  readonly readings?: readonly Reading[];
  /** Members to add to `status`. */
  status?(role: Actor["role"]): object;
  /** A line under the URL, in the banner and in `status`. */
  summary?(): string;
  /** The last paragraph of the banner. It may hold a credential. */
  banner?(): Promise<string>;

  /** What is allowed but risky, for the log at the start and at each reload. */
  warnings?(settings: Settings): string[];
  /** Says which server could have written such a file, if one could. A change to it then waits for the owner. */
  writerOf?(file: "the configuration" | "a file of keys"): string | undefined;

  /** Runs once the gateway listens. */
  listening?(): Promise<void>;
  /** Resolves once clients can reach the gateway. If it rejects, the gateway stops. */
  ready?(): Promise<void>;
  /** Runs before the core takes the settings of a reload. To throw is to refuse them. */
  reconfigure?(settings: Settings): void;
  /** Runs when the last call has ended, while the ledger is still open. */
  close?(): unknown;
}

/** A metric that is read off the running gateway at each scrape. */
export interface Reading {
  /** Without the product's prefix. */
  readonly name: string;
  readonly help: string;
  readonly type: "gauge" | "counter";
  readonly labels?: readonly string[];
  read(): number | readonly (readonly [labels: Record<string, string>, value: number])[];
}
