import { cpSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { job, JobExplorer, JobLauncher, openRepository, step, type ItemReader } from "batchwright";
import { parquetReader, xlsxReader } from "batchwright/files";
import { expect, test } from "vitest";
import { KEPT } from "../fixtures/0.1.0/jobs.js";
import { range } from "../support/batch.ts";
import { describePostgres, onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { startProcess, testProject } from "../support/processes.ts";

const fixture = (path: string) => fileURLToPath(new URL(`../fixtures/0.1.0/${path}`, import.meta.url));

const LOADED = [1, 5, 6, 7, 9, 10, 11, 13, 14];
const READABLE_ORDERS = readFileSync(fixture("orders.csv"), "utf8").replace(/^.*unreadable\n/gm, "");
const LOAD_COUNTS = { read: 12, written: 9, filtered: 1, skipped: 4 };
const LOAD_REJECTS = [
  { phase: "read", line: 3, raw: "x,2025-03-02,unreadable" },
  { phase: "process", line: 4, raw: "3,2025-03-03,three" },
  { phase: "write", line: 10, raw: "8,2025-03-08,eight" },
  { phase: "read", line: 14, raw: "y,2025-03-12,unreadable" },
];

const lines = (values: readonly unknown[]) => values.map((value) => `${String(value)}\n`).join("");
const allWritten = (count: number) => ({ read: count, written: count, filtered: 0, skipped: 0 });

/** The fixture's jobs and inputs in a new project, with an empty database. */
async function setUp(dialect: Dialect) {
  const database = await testDatabase(dialect);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url });
  for (const file of ["jobs.js", "tick.js", "orders.csv", "unsorted.csv"]) cpSync(fixture(file), project.path(file));
  const read = (path: string) => readFileSync(project.path(path), "utf8");

  /** Runs a job to its end, and gives that execution and the instance's rejects. */
  async function resume(command: string, env = {}) {
    const { code, stdout, stderr } = await project.cli(`run jobs.js --json --job ${command}`, { env });
    expect(code, stderr).toBe(0);
    await using repository = await openRepository(database.url);
    const explorer = new JobExplorer(repository);
    const { executionId, instanceId } = JSON.parse(stdout);
    return { execution: await explorer.execution(executionId), rejects: (await explorer.rejects(instanceId)).items };
  }

  /** A step's counts, summed over the executions of a job. */
  async function totals(name: string, steps: string) {
    const [row = {}] = await database.query(`
      select sum(read_count) as "read", sum(write_count) as written, sum(filter_count) as filtered,
        sum(read_skip_count + process_skip_count + write_skip_count) as skipped
      from batch_step_execution s join batch_job_execution e on e.job_execution_id = s.job_execution_id
      join batch_job_instance i on i.job_instance_id = e.job_instance_id
      where job_name = '${name}' and step_name like '${steps}'`);
    return Object.fromEntries(Object.entries(row).map(([count, value]) => [count, Number(value)]));
  }

  async function expectLoadResumed(kept: object) {
    const { execution, rejects } = await resume("load day=mon");

    expect(Object.fromEntries(execution?.context ?? [])).toMatchObject(kept);
    expect(execution?.steps).toMatchObject([{ name: "load", context: new Map([["sum", 88n]]) }]);
    expect(rejects).toMatchObject(LOAD_REJECTS);
    expect(await totals("load", "load")).toEqual(LOAD_COUNTS);
    expect(await database.column("select id from orders order by id")).toEqual([0, ...LOADED]);
    expect(read("load/copy.csv")).toBe(READABLE_ORDERS.replace(/^[348],.*\n/gm, ""));
    expect(readdirSync(project.path("load"))).toEqual(["copy.csv"]);
  }
  return { ...database, project, read, resume, totals, expectLoadResumed };
}

/** The same, with the database and the files that the release left. */
async function restore(dialect: Dialect) {
  const context = await setUp(dialect);
  const { directory } = context.project;
  async function loadDump(name: string, query = context.query) {
    const dump = readFileSync(fixture(`${dialect}/${name}.sql`), "utf8").replaceAll("/srv/jobs", directory);
    for (const statement of dump.split(";\n")) if (statement.trim()) await query(statement);
  }
  await loadDump("repository");
  cpSync(fixture(`${dialect}/files`), directory, { recursive: true });
  return { ...context, loadDump, list: (path: string) => readdirSync(context.project.path(path)) };
}

async function itemsOf(reader: ItemReader<unknown>) {
  const items: unknown[] = [];
  await using repository = await openRepository((await testDatabase("sqlite")).url);
  const collect = step("collect")
    .read(reader)
    .write((chunk) => void items.push(...chunk));
  await new JobLauncher(repository, { log() {} }).run(job("collect", { steps: [collect] }));
  return items;
}

onEachDatabase("what a killed job has stored", (dialect) => {
  test("comes back in a new process with the same values and types", async () => {
    const { project, query, column, expectLoadResumed } = await setUp(dialect);
    await query("create table orders (id integer check (id <> 8), day text, note text)");
    const env = { KILL: "after commit,2", LONG: "100000" };
    expect((await project.cli("run jobs.js --job load day=mon", { env })).signal).toBe("SIGKILL");

    await expectLoadResumed({ ...KEPT, long: "x".repeat(100_000) });
    expect(await column("select exit_code from batch_job_execution order by job_execution_id")).toEqual([
      "CRASHED",
      "COMPLETED",
    ]);
  });
});

onEachDatabase("a job that was killed under release 0.1.0", (dialect) => {
  test("resumes with its contexts, its decision, its rejects and a file that two processes have staged", async () => {
    const { expectLoadResumed } = await restore(dialect);

    await expectLoadResumed(KEPT);
  });

  test("resumes from its checkpoint in a business database", async () => {
    const { loadDump, resume, totals } = await restore(dialect);
    const business = await testDatabase(dialect);
    await loadDump("business", business.query);

    const { execution, rejects } = await resume("business", { BUSINESS_DB: business.url });

    expect(await business.column("select id from orders order by id")).toEqual(LOADED);
    expect(execution?.steps).toMatchObject([{ read: 4, context: new Map([["sum", 88n]]) }]);
    expect(rejects).toMatchObject(LOAD_REJECTS);
    expect(await totals("business", "load")).toEqual(LOAD_COUNTS);
  });

  test("resumes a sort in either half", async () => {
    const { resume, read, list, totals } = await restore(dialect);

    await resume("sort-read");
    await resume("sort-write");

    expect(read("sort-read/sorted.csv")).toBe(lines(["n", ...range(1, 3000)]));
    expect(read("sort-write/sorted.csv")).toBe(lines(["n", ...range(1, 10).reverse()]));
    expect([list("sort-read"), list("sort-write")]).toEqual([["sorted.csv"], ["sorted.csv"]]);
    expect(await totals("sort-read", "sort.read")).toEqual(allWritten(3000));
    expect(await totals("sort-write", "sort.write")).toEqual(allWritten(10));
  });

  test("resumes its partitions, and merges their output", async () => {
    const { resume, read, list, column, totals } = await restore(dialect);

    const { rejects } = await resume("partitions");

    expect(await column("select id from parted order by id")).toEqual([1, ...range(3, 11), 13, 14]);
    expect([read("partitions/merged.csv"), list("partitions")]).toEqual([READABLE_ORDERS, ["merged.csv"]]);
    expect(rejects).toMatchObject(LOAD_REJECTS.filter(({ phase }) => phase === "read"));
    expect(await totals("partitions", "part:%")).toEqual({ ...allWritten(12), skipped: 2 });
  });

  test("sends what its outbox holds, and then the rest, under one series of ids", async () => {
    const { resume, read, column, totals } = await restore(dialect);
    const [series] = await column("select outbox_id from batch_message_outbox");

    await resume("outbox");

    expect(read("sent.txt")).toBe(lines(range(1, 10).map((n) => `${String(series)}-${n} {"n":${n}}`)));
    expect(await column("select ordinal from batch_message_outbox")).toEqual([]);
    expect(await totals("outbox", "announce")).toEqual(allWritten(10));
  });

  test("owes what its outbox holds, and the ticks that it has missed", async () => {
    const { project } = await restore(dialect);

    const owed = await project.json("status --owed");

    const what = 'Step "announce" has 3 unsent messages in its outbox.';
    expect(owed).toContainEqual(expect.objectContaining({ job: "outbox", what, isOnlyCopy: true }));
    expect(owed).toContainEqual(expect.objectContaining({ job: "daily", kind: "ticks" }));
  });

  test("is resumed by its scheduler, which then runs each missed tick once", async () => {
    const { url, project, column, totals } = await restore(dialect);

    const options = { cwd: project.directory, env: { BATCHWRIGHT_DB: url } };
    const { code, stderr } = await startProcess(process.execPath, ["tick.js", "2025-03-02T23:00Z"], options).ended;

    expect(code, stderr).toBe(0);
    expect(await column("select day || ' ' || n from days order by day, n")).toEqual(
      ["2025-03-01", "2025-03-02"].flatMap((day) => range(1, 5).map((n) => `${day} ${n}`)),
    );
    expect(await totals("daily", "close")).toEqual(allWritten(10));
  });

  test("resumes the copy of a table to JSON, JSON Lines, XML, xlsx and Parquet", async () => {
    const { project, resume, read, list } = await restore(dialect);
    const rows = range(1, 10).map((n) => ({ n }));

    await resume("formats");

    expect(JSON.parse(read("formats/n.json"))).toEqual(rows);
    expect(read("formats/n.jsonl")).toBe(lines(rows.map((row) => JSON.stringify(row))));
    expect(read("formats/n.xml").replace(/^<\?.*\?>|\s/g, "")).toBe(
      `<all>${rows.map(({ n }) => `<one><n>${n}</n></one>`).join("")}</all>`,
    );
    for (const reader of [
      xlsxReader(project.path("formats/n.xlsx")),
      parquetReader(project.path("formats/n.parquet")),
    ]) {
      expect((await itemsOf(reader)).map((row) => Number((row as { n: unknown }).n))).toEqual(range(1, 10));
    }
    expect(list("formats")).toHaveLength(5);
  });

  test("resumes between two groups inside a page", async () => {
    const { resume, column } = await restore(dialect);

    await resume("groups");

    expect(await column("select n from sums order by n")).toEqual([6, 15, 24, 33]);
  });

  test("publishes the file that it had sealed", async () => {
    const { resume, read, list, totals } = await restore(dialect);

    await resume("sealed");

    expect([read("sealed/n.csv"), list("sealed")]).toEqual(["n\n1\n2\n3\n", ["n.csv"]]);
    expect(await totals("sealed", "export")).toEqual(allWritten(3));
  });
});

describePostgres("a step whose row release 0.1.0 left behind the counts in its checkpoint", () => {
  test("resumes, and leaves the right counts in the rows of both executions", async () => {
    const { resume, query } = await restore("postgres");

    await resume("idle");

    expect(
      await query(`select read_count, write_count, commit_count, exit_code from batch_step_execution
        where step_name = 'count' order by step_execution_id`),
    ).toEqual([
      { read_count: 700, write_count: 700, commit_count: 700, exit_code: "CRASHED" },
      { read_count: 300, write_count: 300, commit_count: 300, exit_code: "COMPLETED" },
    ]);
  });
});
