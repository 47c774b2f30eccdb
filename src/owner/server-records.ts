import type { Backend } from "../gateway/backend.js";
import type { RoutingTable } from "../gateway/routing-table.js";
import { subjectOf } from "../protocol/caller.js";
import { quote } from "../protocol/errors.js";
import { Meta } from "../protocol/meta-keys.js";
import type { ServerRecord } from "./status-format.js";

const PRODUCT_CHARACTERS = 100;

const REMOTE_REMEDY = "Check that the server is up, and that its `url` and `headers` are right.";
/** The first whose pattern fits the failure. */
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/^needs the command/, "Install the program, or give its full path. The gateway's `PATH` may not be your shell's."],
  [/^has the cwd/, "Make that folder, or correct `cwd`."],
  [/^needs a /, "Mend what the message names, or change the server's `sandbox`."],
  [/^/, "Read what it wrote to stderr, or try it with `gatehouse check`. It may lack an argument or a variable."],
];

/** Each server's record, with the remedy for one that cannot start. */
export function serverRecords({ backends, settings: { configFile } }: RoutingTable): ServerRecord[] {
  return [...backends.values()].map((backend) => {
    const record = serverRecord(backend);
    const { name, failure } = record;
    if (failure === undefined) return record;
    const where = configFile
      ? `Its entry is ${quote(name)} in \`${configFile}\`.`
      : "Its command was given when the gateway was started.";
    const remedy = backend.settings.remote ? REMOTE_REMEDY : REMEDIES.find(([pattern]) => pattern.test(failure))?.[1];
    return { ...record, remedy: `${remedy} ${where}` };
  });
}

export function serverRecord({ upstream }: Backend): ServerRecord {
  const { workers, ...status } = upstream.status();
  const info = upstream.discovery?.object("_meta")?.object(Meta.SERVER_INFO);
  const product = [info?.string("name"), info?.string("version")].filter(Boolean).join(" ");
  return {
    ...status,
    product: product.slice(0, PRODUCT_CHARACTERS) || undefined,
    workers: workers.map(({ owner, ...worker }) => ({ ...worker, subject: owner && subjectOf(owner) })),
  };
}
