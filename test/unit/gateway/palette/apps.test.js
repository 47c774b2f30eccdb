import { expect, test } from "vitest";
import { listing, MemoryUpstream, serveInMemory } from "../../../support/in-memory.js";

const PAGE = "ui://app/view.html";

function app(text, listed) {
  return new MemoryUpstream({
    ...listing(
      { name: "show_order", _meta: { ui: { resourceUri: PAGE }, "ui/resourceUri": PAGE } },
      { name: "confirm_order", _meta: { ui: { visibility: ["app"] } } },
    ),
    "tools/call": (params) => ({ content: [], structuredContent: params }),
    "resources/list": () => ({ resources: listed ? [{ uri: PAGE, name: "page" }] : [] }),
    "resources/read": ({ uri }) => ({ contents: [{ uri, text: `${text} at ${uri}` }] }),
  });
}

test("two apps that name the same page each get a ui:// URI that leads to their own, listed or not", async () => {
  const { request } = serveInMemory({ maps: app("maps", true), clock: app("clock", false) });
  const metas = (await request("tools/list")).result.tools.map(({ _meta }) => _meta).filter(({ ui }) => ui.resourceUri);
  const uris = metas.map(({ ui }) => ui.resourceUri);

  expect(uris).toEqual(["ui://gatehouse/maps/app/view.html", "ui://gatehouse/clock/app/view.html"]);
  expect(metas.map((meta) => meta["ui/resourceUri"])).toEqual(uris);
  expect((await request("resources/list")).result.resources).toEqual([{ uri: uris[0], name: "page" }]);
  for (const [uri, name] of [
    [uris[0], "maps"],
    [uris[1], "clock"],
    [PAGE, "maps"],
  ])
    expect((await request("resources/read", { uri })).result.contents).toEqual([{ uri, text: `${name} at ${PAGE}` }]);
  const called = await request("tools/call", { name: "maps__show_order", arguments: { uris } });
  expect(called.result.structuredContent.arguments.uris).toEqual([PAGE, uris[1]]);
});

test("a tool for the app alone is neither found, described nor called through search, but its host can call it", async () => {
  const { request } = serveInMemory({ shop: app("shop") }, { disclosure: "search" });
  const call = (name, given) => request("tools/call", { name, arguments: given });
  const name = "shop__confirm_order";

  const found = await call("search_tools", { query: "order" });
  expect(found.result.structuredContent.tools.map((tool) => tool.name)).toEqual(["shop__show_order"]);
  expect((await call("describe_tool", { name })).result.isError).toBe(true);
  expect((await call("call_tool", { name })).refusal.reason).toBe("name_unknown");
  expect((await call(name, {})).result.structuredContent.name).toBe("confirm_order");
});
