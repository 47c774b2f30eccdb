import { expect, test } from "vitest";
import {
  destinationOf,
  isSafeRedirectUri,
  matchesRedirectUri,
  withQuery,
} from "../../../../src/features/login/redirect-uri.ts";

test.each([
  ["https://app.example:8443/back?a=b", "app.example:8443"],
  ["http://localhost:8787/callback", "localhost:8787"],
  ["http://[::1]/", "[::1]"],
  ["cursor://anysphere.cursor-mcp/oauth/callback", "cursor://anysphere.cursor-mcp"],
  ["com.example.app:/back", "com.example.app:"],
])("%s is safe, and is shown as %s", (uri, host) => {
  expect([isSafeRedirectUri(uri), destinationOf(uri).host]).toEqual([true, host]);
});

test.each([
  ...["JavaScript:alert(1)", " javascript:alert(1)", "java\tscript:alert(1)", "data:text/html,x", "file:///x", "/back"],
  ...[
    "http://app.example/",
    "http://localhost.app.example/",
    "http://localhost:1@app.example/",
    "http://127.0.0.1.example/",
  ],
  ...[
    "https://app.example/#",
    "https://claude.ai@app.example/",
    "https://app.example\\.claude.ai/",
    "https:app.example",
  ],
  ...["https://сlaude.ai/", "blob:https://app.example/x", "ftp://app.example/", "http://localhost:99999/"],
])("%j is not safe", (uri) => {
  expect(isSafeRedirectUri(uri)).toBe(false);
});

test.each([
  ["http://localhost/callback", "http://localhost:41000/callback", true],
  ["http://127.0.0.1:1/", "http://127.0.0.1:2/", true],
  ["http://localhost/callback", "http://127.0.0.1/callback", false],
  ["http://localhost/callback", "http://localhost:41000/callback/../other", false],
  ["https://app.example/back", "https://app.example:8443/back", false],
  ["https://app.example/back", "https://APP.example/back", false],
])("registered as %s, asked as %s: %s", (registered, asked, matches) => {
  expect(matchesRedirectUri(registered, asked)).toBe(matches);
});

test("an answer leaves the URI's own query as it was", () => {
  expect(withQuery("app:/back?a=%7e", { code: "c", state: undefined })).toBe("app:/back?a=%7e&code=c");
});
