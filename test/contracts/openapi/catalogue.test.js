import { expect, test } from "vitest";
import "../../../src/app/features.ts";
import { Code, ERRORS } from "../../../src/protocol/error-catalogue.ts";
import { Meta } from "../../../src/protocol/meta-keys.ts";
import { METHODS } from "../../../src/protocol/methods.ts";
import { PRODUCT } from "../../../src/protocol/product.ts";
import { LOG_LEVELS } from "../../../src/protocol/request-rules.ts";
import { supportedVersions } from "../../../src/protocol/versions.ts";
import { document, resolve } from "./document.js";

const { schemas, parameters } = document.components;

test("each reason of the catalogue is in the schema Reason<status>, and no other is", () => {
  const documented = schemas.Reason.anyOf.flatMap((group) =>
    resolve(group).enum.map((reason) => `${group.$ref.slice(-3)} ${reason}`),
  );
  const known = Object.entries(ERRORS).map(([reason, { status }]) => `${status} ${reason}`);
  expect(documented.toSorted()).toEqual(known.toSorted());
});

test("the codes, methods, versions and log levels are the gateway's", () => {
  const codes = [...Object.values(ERRORS).map(({ code }) => code), Code.LEGACY_RESOURCE_NOT_FOUND];
  expect(new Set(schemas.Code.enum)).toEqual(new Set(codes));
  expect(new Set(schemas.Method.enum)).toEqual(new Set(METHODS.keys()));
  expect(parameters["MCP-Protocol-Version"].schema.enum).toEqual(supportedVersions(false));
  expect(schemas.RequestMeta.properties[Meta.LOG_LEVEL].enum).toEqual(LOG_LEVELS);
  expect(document.info.version).toBe(PRODUCT.version);
});
