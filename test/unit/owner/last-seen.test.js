import { expect, test } from "vitest";
import { keepAccess } from "../../../src/owner/access-keeper.ts";
import { authenticatorForTest, mint, takeClock } from "../auth/setup.js";

test("a token's last use is saved a minute after its call, and not again soon", async () => {
  const advance = takeClock("setTimeout", "clearTimeout");
  const { auth, grants, ledger, grant } = authenticatorForTest();
  await grants.record("t-1", { kind: "token", subject: "ann", client: null, scopes: [] });
  keepAccess({ grants, authenticator: auth, health: { add() {} }, events: { emit() {} } }, { ledger });
  const [token, first] = [await mint({ id: "t-1" }), Date.now()];
  for (let call = 0; call < 2; call++) {
    await grant(token);
    advance(60_000);
    await grants.refresh();
    expect(grants.peek("t-1").value.lastSeen).toBe(first);
  }
});
