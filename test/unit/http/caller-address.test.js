import { expect, test } from "vitest";
import { behindProxies, behindTunnel } from "../../../src/http/caller-address.ts";
import { refusal } from "../../support/config-files.js";

const from = (remoteAddress, headers) => ({ socket: { remoteAddress }, headers });

test.each([
  ["192.0.2.1", "198.51.100.7", "192.0.2.1"],
  ["10.0.0.1", undefined, "10.0.0.1"],
  ["::ffff:10.0.0.1", "198.51.100.7", "198.51.100.7"],
  ["10.0.0.1", "198.51.100.7:4711", "198.51.100.7"],
  ["10.0.0.1", "[2001:db8::7]:4711, fd00::1", "2001:db8::7"],
  ["10.0.0.1", "10.0.0.3, 10.0.0.2", "10.0.0.3"],
  ["10.0.0.1", "198.51.100.7, unknown, 10.0.0.2", "10.0.0.2"],
  ["10.0.0.1", "fe80::1%any-text", "10.0.0.1"],
])("from %s with X-Forwarded-For %s, the caller is %s", (peer, forwarded, caller) => {
  expect(behindProxies(["10.0.0.0/8", "fd00::/8"])(from(peer, { "x-forwarded-for": forwarded }))).toBe(caller);
});

test("a tunnel's listener believes its one header, and only an address in it", () => {
  const read = (headers) => behindTunnel("Cf-Connecting-Ip")(from("127.0.0.1", headers));
  expect(read({ "cf-connecting-ip": "203.0.113.9, 198.51.100.7" })).toBe("198.51.100.7");
  expect(read({ "cf-connecting-ip": "<b>", "x-forwarded-for": "203.0.113.9" })).toBe("127.0.0.1");
});

test.each(["proxy.example", "10.0.0.0/33", "10.0.0.0/", "::/129"])("--trust-proxy %s stops the start", (range) => {
  expect(refusal({ flags: { trustProxy: [range] } })).toContain("IP address or CIDR range");
});
