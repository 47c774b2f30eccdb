import * as z from "zod";
import type { Gateway } from "../../gateway/gateway.js";
import { loggedName } from "../../log/request-log.js";
import { type Action, change, query } from "../../owner/actions.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError, quote, SetupError } from "../../protocol/errors.js";
import type { ResultStore } from "./result-store.js";

export interface CallRow {
  readonly id: string;
  readonly subject: string;
  /** Null for a tool of the gateway's own. */
  readonly server: string | null;
  readonly name: string;
  readonly started: string;
  /** Whether its client has been given a handle. */
  readonly detached: boolean;
}

const target = z.object({ id: z.string() });

export type CallActions = {
  calls: Action<void, CallRow[]>;
  cancelCall: Action<z.output<typeof target>, CallRow>;
};

type Running = Pick<Call, "caller" | "record" | "cancellation" | "isDetached">;

export function callActions(gateway: Gateway, store: ResultStore): CallActions {
  const running = (): Running[] => {
    // A detached call that waits for an answer between two rounds is in no dispatch.
    const detached = store.all.flatMap(({ running: long }) =>
      long ? { ...long.request, cancellation: long.cancellation, isDetached: () => true } : [],
    );
    const named = [...gateway.running, ...detached].filter(({ record }) => record.name !== undefined);
    const calls = new Map(named.map((call) => [call.record, call]));
    return [...calls.values()].sort((a, b) => a.record.startedAt - b.record.startedAt);
  };
  return {
    calls: query({ run: () => running().map(rowOf) }),
    cancelCall: change({
      input: target,
      run({ id }) {
        const call = running().find(({ record }) => record.requestId === id);
        if (!call) throw new SetupError(`no call ${quote(id)} is running. gatehouse calls lists those that are.`);
        call.cancellation.cancel(new GatewayError("call_ended", "The gateway's owner ended the call."));
        return rowOf(call);
      },
      audit: ({ id, subject, server, name }) => ({ event: "cancel", requestId: id, subject, server, name }),
    }),
  };
}

function rowOf({ caller, record, isDetached }: Running): CallRow {
  return {
    id: record.requestId,
    subject: caller.subject,
    server: record.server ?? null,
    name: loggedName(record) as string,
    started: new Date(Date.now() - (performance.now() - record.startedAt)).toISOString(),
    detached: isDetached?.() ?? false,
  };
}
