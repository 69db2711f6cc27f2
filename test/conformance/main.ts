// npm run conformance -- [FILE] [--db URL]
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { differenceFor, mismatches } from "./compare.ts";
import { observe } from "./observe.ts";
import type { Scenario } from "./scenario.ts";

const OUR_COPY = fileURLToPath(new URL("scenarios.json", import.meta.url));

function readArguments() {
  const { values, positionals } = parseArgs({ options: { db: { type: "string" } }, allowPositionals: true });
  if (positionals.length > 1) throw new Error("Give one file.");
  if (values.db !== undefined && !/^(postgres(ql)?|mysql|mariadb):\/\//.test(values.db)) {
    throw new Error(
      "--db takes a postgres:// or mysql:// URL. Without it, each scenario gets a SQLite file of its own.",
    );
  }
  // npm runs scripts in the package's directory, and says in INIT_CWD where it was called.
  const file = resolve(process.env.INIT_CWD ?? "", positionals[0] ?? OUR_COPY);
  const scenarios: Scenario[] = JSON.parse(readFileSync(file, "utf8"));
  if (!Array.isArray(scenarios) || scenarios.length === 0) throw new Error(`${file} holds no list of scenarios.`);
  return { scenarios, server: values.db };
}

async function run({ scenarios, server }: ReturnType<typeof readArguments>) {
  let [passed, failed] = [0, 0];
  for (const scenario of scenarios) {
    let problems;
    try {
      problems = mismatches(scenario, await observe(scenario.given, server));
    } catch (error) {
      problems = [String(error)];
    }
    if (problems.length === 0) {
      passed++;
      const difference = differenceFor(scenario);
      console.log(`ok       ${scenario.name}${difference ? ` (differs on purpose: ${difference.reason})` : ""}`);
    } else {
      failed++;
      console.log([`FAILED   ${scenario.name}`, ...problems].join("\n           "));
    }
  }
  console.log(`${passed} passed, ${failed} failed`);
  return failed === 0 ? 0 : 1;
}

try {
  process.exitCode = await run(readArguments());
} catch (error) {
  console.error(`${String(error)}\nUsage: npm run conformance -- [FILE] [--db URL]`);
  process.exitCode = 2;
}
