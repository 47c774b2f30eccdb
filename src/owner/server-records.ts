import type { Backend } from "../gateway/backend.js";
import type { RoutingTable } from "../gateway/routing-table.js";
import { subjectOf } from "../protocol/caller.js";
import { quote } from "../protocol/errors.js";
import { Meta } from "../protocol/meta-keys.js";
import type { ServerRecord } from "./status-format.js";

const PRODUCT_CHARACTERS = 100;

/** Each server's record, with the remedy for its worst fault. */
export function serverRecords({ backends, settings: { configFile } }: RoutingTable): ServerRecord[] {
  return [...backends.values()].map((backend) => {
    const record = serverRecord(backend);
    const { name, faults } = record;
    const remedy = faults.find((fault) => fault.remedy)?.remedy;
    if (remedy === undefined) return record;
    const where = configFile
      ? `Its entry is ${quote(name)} in \`${configFile}\`.`
      : "Its command was given when the gateway was started.";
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
