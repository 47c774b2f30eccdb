// Sets the clock of a gateway or a command, which reads it from a file each time.
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "./cleanup.js";

/** Give `env` to the processes. `shift(ms)` sets their `clock`, Date or performance, that far from the real one. */
export function shiftedClock(ms = 0, clock = "Date") {
  const file = join(tempDir(), "shift");
  const program = `import { readFileSync } from "node:fs";
    const now = ${clock}.now.bind(${clock});
    ${clock}.now = () => now() + Number(readFileSync(${JSON.stringify(file)}, "utf8"));`;
  const shift = (to) => {
    writeFileSync(`${file}.new`, String(to));
    renameSync(`${file}.new`, file);
  };
  shift(ms);
  return { shift, env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(program)}` } };
}
