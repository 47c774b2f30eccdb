// Writes the licence of every package that has code in dist/, as the source maps tell.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const PACKAGE = /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/;

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

const maps = readdirSync("dist", { recursive: true }).filter((path) => path.endsWith(".map"));
const sources = maps.flatMap((map) =>
  readJson(join("dist", map)).sources.map((path) => resolve("dist", map, "..", path)),
);
const folders = new Set(sources.flatMap((path) => PACKAGE.exec(path) ?? []));

const notices = [...folders].map((folder) => {
  const { name, version, license, author } = readJson(join(folder, "package.json"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)\b/i.test(file));
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
  const byline = `By ${author?.name ?? author ?? "its authors"}. The package has no licence file.`;
  return [`${name} ${version} (${license})`, ...(texts.length > 0 ? texts : [byline])].join("\n\n");
});
const heading = "Gatehouse's bundle holds code from these packages, under these licences.";
writeFileSync(
  "dist/THIRD-PARTY-NOTICES.txt",
  `${[heading, ...new Set(notices.sort())].join(`\n\n${"-".repeat(80)}\n`)}\n`,
);
