import { expect, test } from "vitest";
import { ALL_QUESTIONS, answerTo, fixture, retryParams, startGateway } from "../support/index.js";

const range = (length, make) => Array.from({ length }, (_, index) => make(index));

test("the retry of a call with very many arguments must repeat them as they were written", async () => {
  const gateway = await startGateway({ config: { mcpServers: { a: fixture("modern") } } });
  const client = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
  const rows = range(30_000, (index) => index % 10);
  const { result } = await client.call("a__ask", { rows, name: "rows" });
  const retry = (args) => client.call("a__ask", args, { params: retryParams(result, answerTo) });
  expect((await retry({ rows, name: "others" })).error.data.reason).toBe("state_invalid");
  expect((await retry({ rows, name: "rows" })).result.resultType).toBe("complete");
});
