import { expect, test } from "vitest";
import { Masker, searchFor } from "../../src/upstream/masker.ts";

const KEY = 'k"e\\y/é😀-0123456789';
const masker = new Masker([
  { name: "KEY", value: KEY },
  { name: "WORD", value: "postgres" },
  { name: "PIN", value: "12345678901234567" },
  { name: "URL", value: "pw", between: ["ann:", "@db"] },
  { name: "PEM", value: "first-line-of-the-key\nsecond-line-of-the-key" },
]);
const bytes = (text) => Buffer.from(text).toString("latin1");
const text = (given) => Buffer.from(given, "latin1").toString();
const message = (key, json) => `{"jsonrpc":"2.0","id":1,"${key}":${json}}`;
const masked = (json, key = "result") => text(masker.mask(bytes(message(key, json))));
const unicode = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0").toUpperCase()}`;

test("a secret is masked however often and in whichever way JSON escapes it, and the rest stays", () => {
  let seed = 7;
  const below = (bound) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % bound;
  };
  const spellings = [unicode, (unit) => (unit === "/" ? "\\/" : JSON.stringify(unit).slice(1, -1))];
  const write = (value) =>
    [...value]
      .map((each) => (each.length > 1 && below(2) ? each : each.replace(/./gs, spellings[below(4) ? 1 : 0])))
      .join("");
  const noise = () => Array.from({ length: below(5) }, () => [...'\\"nu0é\n😀'][below(8)]).join("");
  for (let round = 0; round < 300; round++) {
    let parts = [noise(), KEY, noise()];
    for (let depth = below(3); depth >= 0; depth--) parts = parts.map(write);
    const [before, , after] = parts;
    const given = `{"n":1.50,"text":"${parts.join("")}"}`;
    expect(masked(given)).toBe(message("result", `{"n":1.50,"text":"${before}[hidden:KEY]${after}"}`));
  }
});

test("only what is inside a string is masked", () => {
  expect(masked('{"a":12345678901234567,"b":"12345678901234567"}')).toContain(
    '{"a":12345678901234567,"b":"[hidden:PIN]"}',
  );
  const straddling = '{"a":"\\u12345678901234567"}';
  expect(masked(straddling)).toBe(message("result", straddling));
});

test("a short secret is masked in an error alone, and a password only in its URL", () => {
  const body = '{"code":1,"message":"postgres://ann:pw@db pw","error":{}}';
  expect(masked(body)).toContain('"postgres://ann:[hidden:URL]@db pw"');
  expect(masked(body, "error")).toContain('"[hidden:WORD]://ann:[hidden:URL]@db pw"');
});

test("a line that is cut shows no half of a secret, nor one line of a long one", () => {
  expect(masker.maskLine(bytes(`key ${KEY} and more`), 10)).toBe("key [hidden:KEY]");
  expect(masker.maskLine("second-line-of-the-key", 100)).toBe("[hidden:PEM]");
});

test("a search sees through escapes", () => {
  const holds = searchFor(["[hidden:KEY]"]);
  expect(['"\\u005bhid\\u0064en:KEY]"', '"[hidden:KEYS]"'].map(holds)).toEqual([true, false]);
});
