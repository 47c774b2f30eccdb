import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Connections } from "../../../src/http/connections.ts";
import { onCleanUp, openSocket } from "../../support/index.js";

test("a connection is spared while its token is checked, and is a stranger again if the check fails", async () => {
  const connections = new Connections(() => ({ anonymousConnections: 1 }));
  const server = createServer();
  connections.watch(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close());
  const arrive = async () => {
    const [[socket]] = await Promise.all([
      once(server, "connection"),
      openSocket(`http://127.0.0.1:${server.address().port}`),
    ]);
    return socket;
  };

  const checked = await arrive();
  let fail;
  const check = connections.spare(
    checked,
    new Promise((_resolve, reject) => {
      fail = reject;
    }),
  );
  const [first, second] = [await arrive(), await arrive()];
  expect([checked, first, second].map(({ destroyed }) => destroyed)).toEqual([false, true, false]);

  fail(new Error("no"));
  await expect(check).rejects.toThrow("no");
  await arrive();
  expect(checked.destroyed).toBe(true);
});
