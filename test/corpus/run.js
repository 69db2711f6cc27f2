// Reads public sample files through the built package: npm run corpus -- DIR
//
// Each *.checks.js beside this file exports `checks(corpus)`, which yields a `[name, check]` for each thing to check.
// `corpus.folder(name)` is the path of that part of the corpus, or undefined if DIR does not have it.
import { existsSync, readdirSync } from "node:fs";
import { basename, join, resolve } from "node:path";

const [given] = process.argv.slice(2);
if (given === undefined) {
  console.error("Usage: npm run corpus -- DIR");
  process.exit(2);
}
// npm runs a script in the package's root, and says where it was called from.
const root = resolve(process.env.INIT_CWD ?? ".", given);

const corpus = {
  folder(name) {
    const isAlone = basename(root) === name || (name === "csv-spectrum" && existsSync(join(root, "csvs")));
    const path = isAlone ? root : join(root, name);
    return existsSync(path) && (isAlone || !existsSync(join(root, "csvs"))) ? path : undefined;
  },
};

let [passed, failed] = [0, 0];
for (const file of readdirSync(import.meta.dirname).filter((name) => name.endsWith(".checks.js"))) {
  const { checks } = await import(`./${file}`);
  for await (const [name, check] of checks(corpus)) {
    try {
      await check();
      passed++;
      console.log(`ok    ${name}`);
    } catch (error) {
      failed++;
      console.log(`FAIL  ${name}\n${String(error.message).replace(/^/gm, "      ")}`);
    }
  }
}
if (passed + failed === 0) console.log(`${root} holds none of the corpus's files.`);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
