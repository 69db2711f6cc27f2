import { join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";
import { BLOCKS } from "./blocks.ts";

/** Type-checks files as a user's project would, against the built declarations, and returns the errors. */
async function compile(files: Record<string, string>) {
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: "nodenext",
    types: ["node"],
    // The repository's development dependencies stand in for the user's own.
    typeRoots: [join(PACKAGE_ROOT, "node_modules/@types")],
    paths: { "*": [join(PACKAGE_ROOT, "node_modules/@types/*"), join(PACKAGE_ROOT, "node_modules/*")] },
  };
  const { directory } = testProject({ ...files, "tsconfig.json": JSON.stringify({ compilerOptions }) });
  const tsc = join(PACKAGE_ROOT, "node_modules/typescript/bin/tsc");
  const { code, stdout, stderr } = await startProcess(process.execPath, [tsc], { cwd: directory }).ended;
  return code === 0 ? "" : stdout + stderr || `tsc exited with ${code}`;
}

const PRELUDE = `
  import { iterableReader, job, JobLauncher, lateBound, step, type ItemWriter } from "batchwright";
  import { csvReader, csvWriter, field } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  import { z } from "zod";
  const orders = step("s").read(csvReader("in.csv", { fields: { id: field.integer(), note: field.text().optional() } }));
  const dated = job("j", { params: z.object({ day: z.string() }), steps: ({ day }) => (day.length, []) });
  declare const names: ItemWriter<{ name: string }>;
  declare const launcher: JobLauncher;`.replaceAll("\n", "");

test("types flow from reader to processor to writer with no annotation", async () => {
  const errors = await compile({
    "job.ts": `${PRELUDE}
      orders.process((order) => (order.note === null ? null : { name: order.note.trim() })).write(names);
      orders.process(async (order) => order.id * 2).process((n) => ({ n: n.toFixed() })).write(tableWriter("t"));
      orders.groupBy((order) => order.id).flatMap((group) => group.map(({ id }) => ({ id }))).write(csvWriter("out.csv"));
      orders.validate(z.object({ name: z.string() })).write(lateBound(() => names));
      step("s").read(lateBound(() => iterableReader(() => ["a"]))).write((items) => items[0]?.toUpperCase());
      void launcher.run(dated, { day: "mon" });`,
  });

  expect(errors).toBe("");
});

test("each mismatch is a compile error", async () => {
  const mistakes = {
    "writer-of-other-items": "orders.write(names);",
    "late-writer-of-other-items": "orders.write(lateBound(() => names));",
    "function-of-other-items": "orders.write((items: readonly string[]) => items);",
    "writer-that-needs-more": "orders.write(null! as ItemWriter<{ id: number; note: string }>);",
    "numbers-into-a-table": 'orders.process((order) => order.id).write(tableWriter("t"));',
    "unknown-field": "orders.process((order) => order.amount);",
    "forgotten-return": "orders.process((order) => { order.id++; });",
    "forgotten-async-return": "orders.process(async (order) => { if (order.id > 1) return order; });",
    "wrong-parameter": "void launcher.run(dated, { day: 1 });",
    "duration-without-unit": 'step("s", { timeout: "30" });',
    "step-without-writer": 'job("j", { steps: [orders] });',
  };

  const files = Object.entries(mistakes).map(([name, code]) => [`${name}.ts`, `${PRELUDE}\n${code}`]);
  const errors = await compile(Object.fromEntries(files));

  const places = new Set(errors.match(/^[\w-]+\.ts\(\d+/gm));
  expect([...places].sort()).toEqual(
    Object.keys(mistakes)
      .map((name) => `${name}.ts(2`)
      .sort(),
  );
});

test("every TypeScript block in the manual compiles", async () => {
  const blocks = BLOCKS.filter(({ language }) => language === "ts").map(({ page, code }, index) => [
    `${page}.${index}.ts`,
    `${code}\nexport {};`,
  ]);

  expect(blocks.length).toBeGreaterThan(10);
  expect(await compile(Object.fromEntries(blocks))).toBe("");
});
