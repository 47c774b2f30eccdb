import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runGatehouse } from "./index.js";

/** With these flags, a call that nobody has decided on ends at once. */
export const NO_WAIT = ["--limit", "approvalWait=0"];
export const PENDING = "approval_pending";
export const DENIED = "approval_denied";

/** Why a call did not run, or "ran". */
export const fateOf = ({ result, error }) => error?.data.reason ?? result._meta?.["gatehouse/reason"] ?? "ran";

/** Runs one of the owner's commands. */
export const owner = ({ home, secret }, ...args) => runGatehouse(args, { home, secret });

export const openRequests = async (gateway) => JSON.parse((await owner(gateway, "approvals", "--json")).stdout);

/** Decides over the control socket, without the cost of a process. */
export async function decide({ home }, id, approve, forMs) {
  const { ControlClient } = await import("../../src/owner/control-client.ts");
  return (await ControlClient.one(home)).ask("decide", { id, approve, forMs });
}

/** Starts a call, and resolves with its `reply` to come and the `id` of the request that it opens. */
export async function ask(gateway, start) {
  const opened = gateway.log.next({ msg: /waits for approval/ });
  const reply = start();
  return { reply, id: (await opened).approvalId };
}

/** All that the files under a folder hold. */
export function contentsOf(folder) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  return files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join();
}
