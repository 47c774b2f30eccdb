import { expect, test } from "vitest";
import { readRedisUrl, readSentinelUrl } from "../../../src/config/redis-url.ts";

test("a sentinel URL gives its sentinels, its name and the credentials of Redis", () => {
  expect(readSentinelUrl("rediss+sentinel://ann:p%40ss:w@rd@a.example:26380,[::1]:1,b/main")).toEqual({
    secure: true,
    username: "ann",
    password: "p@ss:w@rd",
    sentinels: [
      { host: "a.example", port: 26380 },
      { host: "::1", port: 1 },
      { host: "b", port: 26379 },
    ],
    name: "main",
  });
});

test.each(["a:1", "a:1/", "a:1,/main", "a:70000/main", "/main", "a:1/main/0"])(
  "redis+sentinel://%s is refused",
  (rest) => {
    expect(readRedisUrl(`redis+sentinel://${rest}`)).toBeUndefined();
  },
);
