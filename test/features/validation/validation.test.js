import { beforeAll, describe, expect, test } from "vitest";
import { named, repeatUntil, startPalette, textOf } from "../../core/palette/setup.js";
import { ERAS, schemaProblems, startGateway, writeConfig } from "../../support/index.js";
import { seeker } from "../../support/seeker.js";

test("a pattern that would never finish stops its call, and the next call is checked", async () => {
  const inputSchema = { type: "object", properties: { x: { pattern: "^(a+)+$" } } };
  const server = seeker(undefined, "--tools", writeConfig([[{ name: "t", inputSchema }]]));
  const client = await (await startGateway({ server, flags: ["--validate-arguments"] })).client();
  const [endless, next] = await Promise.all([`${"a".repeat(60)}!`, "b"].map((x) => client.call("t", { x })));
  expect(textOf(endless)).toMatch(/was not called.*validateArguments/);
  expect([textOf(next), textOf(await client.call("t", { x: "b" }))]).toEqual(
    Array(2).fill(expect.stringContaining("must match")),
  );
});

describe("through the gateway", () => {
  let strict;
  let gateway;
  let client;

  beforeAll(async () => {
    strict = named("strict", "legacy", { pageSize: 2 });
    ({ gateway, client } = await startPalette({ strict: { ...strict, validateArguments: true }, lax: named("lax") }));
  });

  test.each(ERAS)("a %s client's mistakes come back as one tool error, and the tool is not called", async (era) => {
    const reply = await (await gateway.client(era)).call("strict__add", { a: "1" });

    expect(reply.result.isError).toBe(true);
    expect(textOf(reply)).toContain("arguments.a must be number");
    expect(textOf(reply)).toContain("required property 'b'");
    expect(await schemaProblems(era, "tools/call", reply.result)).toEqual([]);
    expect(strict.calls()).toEqual([]);
  });

  test("the server's own route checks too, and absent arguments count as none", async () => {
    const own = await gateway.client("modern", { server: "strict" });
    expect(textOf(await own.request("tools/call", { name: "add" }))).toContain("required property 'a'");
  });

  test("arguments that fit cross as they came", async () => {
    const given = '{"b":1.10,"a":12345678901234567890,"more":"\\u00e9"}';
    await client.call("strict__add", "GIVEN", { body: (json) => json.replace('"GIVEN"', given) });

    expect(strict.calls("add")[0].line).toContain(given);
  });

  test("a schema that changed unannounced does not go on refusing calls, nor do its headers", async () => {
    const isServed = async (name, args) => (await client.call(name, args)).result?.structuredContent;
    for (const [add, args] of [
      ["add", {}],
      ["mirror", { region: "eu" }],
    ]) {
      expect(await isServed(`strict__${add}`, args)).toBeUndefined();
      await client.call("strict__change_list", { add, quiet: true });
      expect(await repeatUntil(() => isServed(`strict__${add}`, args))).toMatchObject({ tool: add });
    }
  });

  test("a server without the setting judges for itself", async () => {
    expect((await client.call("lax__add", { a: "1", b: "2" })).value).toEqual({ sum: "12" });
  });
});
