import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { AuditLog } from "../../../src/features/audit/audit-log.ts";
import { LineFile } from "../../../src/log/line-file.ts";
import { RefusalFloods } from "../../../src/log/refusal-floods.ts";
import { projectPath, tempDir } from "../../support/index.js";

function floods(...writers) {
  vi.useFakeTimers({ toFake: ["performance", "setTimeout", "clearTimeout"] });
  const [whole, sums] = [[], []];
  const observer = new RefusalFloods([
    { finished: (record) => whole.push(record), summarized: (sum) => sums.push(sum) },
    ...writers,
  ]);
  onTestFinished(() => {
    observer.close();
    vi.useRealTimers();
  });
  const refuse = (count, more = () => ({})) => {
    for (let index = 0; index < count; index++)
      observer.finished({ outcome: "refused", reason: "token_missing", address: "192.0.2.1", ...more(index) });
  };
  return { whole, sums, refuse, observer };
}

test("the first refusals of each reason and caller are whole, the rest are counted, and a new minute starts afresh", () => {
  const { whole, sums, refuse } = floods();
  refuse(1000);
  refuse(1, () => ({ reason: "token_invalid" }));
  refuse(1, () => ({ address: "192.0.2.2" }));
  refuse(100, () => ({ outcome: "ok" }));
  expect(whole).toHaveLength(132);
  vi.advanceTimersByTime(5000);
  expect(sums).toEqual([{ reason: "token_missing", address: "192.0.2.1", count: 970 }]);
  vi.advanceTimersByTime(55_000);
  refuse(1);
  expect(whole).toHaveLength(133);
});

test("strangers with many addresses share a limit, which hides no principal's refusal", () => {
  const { whole, sums, refuse, observer } = floods();
  refuse(5000, (index) => ({ reason: "overloaded", address: `2001:db8::${index}` }));
  refuse(1, () => ({ reason: "overloaded", caller: { issuer: "i", subject: "ann" } }));
  observer.close();
  expect([whole.length, whole.at(-1).caller.subject]).toEqual([201, "ann"]);
  expect(sums).toEqual([{ reason: "overloaded", count: 4800 }]);
});

test("a summary has the stored form in the audit log", () => {
  const file = join(tempDir(), "audit.jsonl");
  const audit = new AuditLog({ child: () => console });
  audit.use({ auditFile: file, home: tempDir() });
  const { refuse, observer } = floods(audit);
  refuse(2000);
  observer.close();
  const stored = JSON.parse(readFileSync(projectPath("test/fixtures/formats/audit-refusals-v1.jsonl"), "utf8"));
  expect(JSON.parse(readFileSync(file, "utf8").trimEnd().split("\n").at(-1))).toEqual({
    ...stored,
    time: expect.any(String),
  });
});

test("a line that an earlier write left torn does not swallow the next", () => {
  const path = join(tempDir(), "audit.jsonl");
  writeFileSync(path, '{"whole":1}\n{"to');
  const file = new LineFile(path, () => expect.unreachable());
  for (const line of ['{"next":1}', '{"next":2}']) {
    file.append(line);
    file.close();
  }
  expect(readFileSync(path, "utf8")).toBe('{"whole":1}\n{"to\n{"next":1}\n{"next":2}\n');
});
