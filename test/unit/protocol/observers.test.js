import { expect, test } from "vitest";
import { Observers } from "../../../src/protocol/observers.ts";

test("an observer that throws is reported once, and those after it still hear", () => {
  const fail = () => {
    throw new Error("broken");
  };
  const [heard, logged] = [[], []];
  const observers = new Observers({ error: ({ stack }) => logged.push(stack) });
  observers.add(
    { started: fail, finished: fail },
    { started: () => heard.push("started"), finished: () => heard.push("finished") },
  );
  observers.started({});
  observers.finished({ holders: 1 });
  expect(heard).toEqual(["started", "finished"]);
  expect(logged).toEqual([expect.stringContaining("broken")]);
});
