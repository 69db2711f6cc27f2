import {
  ExecutionContextError,
  job,
  JobExplorer,
  JobLauncher,
  openRepository,
  repositorySchema,
  step,
  tasklet,
} from "batchwright";
import { expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, testDatabase } from "../support/databases.ts";

const simple = (name: string) => job(name, { steps: [tasklet("nothing", () => undefined)] });

onEachDatabase("the repository", (dialect) => {
  test("creates its tables once when many open it together", async () => {
    const { url, column } = await testDatabase(dialect);

    const repositories = await Promise.all(range(1, 8).map(() => openRepository(url)));
    await Promise.all(repositories.map((repository) => repository.close()));

    expect(await column("select version from batch_schema")).toEqual([3]);
  });

  test("answers monitoring SQL written for Spring Batch", async () => {
    const { launcher, query } = await testBatch(dialect);
    const load = step("load", { chunkSize: 2 })
      .read(numbers(5))
      .process((n, { context }) => (context.set("last", n), n === 1 ? null : n))
      .write(insertItems);
    await launcher.run(job("nightly", { steps: [load] }), { day: "mon" });

    const rows = await query(`
      SELECT i.JOB_NAME, length(i.JOB_KEY), e.STATUS, e.EXIT_CODE, p.PARAMETER_NAME, p.PARAMETER_TYPE, p.PARAMETER_VALUE,
        p.IDENTIFYING, s.STEP_NAME, s.COMMIT_COUNT, s.READ_COUNT, s.FILTER_COUNT, s.WRITE_COUNT, s.READ_SKIP_COUNT,
        s.WRITE_SKIP_COUNT, s.PROCESS_SKIP_COUNT, s.ROLLBACK_COUNT, c.SHORT_CONTEXT
      FROM BATCH_JOB_INSTANCE i
      JOIN BATCH_JOB_EXECUTION e ON e.JOB_INSTANCE_ID = i.JOB_INSTANCE_ID
      JOIN BATCH_JOB_EXECUTION_PARAMS p ON p.JOB_EXECUTION_ID = e.JOB_EXECUTION_ID
      JOIN BATCH_JOB_EXECUTION_CONTEXT j ON j.JOB_EXECUTION_ID = e.JOB_EXECUTION_ID
      JOIN BATCH_STEP_EXECUTION s ON s.JOB_EXECUTION_ID = e.JOB_EXECUTION_ID
      JOIN BATCH_STEP_EXECUTION_CONTEXT c ON c.STEP_EXECUTION_ID = s.STEP_EXECUTION_ID
      WHERE e.CREATE_TIME <= s.START_TIME AND s.END_TIME <= e.END_TIME AND e.LAST_UPDATED IS NOT NULL`);

    expect(rows.map((row) => Object.values(row).join(" "))).toEqual([
      'nightly 32 COMPLETED COMPLETED day string mon Y load 3 5 1 4 0 0 0 0 {"last":5}',
    ]);
  });

  test("keeps repositories with different prefixes apart", async () => {
    const { url, column, launcher } = await testBatch(dialect);
    await using other = await openRepository(url, { tablePrefix: "OTHER_" });

    await launcher.run(simple("j"));
    await new JobLauncher(other).run(simple("j"));

    expect(await column("select job_name from OTHER_JOB_INSTANCE")).toEqual(["j"]);
    await expect(openRepository(url, { tablePrefix: "x; drop table items" })).rejects.toThrow(/table prefix/);
  });

  test("works on tables made from the printed DDL", async () => {
    const { url, query } = await testDatabase(dialect);
    for (const statement of repositorySchema(dialect, { tablePrefix: "OPS_" }).split(";\n")) {
      if (statement) await query(statement);
    }

    await using repository = await openRepository(url, { tablePrefix: "OPS_" });

    expect((await new JobLauncher(repository).run(simple("j"))).status).toBe("COMPLETED");
  });

  test("refuses a newer schema, and tables that are another program's", async () => {
    const { url, query } = await testBatch(dialect);
    await query("update batch_schema set version = 99");
    await query("create table SPRING_JOB_INSTANCE (id integer)");

    await expect(openRepository(url)).rejects.toThrow(/schema version 99/);
    await expect(openRepository(url, { tablePrefix: "SPRING_" })).rejects.toThrow(/different table prefix/);
  });

  test("stores times in UTC, and every failure with its causes", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const cause = Object.assign(new RangeError("nul \0 and half \ud800"), { code: "E_INNER" });
    const throwing = tasklet("throw", () => Promise.reject(new Error("x".repeat(100_000), { cause })));
    const listeners = [{ afterJob: () => Promise.reject(new Error("the pager is down")) }];

    const { execution } = await failureOf(launcher.run(job("j", { steps: [throwing], listeners })));

    expect(await explorer.execution(execution.id)).toEqual(execution);
    expect(execution.failures).toMatchObject([
      { step: "throw", causes: [{ name: "RangeError", code: "E_INNER" }] },
      { message: "the pager is down" },
    ]);
    for (const time of [execution.createTime, execution.startTime, execution.endTime, execution.lastUpdated]) {
      expect(Math.abs(Number(time) - Date.now())).toBeLessThan(600_000);
    }
  });

  test("lists jobs, instances and executions by page and by status", async () => {
    const { launcher, explorer } = await testBatch(dialect);
    const failing = job("b", { steps: [tasklet("fail", () => Promise.reject(new Error("no")))] });
    for (const n of range(1, 3)) await launcher.run(simple("a"), { n });
    await failureOf(launcher.run(failing));
    await failureOf(launcher.run(failing));

    expect(await explorer.jobs({ limit: 1 })).toEqual({ items: ["a"], next: "a" });
    expect(await explorer.jobs({ cursor: "a" })).toEqual({ items: ["b"], next: undefined });
    const first = await explorer.executions({ job: "a", limit: 2 });
    const second = await explorer.executions({ job: "a", limit: 2, cursor: first.next });
    expect([...first.items, ...second.items].map(({ parameters }) => parameters.n)).toEqual([3, 2, 1]);
    expect(second.next).toBeUndefined();
    const [instance] = (await explorer.instances({ job: "b" })).items;
    expect((await explorer.executions({ status: "FAILED" })).items).toMatchObject([{ instance }, { instance }]);
    expect((await explorer.executions({ status: ["STOPPED", "COMPLETED"] })).items).toHaveLength(3);
    expect((await explorer.executions({ instanceId: instance?.id })).items).toHaveLength(2);
    expect(await explorer.execution(99)).toBeUndefined();
    await expect(explorer.instances({ limit: 1001 })).rejects.toThrow(/1 to 1000/);
  });

  test("lists and shows an execution whose rows are damaged", async () => {
    const { launcher, query, repository } = await testBatch(dialect);
    const { id } = await launcher.run(simple("j"), { list: [1] });
    await query("update batch_job_execution_params set parameter_value = 'rO0AB'");
    await query("update batch_step_execution_context set serialized_context = 'rO0AB'");
    const explorer = new JobExplorer(repository);

    expect((await explorer.executions()).items).toMatchObject([{ id, parameters: { list: "rO0AB" } }]);
    expect((await explorer.execution(id))?.steps[0]?.context).toEqual(new Map([["(unreadable)", "rO0AB"]]));
  });

  test.each([
    ["a function", () => ({ nested: [() => 1] }), /"bad".*function.*nested\[0\]/],
    ["an instance of a class", () => new (class Account {})(), /"bad".*instance of a class/],
    ["more than the limit", () => "x".repeat(5 * 1024 * 1024), /"bad" takes \d+ bytes.*4194304/],
  ])("fails at once, and names the key, when a context is given %s", async (_, make, message) => {
    const { launcher } = await testBatch(dialect);
    let wentOn = false;
    const storing = tasklet("store", ({ context }) => {
      context.set("bad", make());
      wentOn = true;
    });

    const { cause } = await failureOf(launcher.run(job("j", { steps: [storing] })));

    expect(cause).toBeInstanceOf(ExecutionContextError);
    expect(cause).toMatchObject({ key: "bad", message: expect.stringMatching(message) });
    expect(wentOn).toBe(false);
  });

  test("stores a value that was changed in place, and names its key if it can no longer be stored", async () => {
    const { launcher, items } = await testBatch(dialect);
    const load = step("load", { chunkSize: 2 })
      .read(numbers(4))
      .process((n, { context }) => {
        if (!context.has("seen")) context.set("seen", []);
        context.get<unknown[]>("seen")?.push(n < 4 ? n : Symbol());
        return n;
      })
      .write(insertItems);

    const { cause, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(cause).toMatchObject({ key: "seen" });
    expect(execution.steps[0]?.context.get("seen")).toEqual([1, 2]);
    expect(await items()).toEqual([1, 2]);
  });
});

test.each(["sqlite::memory:", "jobs.db", "oracle://ana:s3cret@db/x"])("refuses the database URL %s", async (url) => {
  const error = await openRepository(url).catch((thrown: unknown) => thrown);

  expect(error).toMatchObject({ code: "INVALID_DATABASE_URL", message: expect.not.stringContaining("s3cret") });
});

test("SQLite commits durably", async () => {
  const { launcher } = await testBatch("sqlite");
  const inspecting = tasklet("inspect", async ({ tx }) => {
    expect(await tx.sql`select * from pragma_journal_mode, pragma_synchronous`).toEqual([
      { journal_mode: "wal", synchronous: 2 },
    ]);
  });

  await launcher.run(job("j", { steps: [inspecting] }));
});

describePostgres("the repository on a PostgreSQL with other settings", () => {
  const withSettings = (url: string, settings: string) => {
    const changed = new URL(url);
    changed.searchParams.set("options", `${changed.searchParams.get("options")} ${settings}`);
    return changed.href;
  };

  test("still runs READ COMMITTED, durably, with ISO dates", async () => {
    const { url } = await testDatabase("postgres");
    const lax =
      "-cdefault_transaction_isolation=serializable -csynchronous_commit=off -cdatestyle=German -ctimezone=Asia/Tokyo";
    await using repository = await openRepository(withSettings(url, lax));
    const inspecting = tasklet("inspect", async ({ tx }) => {
      const rows = await tx.sql`
        select current_setting('transaction_isolation') as isolation, current_setting('synchronous_commit') as sync,
          date '2026-01-02' as day`;
      expect(rows).toEqual([{ isolation: "read committed", sync: "on", day: "2026-01-02" }]);
      await tx.sql`set search_path = pg_catalog`;
    });

    const { createTime } = await new JobLauncher(repository).run(job("j", { steps: [inspecting] }));

    expect(Math.abs(Number(createTime) - Date.now())).toBeLessThan(600_000);
  });

  test("tells an account without DDL rights what to ask for, and then needs none", async () => {
    const { url, query, column } = await testDatabase("postgres");
    const [schema] = (await column("select current_schema()")) as [string];
    await query(`create role ${schema}; grant usage on schema ${schema} to ${schema}`);
    onTestFinished(async () => {
      await query(`drop owned by ${schema}; drop role ${schema}`);
    });
    const limited = withSettings(url, `-crole=${schema}`);
    await expect(openRepository(limited)).rejects.toThrow(/batchwright schema postgres/);

    await query(repositorySchema("postgres"));
    await query(`grant select, insert, update, delete on all tables in schema ${schema} to ${schema}`);
    await query(`grant usage on all sequences in schema ${schema} to ${schema}`);
    await using repository = await openRepository(limited);

    expect((await new JobLauncher(repository).run(simple("j"))).status).toBe("COMPLETED");
  });
});
