// Checks that each folder of src/ imports only from the rows below its own, that the chunk pipeline knows no database,
// and that no code outside a driver tests a dialect's name. Usage: check-layers.js [FOLDER]
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const ROWS = [
  ["errors"],
  ["runtime", "secrets"],
  ["values"],
  ["domain"],
  ["database", "item", "stores"],
  ["definition", "repository"],
  ["engine", "files", "sql", "messaging"],
  ["operations", "workers"],
  ["index.ts"],
  ["server", "testing"],
  ["cli", "nest"],
];

const root = process.argv[2] ?? "src";
const topOf = (path) => path.split(sep)[0];
const rowOf = (path) => ROWS.findIndex((row) => row.includes(topOf(path)));

/** The chunk pipeline reaches these only through its StepTarget. */
const [PIPELINE, BEHIND_TARGET] = [/^engine.chunk\W/, /^((database|repository)\W|domain.sql\.ts)/];

function importProblem(file, target) {
  if (topOf(target) !== topOf(file) && rowOf(target) >= rowOf(file)) return "which is not in a row below it";
  return PIPELINE.test(file) && BEHIND_TARGET.test(target) ? "which it may reach only through StepTarget" : undefined;
}

const files = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".ts"));
const problems = files.flatMap((file) => {
  if (rowOf(file) < 0) return [`${file} is in no row of the layout.`];
  return [...readFileSync(join(root, file), "utf8").matchAll(/\b(?:from|import)\s*\(?\s*"(\.[^"]*\.ts)"/g)]
    .map(([, specifier]) => join(dirname(file), specifier))
    .filter((target) => importProblem(file, target))
    .map((target) => `${file} imports ${target}, ${importProblem(file, target)}.`);
});

const NAME = "(sqlite|postgres|mysql)";
/** A name as a string, other than one given as a `dialect`; as a key; or as an index. */
const NAME_TEST = new RegExp(
  `(?<!dialect: )["'\`]${NAME}["'\`]|(^|[{,])\\s*${NAME}(: |\\()|\\w\\[[\\w.#]*dialect(\\.name)?\\]`,
);
/** The drivers, and the two files that list the dialects. */
const MAY_NAME = new RegExp(`^(database/${NAME}/|database/dialect\\.ts|domain/transaction\\.ts)`);

for (const file of files.filter((path) => !MAY_NAME.test(path.replaceAll(sep, "/")))) {
  for (const [index, line] of readFileSync(join(root, file), "utf8").split("\n").entries()) {
    if (/^\s*(\/\/|\/?\*)/.test(line) || !NAME_TEST.test(line)) continue;
    problems.push(`${file}:${index + 1} tests a dialect's name. Ask its Dialect for what differs.`);
  }
}

for (const problem of problems) console.error(problem);
console.log(`Checked the imports of ${files.length} files.`);
if (problems.length > 0 || files.length === 0) process.exitCode = 1;
