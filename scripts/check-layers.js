// Checks that each folder of src/ imports only from the rows below its own. Usage: check-layers.js [FOLDER]
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const ROWS = [
  ["errors"],
  ["runtime", "secrets"],
  ["values"],
  ["domain"],
  ["database", "item"],
  ["definition", "repository"],
  ["engine", "files", "sql", "messaging"],
  ["operations", "workers"],
  ["index.ts"],
  ["server", "testing"],
  ["cli"],
];

const root = process.argv[2] ?? "src";
const topOf = (path) => path.split(sep)[0];
const rowOf = (path) => ROWS.findIndex((row) => row.includes(topOf(path)));

const files = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".ts"));
const problems = files.flatMap((file) => {
  if (rowOf(file) < 0) return [`${file} is in no row of the layout.`];
  return [...readFileSync(join(root, file), "utf8").matchAll(/\b(?:from|import)\s*\(?\s*"(\.[^"]*\.ts)"/g)]
    .map(([, specifier]) => join(dirname(file), specifier))
    .filter((target) => topOf(target) !== topOf(file) && rowOf(target) >= rowOf(file))
    .map((target) => `${file} imports ${target}, which is not in a row below it.`);
});

for (const problem of problems) console.error(problem);
console.log(`Checked the imports of ${files.length} files.`);
if (problems.length > 0 || files.length === 0) process.exitCode = 1;
