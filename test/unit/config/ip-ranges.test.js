import { expect, test } from "vitest";
import { isPublicAddress } from "../../../src/config/ip-ranges.ts";

test("only global unicast addresses are public", () => {
  const special = [
    ...["0.0.0.0", "10.0.0.1", "100.64.0.1", "127.0.0.2", "169.254.0.1", "172.31.0.1", "192.168.0.1", "198.18.0.1"],
    ...["224.0.0.1", "255.255.255.255", "::", "::1", "::a00:1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
    ...["2001::1", "fc00::1", "fe80::1", "fec0::1", "ff02::1"],
  ];
  expect(special.filter(isPublicAddress)).toEqual([]);
  expect(["11.0.0.1", "172.32.0.1", "2a00::1"].every(isPublicAddress)).toBe(true);
});
