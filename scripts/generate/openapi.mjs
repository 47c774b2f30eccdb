import "../../src/app/features.ts";
import { ERRORS } from "../../src/protocol/error-catalogue.ts";
import { PRODUCT } from "../../src/protocol/product.ts";

/** The OpenAPI document with the parts that follow from the source: its version, and the reasons of each status. */
export function withReasons(document) {
  const { schemas } = document.components;
  const groups = Object.entries(schemas).flatMap(([name, schema]) => {
    const status = Number(/^Reason(\d+)$/.exec(name)?.[1]);
    const reasons = Object.keys(ERRORS).filter((reason) => ERRORS[reason].status === status);
    return status ? [[name, { ...schema, enum: reasons }]] : [];
  });
  const components = { ...document.components, schemas: { ...schemas, ...Object.fromEntries(groups) } };
  return { ...document, info: { ...document.info, version: PRODUCT.version }, components };
}
