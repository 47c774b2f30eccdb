import { expect, test } from "vitest";
import { acceptsGzip } from "../../../src/http/request-headers.ts";

test("gzip is used only when its q-value allows it and identity is not preferred", () => {
  const yes = ["gzip", "br, GZip ; Q=0.5", "*", "x-gzip", "gzip;q=0.001", "identity;q=0, *", "identity, gzip;q=1.0"];
  const no = [undefined, "", "br", "gzip;q=0", "gzip;q=0.000, *", "*;q=0", "gzip;q=0.5, identity", "gzip;q=0.5, *"];
  expect([...yes, ...no].filter((header) => acceptsGzip(header))).toEqual(yes);
});
