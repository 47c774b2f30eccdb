// Writes the files that follow from the source. Run it with `npm run generate`.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { errorsPage } from "./generate/errors-page.mjs";
import { jsonSchema } from "./generate/json-schema.mjs";
import { withReasons } from "./generate/openapi.mjs";
import { settingsPage } from "./generate/settings-page.mjs";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const schemaFile = inProject("schema/gatehouse.schema.json");

writeFileSync(inProject("docs/settings.md"), settingsPage());
writeFileSync(inProject("docs/errors.md"), errorsPage());
writeFileSync(schemaFile, JSON.stringify(jsonSchema(), null, 2));
const openApiFile = inProject("openapi/openapi.json");
writeFileSync(openApiFile, JSON.stringify(withReasons(JSON.parse(readFileSync(openApiFile))), null, 2));
const biome = createRequire(import.meta.url).resolve("@biomejs/biome/bin/biome");
execFileSync(process.execPath, [biome, "format", "--write", schemaFile, openApiFile]);
