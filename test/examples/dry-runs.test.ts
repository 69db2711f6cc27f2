import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Job } from "batchwright";
import { expect, test } from "vitest";
import { countsOf, dump, listing } from "../dry-run/support.ts";
import { testBatch } from "../support/batch.ts";
import { describePostgres, scratchDirectory, type Dialect } from "../support/databases.ts";
import { PACKAGE_ROOT } from "../support/processes.ts";

const EXAMPLES = join(PACKAGE_ROOT, "examples");

/** real-jobs.test.ts gives each of these a dry run before its clean run. */
const AT_FULL_SIZE = ["billing", "settlement", "warehouse-sync"];

const INPUTS = {
  "import-orders": "id,amount,day,note\n1,9.50,2026-01-15,a\n2,0.00,2026-01-15,b\n3,x,2026-01-15,c\n",
  upload: "email,name,joined\nann@example.com,Ann,2026-01-15\nbo,Bo,2026-01-15\n",
};

const readme = readFileSync(join(EXAMPLES, "README.md"), "utf8");
const names = readdirSync(EXAMPLES, { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && !AT_FULL_SIZE.includes(entry.name))
  .map(({ name }) => name);

function parametersOf(name: string, directory: string) {
  if (name in INPUTS) {
    writeFileSync(join(directory, "in.csv"), INPUTS[name]);
    return { file: join(directory, "in.csv"), ...(name === "upload" && { owner: "ann" }) };
  }
  const [, usual] = new RegExp(`^\\| \\[${name}\\].*\`(.+)\``, "m").exec(readme);
  const pairs = usual.split(" ").map((pair) => pair.split("="));
  return Object.fromEntries(
    pairs.map(([key, value]) => [key, /from|to|archive/.test(key) ? join(directory, value) : value]),
  );
}

async function tryThenRun(name: string, dialect: Dialect) {
  const [batch, directory] = [await testBatch(dialect), scratchDirectory()];
  cpSync(join(EXAMPLES, name), directory, { recursive: true });
  const params = parametersOf(name, directory);
  const [job] = Object.values<Job>(await import(join(EXAMPLES, name, "job.ts")));
  const before = [await dump(batch), listing(directory)];

  const report = await batch.launcher.dryRun(job, params);

  expect([await dump(batch), listing(directory)]).toEqual(before);
  const real = await batch.launcher.run(job, params);
  expect([report.exitCode, countsOf(report.steps)]).toEqual([real.exitStatus.code, countsOf(real.steps)]);
  expect([await dump(batch), listing(directory)]).not.toEqual(before);
}

const behaviour = "a dry run of %s changes nothing, and has the counts of the real run";

test.each(names)(behaviour, (name) => tryThenRun(name, "sqlite"));

describePostgres("on PostgreSQL", () => {
  const withTables = names.filter((name) =>
    readFileSync(join(EXAMPLES, name, "job.ts"), "utf8").includes("create table"),
  );
  test.each(withTables)(behaviour, (name) => tryThenRun(name, "postgres"));
});
