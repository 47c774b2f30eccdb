import type { Host } from "../../host/host.js";
import { warning } from "../../owner/health.js";
import type { Verdict } from "../../owner/status-format.js";
import type { Observer } from "../../protocol/call.js";
import type { RequestRecord } from "../../protocol/request-record.js";
import { lastingKind } from "../../storage/ledger/ledger.js";

/** By the gateway's port. `lost` says that a change has ended somebody's access, and that nobody has come back yet. */
const LAST_URL = lastingKind<{ readonly url: string; readonly lost: boolean }>("tunnel-url");

/** Tells the owner when the tunnel has another URL than it had, in this run or the last. */
export class Moves implements Observer {
  concern: Verdict | undefined;
  readonly #key: string;

  constructor(readonly host: Host) {
    this.#key = String(host.settings().port);
    host.events.on("reachable", () => this.#look());
    host.events.on("news", ({ kind }) => kind === "sign-in" && this.#settle());
  }

  finished({ caller }: RequestRecord): void {
    if (caller) this.#settle();
  }

  #look(): void {
    const { address, ledger, grants, events } = this.host;
    const { url } = address;
    const last = ledger.peek(LAST_URL, this.#key)?.value;
    const moved = last !== undefined && last.url !== url;
    const hadClients =
      moved && [...grants.peekAll().values()].some(({ value }) => value.resource?.startsWith(`${last.url}/`));
    const lost = hadClients || last?.lost === true;
    const text = `The tunnel has a new URL, which ended every sign-in: give each client ${url}/mcp and sign it in again.`;
    if (lost) this.concern = warning(text);
    else if (moved) this.concern = { level: "ok", text: `The tunnel has a new URL, so any client must sign in again` };
    if (moved) events.emit("news", { kind: "url", title: "The gateway has a new URL", text });
    if (last?.url !== url) this.#remember(lost);
  }

  /** A client has found the new URL. */
  #settle(): void {
    if (this.concern?.level === "warning") this.#remember(false);
    this.concern = undefined;
  }

  #remember(lost: boolean): void {
    const value = { url: this.host.address.url, lost };
    this.host.ledger.update(LAST_URL, this.#key, () => ({ value }), { insist: true }).catch(() => {});
  }
}
