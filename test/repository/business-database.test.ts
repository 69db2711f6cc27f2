import {
  compositeWriter,
  job,
  JobDefinitionError,
  lateBound,
  openRepository,
  step,
  tasklet,
  ValidationError,
} from "batchwright";
import { atLeastOnce, database, tableReader, tableWriter } from "batchwright/sql";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";

async function business(dialect: Dialect, columns = "n integer") {
  const target = await testDatabase(dialect);
  await target.query(`create table items (${columns})`);
  return { ...target, ref: database(target.url), items: () => target.column("select n from items order by n") };
}

/** Loads 1 to 20 in fives, skips 3, keeps a total, and fails on `bad`. */
function loading(ref: ReturnType<typeof database>, bad?: number) {
  const load = step("load", { chunkSize: 5, skip: { limit: 1 } })
    .read(numbers(20))
    .process((n, { jobContext }) => {
      if (n === bad) throw new Error("no");
      if (n === 3) throw new ValidationError("three");
      jobContext.set("sum", (jobContext.get<number>("sum") ?? 0) + n);
      return { n };
    })
    .write(tableWriter("items", { database: ref }));
  return job("j", { steps: [load] });
}

const LOADED = range(1, 20).filter((n) => n !== 3);

onEachDatabase("a repository", (home) =>
  onEachDatabase("with a business database", (away) => {
    test("resumes from the checkpoint there, and shows its counts, context and rejects", async () => {
      const { launcher, explorer, items } = await testBatch(home);
      const target = await business(away);

      const { execution: failed } = await failureOf(launcher.run(loading(target.ref, 13)));
      const completed = await launcher.run(loading(target.ref));

      expect(failed.steps).toMatchObject([{ read: 10, written: 9, commits: 2 }]);
      expect(completed.steps).toMatchObject([{ read: 10, written: 10, commits: 2 }]);
      expect(completed.context.get("sum")).toBe(207);
      expect((await explorer.rejects(completed.instance.id)).items).toMatchObject([{ step: "load", line: 3, item: 3 }]);
      expect([await target.items(), await items()]).toEqual([LOADED, []]);
    });
  }),
);

onEachDatabase("a business database", (dialect) => {
  test("may hold another repository, whichever came first", async () => {
    const [home, first] = [await testBatch("sqlite"), await testBatch(dialect)];
    await home.launcher.run(loading(database(first.url)));
    expect(await first.items()).toEqual(LOADED);

    const later = await business(dialect);
    await (await testBatch("sqlite")).launcher.run(loading(later.ref));
    await using repository = await openRepository(later.url);
    expect(await repository.database.sql`select job_name from BATCH_JOB_INSTANCE`).toEqual([]);
  });

  test("is trusted over a copy in the repository that has fallen behind", async () => {
    const { launcher, query, explorer } = await testBatch("sqlite");
    const target = await business(dialect);
    await failureOf(launcher.run(loading(target.ref, 13)));
    await query("update batch_checkpoint set seq = 0, epoch = 0, state = null, skip_count = 0");
    await query("update batch_step_execution set write_count = 0");
    await query("delete from batch_reject");

    await launcher.run(loading(target.ref));

    expect(await target.items()).toEqual(LOADED);
    expect((await explorer.execution(1))?.steps).toMatchObject([{ written: 9 }]);
    expect((await explorer.rejects(1)).items).toHaveLength(1);
  });

  test.each([
    ["adopt", LOADED],
    ["start-over", [...LOADED, ...LOADED.slice(0, 9)].sort((a, b) => a - b)],
  ] as const)("stops a new repository, until it is told to %s", async (onMismatch, expected) => {
    const target = await business(dialect);
    await failureOf((await testBatch("sqlite")).launcher.run(loading(target.ref, 13)));

    const { cause } = await failureOf((await testBatch("sqlite")).launcher.run(loading(target.ref)));
    expect(cause).toMatchObject({
      code: "CHECKPOINT_MISMATCH",
      message: expect.stringContaining("another repository"),
    });
    expect(await target.items()).toEqual(LOADED.slice(0, 9));

    const { launcher, explorer } = await testBatch("sqlite", { onMismatch });
    expect((await launcher.run(loading(target.ref))).context.get("sum")).toBe(207);
    expect(await target.items()).toEqual(expected);
    expect((await explorer.rejects(1)).items).toHaveLength(1);
  });

  test("remembers a completed step, so that a lost repository does not load it again", async () => {
    const target = await business(dialect);
    await (await testBatch("sqlite")).launcher.run(loading(target.ref));

    await failureOf((await testBatch("sqlite")).launcher.run(loading(target.ref)));
    await (await testBatch("sqlite", { onMismatch: "adopt" })).launcher.run(loading(target.ref));

    expect(await target.items()).toEqual(LOADED);
  });

  test("stops the job when it holds less than the repository has seen", async () => {
    const { launcher } = await testBatch("sqlite");
    await failureOf(launcher.run(loading((await business(dialect)).ref, 13)));
    const restored = await business(dialect);

    const { cause } = await failureOf(launcher.run(loading(restored.ref)));

    expect(cause).toMatchObject({ code: "CHECKPOINT_MISMATCH", message: expect.stringContaining("restored") });
    expect(await restored.items()).toEqual([]);
  });

  test("is where tx and look-ups go when the step names it, and can be read into the repository's", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const target = await business(dialect);
    const options = { database: target.ref };
    const steps = [
      tasklet("seed", (scope) => insertItems([1], scope), options),
      step("grow", options)
        .read(tableReader<{ n: number }>("items", { key: ["n"] }))
        .process(({ n }) => ({ n: n + 1 }))
        .write(lateBound(() => tableWriter("items"))),
      step("fetch")
        .read(tableReader("items", { key: ["n"], ...options }))
        .write(tableWriter("items")),
    ];

    await launcher.run(job("j", { steps }));

    expect([await target.items(), await items()]).toEqual([range(1, 2), range(1, 2)]);
  });

  test("takes a step's second writer at least once, without the items that were skipped", async () => {
    const { launcher, query, column } = await testBatch("sqlite");
    await query("create table checked (n integer check (n <> 6))");
    const target = await business(dialect, "n integer check (n <> 3)");
    const load = step("load", { chunkSize: 8, skip: { limit: 2 } })
      .read(numbers(10))
      .process((n) => ({ n }))
      .write(compositeWriter([atLeastOnce(tableWriter("items", { database: target.ref })), tableWriter("checked")]));

    await launcher.run(job("j", { steps: [load] }));

    const kept = [1, 2, 4, 5, 7, 8, 9, 10];
    expect([await target.items(), await column("select n from checked order by n")]).toEqual([kept, kept]);
  });
});

describe("a step that would write to two databases", () => {
  const rows = step("load")
    .read(numbers(1))
    .process((n) => ({ n }));

  test("is refused before anything is stored", async () => {
    const { launcher, explorer } = await testBatch("sqlite");
    const { ref } = await business("sqlite");
    const both = rows.write(compositeWriter([tableWriter("items"), tableWriter("items", { database: ref })]));

    await expect(launcher.run(job("j", { steps: [both] }))).rejects.toThrow(/two databases.*atLeastOnce/);
    expect((await explorer.instances()).items).toEqual([]);
  });

  test("is refused when it starts, if its writer is bound late", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const target = await business("sqlite");
    const late = rows.write(lateBound(() => tableWriter("items", { database: target.ref })));

    expect((await failureOf(launcher.run(job("j", { steps: [late] })))).cause).toBeInstanceOf(JobDefinitionError);
    expect([await target.items(), await items()]).toEqual([[], []]);
  });
});

describePostgres("the application's own pool", () => {
  test("serves as a business database, and is left open with its own type parsers", async () => {
    const { launcher, repository } = await testBatch("sqlite");
    const target = await business("postgres");
    const pool = new pg.Pool({ connectionString: target.url, max: 3 });
    onTestFinished(() => pool.end());

    await launcher.run(loading(database(pool)));
    await repository.close();

    expect((await pool.query("select count(*) from items")).rows).toEqual([{ count: "19" }]);
  });
});
