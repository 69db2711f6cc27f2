import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";
import { BLOCKS, ENTRY_POINTS } from "./blocks.ts";

/** Type-checks files as a user's project would, against the built declarations, and returns the errors. */
async function compile(files: Record<string, string>) {
  const compilerOptions = {
    strict: true,
    noEmit: true,
    declaration: true,
    skipLibCheck: true,
    experimentalDecorators: true,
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
  import { compositeWriter, decider, flow, idempotencyKey, iterableReader, job, JobLauncher, JobOperator, jobStep, lateBound, partitioned, step, tasklet } from "batchwright";
  import type { Items, ItemWriter, Job, JobParameters, JobRepository, JobStepOptions, Schedule, StepScope, TypedContext, WriteScope } from "batchwright";
  import { csvReader, csvWriter, field, fixedWidthReader, fixedWidthWriter, matchReader, parquetWriter, total, xlsxWriter, type CsvWriterOptions, type Fields, type RecordOf } from "batchwright/files";
  import { tableReader, tableWriter, type TableWriterOptions } from "batchwright/sql";
  import type { Sandbox } from "batchwright/testing";
  import { enqueue } from "batchwright/workers";
  import { z } from "zod";
  const orders = step("s").read(csvReader("in.csv", { fields: { id: field.integer(), note: field.text().optional() } }));
  const untyped = step("s").read(csvReader("in.csv"));
  const params = z.object({ day: z.string(), mode: z.enum(["full", "delta"]).default("full") });
  const dated = job("j", { params, steps: ({ day }) => (day.length, []) });
  const keyed = job("k", { params: z.object({ apiKey: z.string() }), secrets: { apiKey: "API_KEY" }, steps: [] });
  const sides = { left: csvReader("a", { fields: { id: field.integer() } }), right: csvReader("b", { fields: { id: field.integer(), title: field.text() } }), by: [{ number: "id" }] as const };
  const types = { order: { prefix: "O", fields: { id: field.integer() } }, line: { prefix: "L", fields: { amount: field.decimal() } } };
  const sum = { prefix: "T", fields: { sum: field.decimal() } };
  const named = { id: field.integer(), name: field.text() };
  interface Billing extends StepScope { params: z.output<typeof params>; context: TypedContext<{ count: number }>; jobContext: TypedContext<{ file: string }> };
  declare const names: ItemWriter<{ name: string }>, list: string[], launcher: JobLauncher, repository: JobRepository, box: Sandbox;`.replaceAll(
  "\n",
  "",
);

/** Programs that are right, by what they show. */
const RIGHT = {
  "whatever is inferred can be named in a project's own declarations": `
    ${ENTRY_POINTS.map((name, at) => `import * as entry${at} from "${name}"; export const all${at} = { ...entry${at} };`).join("")}
    export const parts = partitioned("p", { by: () => ({}), step: () => orders.write(() => {}) });
    export const inferred = { orders, untyped, dated, keyed, sides, types, tally: total.sum("id"), scope: box.scope() };
    export const entries = (scope: StepScope) => ({ ...scope, ...scope.context });
    export const calls = [launcher.start(keyed), box.runStep(parts), tasklet("t", () => {}), tableWriter("t"), csvWriter("o")] as const;`,
  "types flow from reader to processor to writer with no annotation": `
    orders.process((order) => (order.note === null ? null : { name: order.note.trim() })).write(names);
    orders.process(async (order) => order.id * 2).process((n) => ({ n: n.toFixed() })).write(tableWriter("t"));
    orders.groupBy((order) => order.id).flatMap((group) => group.map(({ id }) => ({ id }))).write(csvWriter("out.csv"));
    orders.validate(z.object({ name: z.string() })).write(lateBound(() => names));
    step("s").read(lateBound(() => iterableReader(() => ["a"]))).write((items) => items[0]?.toUpperCase());
    step("s").read(matchReader({ ...sides, append: { title: "name" }, unmatched: "drop" })).write(names);
    step("s").read(matchReader({ ...sides, append: ["title"] })).process(({ id, title }) => title.repeat(id));
    void launcher.run(dated, { day: "mon" });`,
  "a table writer takes the items' keys, mapped columns, another letter case and lists that are not written out": `
    orders.write(tableWriter("t", { mode: "upsert", key: ["id"], columns: ["id", "note"] }));
    orders.write(tableWriter("t", { mode: "upsert", key: ["order_id"], columns: { id: "order_id" } }));
    orders.write(tableWriter<{ id: number }>("t", { mode: "upsert", key: ["order_id"], columns: { id: "order_id" } }));
    orders.write(tableWriter("t", { mode: "upsert", key: ["ID"] }));
    orders.write(tableWriter("t", { mode: "upsert", key: list, columns: list }));
    orders.write(tableWriter("t", { key: ["other"], columns: null! as Record<string, string> }));
    orders.write(tableWriter("t", null! as TableWriterOptions));
    orders.write(tableWriter("t", { version: "v", onConflict: (current, stale) => ({ ...stale, id: current.id }) }));
    step("s").read(csvReader("a", { types })).write(tableWriter("t", { columns: ["id", "amount"] }));
    const alone = tableWriter("t", { mode: "upsert", key: ["id"], columns: ["id"] });
    orders.write(alone);`,
  "writers take any name for untyped items, and for what is spread from them": `
    const writers = [untyped, untyped.process((row) => ({ ...row, day: 1 })).process((row) => ({ ...row, n: 2 }))] as const;
    writers[0].write(tableWriter("t", { mode: "upsert", key: ["id"], columns: { id: "id" } }));
    writers[0].write(csvWriter("o", { fields: named, trailer: { ...sum, totals: { sum: total.sum("id") } } }));
    writers[1].write(compositeWriter([tableWriter("t", { mode: "upsert", key: ["id"] }), csvWriter("o", { fields: named })]));
    untyped.groupBy((row) => row.id).process(([first]) => ({ ...first, n: 1 })).write(tableWriter("t", { key: ["id"] }));
    step("s").read(tableReader("t")).flatMap((row) => [{ ...row, n: 1 }]).write(lateBound(() => tableWriter("t", { key: ["id"] })));
    step("s").read(iterableReader((): any[] => [])).write(xlsxWriter("o", { fields: named }));
    const annotated: Items<{ day: number }> = writers[1];`,
  "a writer's fields may be optional, fewer than the keys, or not written out": `
    orders.write(csvWriter("o", { fields: { id: field.decimal(), note: field.text(), extra: field.text().optional() } }));
    orders.write(parquetWriter("o", { fields: { id: "double" } }));
    orders.write(xlsxWriter("o", { fields: null! as Fields }));
    orders.write(csvWriter("o", null! as CsvWriterOptions<{ id: number }>));
    step("s").read(csvReader("a", { types })).write(csvWriter("o", { fields: { amount: field.decimal() } }));
    const alone = csvWriter("o", { fields: { id: field.integer() } });
    orders.write(alone);`,
  "generic code passes on items, jobs and parameters": `
    <T extends { id: number }>(rows: Items<T>) => rows.write(tableWriter("t", { key: ["id"], columns: ["id"] }));
    <T extends { id: number }>(rows: Items<T>) => rows.write(tableWriter("t", { key: ["no"], columns: { id: "no" } }));
    <T extends { id: number }>(rows: Items<T>) => rows.write(csvWriter("o", { fields: { id: field.integer() } }));
    <T extends object>(rows: Items<T>) => rows.write(tableWriter("t", { key: ["id"] }));
    <T extends object>(rows: Items<T>) => rows.write(csvWriter("o", { fields: named }));
    <T extends object>(rows: Items<T>, key: string) => rows.write(tableWriter("t", { key: [key] }));
    <T extends { id: number }>(rows: Items<T>) => rows.process((row) => ({ ...row, n: 1 })).write(tableWriter("t", { key: ["id"] }));
    (key: string) => orders.write(tableWriter("t", { key: [key] }));
    <T extends JobParameters>(any: Job<T>, given: T) => jobStep("n", any, { params: given });
    <T>(any: Job<T>, given: T) => launcher.run(any, given, { next: true });
    <T>(any: Job<T>, given?: T) => launcher.run(any, given);
    <In, Out>(schema: z.ZodType<Out, In>) => job("j", { params: schema, steps: [] });
    const jobs: Job[] = [dated, keyed];
    const one: Job<{ day: string }> = dated;`,
  "parameters may be left out where none is required, and handed on untyped": `
    void [launcher.run(keyed), box.run(job("j", { steps: [] })), enqueue(repository, keyed, undefined, { next: true })];
    jobStep("n", dated);
    jobStep("n", job("j", { steps: [] }), { params: { any: 1 } });
    jobStep("n", keyed, { params: {} });
    jobStep("n", dated, { params: { day: "mon", mode: "delta" } });
    jobStep("n", dated, { params: async ({ params, jobContext }) => ({ day: params.day, mode: jobContext.get("mode") }) });
    jobStep("n", dated, { params: ({ jobContext }) => ({ day: jobContext.get<string>("day"), mode: "full" }) });
    jobStep("n", dated, { params: ({ params }) => ({ ...params, mode: "full" }) });
    jobStep("n", dated, null! as JobStepOptions);
    jobStep("n", keyed, { params: { apiKey: "the outer job's" } });
    job("j", { secrets: { any: "ANY" }, schedules: [{ cron: "@daily" }], steps: (given) => [jobStep("n", dated, { params: { ...given, mode: "full" } })] });
    const nightly: Schedule<{ day: string }> = { cron: "@daily", params: ({ day }) => ({ day }) };
    job("j", { params, secrets: { mode: false }, schedules: [nightly, { cron: "@daily", params: ({ day }) => ({ day, mode: "full" }) }], steps: [] });
    job("j", { params, secrets: null! as Record<string, string>, steps: [] });`,
  "a declared scope types the parameters and contexts, and is still a scope": `
    step<Billing>("s").read(iterableReader(() => [1]))
      .process((n, scope) => scope.params.day.repeat(n) + idempotencyKey(scope, n))
      .process((text, scope: StepScope) => text)
      .write((items, { context, tx }) => context.set("count", (context.get("count") ?? 0) + items.length));
    tasklet<Billing>("t", (scope) => [scope satisfies WriteScope, scope.jobContext.get("file")?.trim()]);
    decider<Billing>("d", ({ params }) => params.mode, { on: {} });
    lateBound((scope) => csvReader((scope as Billing).params.day));`,
  "a group begins with its head, and a total may name a key of one of the types": `
    const trailer = { ...sum, totals: { sum: total.sum("amount") } };
    step("s").read(csvReader("a", { types, groupFrom: "order", trailer })).process(([order, ...lines]) => order.id + lines.map((line) => line.amount).join());
    step("s").read(fixedWidthReader("a", { types, trailer })).write(fixedWidthWriter("o", { types, trailer }));
    step("s").read(csvReader("a", { types })).write(csvWriter("o", { types, trailer }));
    csvReader("a", { types, trailer: { ...sum, totals: { sum: total.hash("id", { digits: 4 }) } } });
    csvReader("a", { types, trailer: { ...sum, totals: { sum: total.sum((record: RecordOf<typeof types>) => ("id" in record ? record.id * 2 : 0)) } } });`,
};

/** Mistakes, each with words that the compiler's message must have. */
const MISTAKES: Record<string, readonly [code: string, words: string]> = {
  "a writer of other items": ["orders.write(names);", "'name' is missing"],
  "a late writer of other items": ["orders.write(lateBound(() => names));", "'name' is missing"],
  "a function of other items": ["orders.write((items: readonly string[]) => items);", "'string'"],
  "a writer that needs more": ["orders.write(null! as ItemWriter<{ id: number; note: string }>);", "'null'"],
  "numbers into a table": ['orders.process((order) => order.id).write(tableWriter("t"));', "'object'"],
  "text of untyped rows into a table": ['untyped.process((row) => `${row.id}`).write(tableWriter("t"));', "'object'"],
  "an unknown field": ["orders.process((order) => order.amount);", "'amount'"],
  "an unknown field to append": ['matchReader({ ...sides, append: ["name"] });', "'append'"],
  "null when unmatched": [
    'step("s").read(matchReader({ ...sides, append: { title: "name" }, unmatched: "keep" })).write(names);',
    "'null'",
  ],
  "a duration without a unit": ['step("s", { timeout: "30" });', '"30"'],
  "a forgotten return": ["orders.process((order) => { order.id++; });", "Return the item"],
  "a forgotten async return": [
    "orders.process(async (order) => { if (order.id > 1) return order; });",
    "Return the item",
  ],
  "a forgotten return in a chunk": [
    "orders.processChunk((all) => all.map((order) => { order.id++; }));",
    "Return the item",
  ],
  "a forgotten return of a list": ["orders.flatMap((order) => { order.id++; });", "Return a list"],
  "a forgotten write": ['job("j", { steps: [orders] });', ".write(writer)"],
  "a forgotten write in a function": [
    'job("j", { steps: () => [orders.process((order) => order)] });',
    ".write(writer)",
  ],
  "a forgotten write in a flow": ['flow("f", [orders]);', ".write(writer)"],
  "a forgotten write in a partition": ['partitioned("p", { by: () => ({}), step: () => orders });', ".write(writer)"],
  "an unknown key": ['orders.write(tableWriter("t", { mode: "upsert", key: ["no"] }));', '"no"'],
  "an unknown key after a processor": [
    'orders.process((order) => ({ ...order, n: 1 })).write(tableWriter("t", { key: ["id", "no"] }));',
    '"no"',
  ],
  "a key that is mapped to another column": [
    'orders.write(tableWriter("t", { key: ["id"], columns: { id: "order_id" } }));',
    '"order_id"',
  ],
  "an unknown column": ['orders.write(tableWriter("t", { columns: ["id", "nite"] }));', '"nite"'],
  "an unknown mapped column": [
    'orders.write(tableWriter("t", { columns: { id: "id", nite: "note" } }));',
    "no key of this name",
  ],
  "a CSV field that the items lack": ['orders.write(csvWriter("o", { fields: named }));', "no key of this name"],
  "an xlsx field that the items lack": [
    'orders.write(xlsxWriter("o", { fields: { no: field.text() } }));',
    "no key of this name",
  ],
  "a Parquet field that the items lack": [
    'orders.write(parquetWriter("o", { fields: named }));',
    "no key of this name",
  ],
  "a number field for a date": [
    'orders.process(() => ({ id: new Date() })).write(csvWriter("o", { fields: { id: field.integer() } }));',
    "no number",
  ],
  "a total of a key that no type has": [
    'csvReader("a", { types, trailer: { ...sum, totals: { sum: total.sum("no") } } });',
    '"no"',
  ],
  "a line's key on a group's head": [
    'step("s").read(csvReader("a", { types, groupFrom: "order" })).process(([order]) => order.amount);',
    "'amount'",
  ],
  "a wrong parameter": ["void launcher.run(dated, { day: 1 });", "'number'"],
  "a run without parameters": ["void launcher.run(dated);", "Expected 2-3 arguments"],
  "a start without parameters": ["void launcher.start(dated, undefined, { next: true });", "'undefined'"],
  "an operator's start without parameters": [
    "void new JobOperator(repository).startNext(dated);",
    "Expected 2-3 arguments",
  ],
  "a queued launch without parameters": ["void enqueue(repository, dated);", "Expected 3-4 arguments"],
  "a test's run without parameters": ["void box.run(dated);", "Expected 2"],
  "a schedule without parameters": [
    'job("j", { params, schedules: [{ cron: "@daily" }], steps: [] });',
    "'params' is missing",
  ],
  "a nested job's wrong parameter": ['jobStep("n", dated, { params: { day: 1 } });', "another type"],
  "a nested job's missing parameter": [
    'jobStep("n", dated, { params: () => ({ mode: "full" }) });',
    "'day' is missing",
  ],
  "a nested job's empty parameters": ['jobStep("n", dated, { params: {} });', "day: unknown"],
  "a nested job's unknown parameter": [
    'jobStep("n", dated, { params: { day: "mon", mood: "full" } });',
    "no parameter of this name",
  ],
  "a secret that is no parameter": [
    'job("j", { params, secrets: { apiKey: "API_KEY" }, steps: [] });',
    "no parameter of this name",
  ],
  "an undeclared parameter of the scope": ['tasklet<Billing>("t", ({ params }) => params.month);', "'month'"],
  "an undeclared key of a context": ['tasklet<Billing>("t", ({ context }) => context.get("file"));', '"file"'],
  "a wrong value in a context": ['tasklet<Billing>("t", ({ context }) => context.set("count", "1"));', "'number'"],
};

describe("the compiler", () => {
  const codes = [...Object.values(RIGHT), ...Object.values(MISTAKES).map(([code]) => code)];
  let output: Promise<string> | undefined;

  /** All cases share one run of the compiler, which the first test to ask starts. */
  async function errorsOf(code: string) {
    output ??= compile(Object.fromEntries(codes.map((each, at) => [`${at}.ts`, `${PRELUDE}\n${each}`])));
    return (await output).split(/^(?=\S)/m).filter((error) => error.startsWith(`${codes.indexOf(code)}.ts(`));
  }

  test.each(Object.entries(RIGHT))("%s", async (_, code) => {
    expect(await errorsOf(code)).toEqual([]);
  });

  test.each(Object.entries(MISTAKES))("refuses %s", async (_, [code, words]) => {
    expect(await errorsOf(code)).toEqual([expect.stringContaining(words)]);
  });
});

test("every TypeScript block in the manual compiles", async () => {
  const blocks = BLOCKS.filter(({ language }) => language === "ts").map(({ page, code }, index) => [
    `${page}.${index}.ts`,
    `${code}\nexport {};`,
  ]);

  expect(blocks.length).toBeGreaterThan(10);
  expect(await compile(Object.fromEntries(blocks))).toBe("");
});
