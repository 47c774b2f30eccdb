import { expect, test } from "vitest";
import { Activity } from "../../../../src/features/status/activity.ts";
import { RequestRecord } from "../../../../src/protocol/request-record.ts";

test("each of the last 2,000 failures is found by its id, whatever has succeeded or been refused since", () => {
  const activity = new Activity();
  const finish = (id, outcome, caller) =>
    activity.finished(Object.assign(new RequestRecord(id, undefined), { method: "tools/call", outcome, caller }));
  const ann = { subject: "ann" };
  for (let number = 0; number < 2000; number++) finish(`bad-${number}`, "server_error", ann);
  finish("given-up", "cancelled", ann);
  for (const [outcome, caller] of [
    ["refused", ann],
    ["ok", ann],
    ["refused", undefined],
  ])
    for (let number = 0; number < 3000; number++) finish(`${outcome}-${number}`, outcome, caller);
  const first = (id) => activity.find(id)[0]?.requestId;
  expect(["bad-0", "bad-1", "bad-20", "given-up"].map(first)).toEqual([undefined, "bad-1", "bad-20", "given-up"]);
  expect(new Set(activity.calls.map(({ outcome }) => outcome))).toEqual(new Set(["ok"]));
});
