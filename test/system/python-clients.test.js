import { expect, test } from "vitest";
import { fixture, projectPath } from "../support/index.js";
import { invite, openConsent, startLoginGateway } from "../support/login.js";
import { isolatedUser, PYTHON } from "./real-clients.js";

const QUOTA = 20;

test.each(["sdk", "fastmcp"])(
  "Python's %s signs in at localhost, calls, and keeps its session through a denial and the quota",
  async (client) => {
    const gateway = await startLoginGateway({
      config: {
        mcpServers: { one: fixture("legacy") },
        policy: [{ tools: ["echo"] }],
        limits: { requestsPerMinute: QUOTA },
      },
    });
    const user = await isolatedUser({ ports: [gateway.port] });
    const calls = ["one__echo", "one__crash", ...Array(2 * QUOTA + 1).fill("one__echo")];
    const url = `http://localhost:${gateway.port}/mcp`;
    const running = user.start(PYTHON, [projectPath("test/system/python-client.py"), client, url, ...calls]);

    const { text } = await running.log.waitFor({ text: /^http:\S+\/authorize\?/ });
    const { headers } = await (await openConsent(text)).submit({ code: await invite(gateway) });
    running.child.stdin.end(`${headers.location}\n`);
    expect((await running.exited).code, running.stderr).toBe(0);

    const [first, denied, next, ...rest] = JSON.parse(running.stdout);
    expect([first, next]).toEqual([expect.stringContaining("hello"), expect.stringContaining("hello")]);
    expect(denied).toContain("policy");
    const refused = rest.filter((outcome) => !outcome.includes("hello"));
    expect(refused.length).toBeGreaterThan(0);
    for (const outcome of refused) expect(outcome).toContain("requestsPerMinute");
  },
);
