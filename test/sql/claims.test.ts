import { job, JobLauncher, openRepository, step, ValidationError } from "batchwright";
import { claimingReader, database, indicatorReader, sql, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, range } from "../support/batch.ts";
import { describeMysql, onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";
import { testProject } from "../support/processes.ts";
import { withTable } from "./tables.ts";

const TIME = { sqlite: "text", postgres: "timestamptz", mysql: "datetime(6)" };
const columnsOn = (dialect: Dialect) =>
  `n integer primary key, status varchar(10), total integer, locked_by varchar(36), locked_at ${TIME[dialect]}`;

async function withRows(dialect: Dialect, count: number, status = "new") {
  const table = await withTable(
    dialect,
    columnsOn(dialect),
    range(1, count).map((n) => `${n}, '${status}', 0, null, null`),
  );
  return {
    ...table,
    having: (condition: string) => table.column(`select n from t where ${condition} order by n`),
    waits: () => expect.poll(() => table.logged.some(({ message }) => message.startsWith("Waiting"))).toBe(true),
  };
}

interface Work {
  n: number;
  total: number;
}

const addOne = (row: Work) => ({ ...row, total: row.total + 1 });
const updating = (reader, process: (row: Work) => Work | null | Promise<Work>, name = "j", options = {}) =>
  job(name, {
    steps: [
      step("s", { chunkSize: 5, ...options })
        .read<Work>(reader)
        .process(process)
        .write(tableWriter("t", { mode: "update" })),
    ],
  });

onEachDatabase("indicatorReader", (dialect) => {
  test("marks written and filtered rows done and skipped ones error, and leaves the others", async () => {
    const { launcher, query, having } = await withRows(dialect, 12, "N");
    await query("update t set status = 'hold' where n = 2");
    const reader = indicatorReader("t", { where: sql`n <> 3`, values: { new: "N", done: "Y" } });
    const process = (row: Work) => {
      if (row.n === 7) throw new ValidationError("no");
      return row.n === 8 ? null : row.n === 11 ? { ...row, total: Number.NaN } : addOne(row);
    };

    await launcher.run(updating(reader, process, "j", { skip: { limit: 2 } }));

    expect(await having("status = 'error'")).toEqual([7, 11]);
    expect(await having("status = 'Y'")).toEqual([1, 4, 5, 6, 8, 9, 10, 12]);
    expect(await having("total = 0")).toEqual([2, 3, 7, 8, 11]);
    expect(await having("locked_by is not null or locked_at is not null")).toEqual([]);
  });

  test("gives its rows back when the step fails, and leaves later rows to another instance", async () => {
    const { launcher, query, having } = await withRows(dialect, 20);
    await failureOf(
      launcher.run(
        updating(indicatorReader("t"), (row) => (row.n === 7 ? Promise.reject(new Error("no")) : addOne(row))),
      ),
    );
    expect(await having("status = 'new' and locked_by is null")).toEqual(range(6, 20));
    await query("insert into t (n, status, total) values (21, 'new', 0)");

    await launcher.run(updating(indicatorReader("t"), addOne));

    expect(await having("status = 'done' and total = 1")).toEqual(range(1, 20));
  });

  test("commits nothing for a row whose claim has passed to another", async () => {
    const { launcher, query, having } = await withRows(dialect, 10);
    let isTaken = false;
    const process = async (row: Work) => {
      if (!isTaken)
        await ((isTaken = true), query("update t set status = 'done', total = 50, locked_by = null where n = 2"));
      return addOne(row);
    };

    await launcher.run(updating(indicatorReader("t"), process));

    expect(await having("total = 50")).toEqual([2]);
    expect(await having("status = 'done' and total = 1")).toEqual([1, ...range(3, 10)]);
  });

  test("renews its claims while a chunk is slow", async () => {
    const { launcher, column } = await withRows(dialect, 1);
    const lockedAt = async () => JSON.stringify(await column("select locked_at from t"));
    const process = async (row: Work) => {
      await expect.poll(lockedAt).not.toBe(await lockedAt());
      return row;
    };

    await launcher.run(updating(indicatorReader("t", { timeout: "80ms" }), process));

    expect(await column("select status from t")).toEqual(["done"]);
  });

  test("refuses a table in another database than its step writes to", async () => {
    const { launcher } = await withRows(dialect, 1);
    const other = await testDatabase("sqlite");

    await expect(
      launcher.run(updating(indicatorReader("t", { database: database(other.url) }), addOne)),
    ).rejects.toThrow(/must write to the same database/);
  });

  test(
    "lets four processes handle each of 100,000 rows once, although one is killed",
    { tags: "slow" },
    async () => {
      const { url, query, column } = await withTable(dialect, columnsOn(dialect));
      await query("create table digits (d integer)");
      await query(
        `insert into digits values ${range(0, 9)
          .map((d) => `(${d})`)
          .join()}`,
      );
      await query(`insert into t (n, status) select a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d, 'new'
      from digits a, digits b, digits c, digits d, digits e`);
      const { start } = testProject({ "job.js": WORKER }, { BATCHWRIGHT_DB: url });

      const victim = start("run job.js worker=victim");
      await victim.printed(/stuck/);
      const others = ["a", "b", "c"].map((worker) => start(`run job.js worker=${worker}`));
      await victim.end("SIGKILL");

      expect((await Promise.all(others.map(({ ended }) => ended))).map(({ code }) => code)).toEqual([0, 0, 0]);
      expect(await query("select count(*) as n, count(distinct n) as different from items")).toEqual([
        { n: 100_000, different: 100_000 },
      ]);
      expect(await column("select distinct status from t")).toEqual(["done"]);
    },
    180_000,
  );
});

const WORKER = `
  import { job, step } from "batchwright";
  import { indicatorReader, tableWriter } from "batchwright/sql";

  export default job("work", {
    steps: ({ worker }) => [
      step("work")
        .read(indicatorReader("t", { timeout: "2s" }))
        .process(async ({ n }) => {
          if (worker === "victim" && n === 2500) await new Promise(() => console.error("stuck"));
          return { n };
        })
        .write(tableWriter("items")),
    ],
  });`;

onEachDatabase("claimingReader", (dialect) => {
  test("holds its rows while they are processed, and waits for a row that an online user holds", async () => {
    const { launcher, query, having, waits } = await withRows(dialect, 10);
    await query("update t set locked_by = 'ana', locked_at = current_timestamp where n = 4");
    const unheld: unknown[] = [];
    const process = async (row: Work) => (
      unheld.push(...(await having(`n = ${row.n} and locked_by is null`))),
      addOne(row)
    );

    const running = launcher.run(updating(claimingReader("t"), process));
    await waits();
    await expect.poll(() => having("total = 1")).toEqual([1, 2, 3]);
    await query("update t set total = 50, locked_by = null, locked_at = null where n = 4");
    await running;

    expect(unheld).toEqual([]);
    expect(await having("total = 51")).toEqual([4]);
    expect(await having("total > 0 and locked_by is null")).toEqual(range(1, 10));
  });

  test("takes over a claim that has lapsed, and resumes after a failure", async () => {
    const { launcher, query, having } = await withRows(dialect, 20);
    await query("update t set locked_by = 'ana', locked_at = '2020-01-15 10:00:00' where n = 4");
    await failureOf(
      launcher.run(
        updating(claimingReader("t"), (row) => (row.n === 12 ? Promise.reject(new Error("no")) : addOne(row))),
      ),
    );
    expect(await having("locked_by is not null")).toEqual([]);

    await launcher.run(updating(claimingReader("t"), addOne));

    expect(await having("total = 1")).toEqual(range(1, 20));
  });

  test("lets two jobs update the same rows at once, and loses neither's change", async () => {
    const { launcher, having } = await withRows(dialect, 100);

    await Promise.all(["a", "b"].map((name) => launcher.run(updating(claimingReader("t"), addOne, name))));

    expect(await having("total = 2")).toEqual(range(1, 100));
  });
});

describeMysql("indicatorReader behind a faulty connection", () => {
  test("handles the rows of a claim whose commit arrives after it was given up for lost", async () => {
    const { url, having } = await withRows("mysql", 10);
    let state: "reading" | "claiming" | "lost" = "reading";
    const proxy = await faultyProxy(url, (message) => {
      if (state === "reading" && message.includes("skip locked")) state = "claiming";
      if (state !== "claiming" || !/\bcommit\b/i.test(message.toString())) return undefined;
      state = "lost";
      return "late";
    });
    await using repository = await openRepository(proxy.url);
    const process = async (row: Work) => (await proxy.deliverLate(), addOne(row));

    await new JobLauncher(repository, { log() {} }).run(updating(indicatorReader("t"), process));

    expect(state).toBe("lost");
    expect(await having("status = 'done' and total = 1")).toEqual(range(1, 10));
  });
});

const PARTITIONS = `
  import { job, partitioned, step } from "batchwright";
  import { indicatorReader, sharedClaims, tableWriter } from "batchwright/sql";

  const { WORKERS } = process.env;

  export default job("work", {
    steps: [
      partitioned("all", {
        by: sharedClaims({ partitions: 2 }),
        workers: Number(WORKERS),
        step: () =>
          step("work", { chunkSize: 5 })
            .read(indicatorReader("t"))
            .process(async ({ n }) => {
              if (WORKERS === "2") await new Promise(() => console.error("holding"));
              return { n };
            })
            .write(tableWriter("items")),
      }),
    ],
  });`;

onEachDatabase("partitions that share claims", (dialect) => {
  test("do not wait for those of a killed partition when they restart with fewer workers", async () => {
    const { url, column } = await withRows(dialect, 200);
    const { start, cli } = testProject({ "job.js": PARTITIONS }, { BATCHWRIGHT_DB: url });
    const victim = start("run job.js", { env: { WORKERS: "2" } });
    await victim.printed(/holding[^]*holding/);
    await victim.end("SIGKILL");

    // Claims lapse after five minutes, which is longer than the test may take.
    expect((await cli("run job.js", { env: { WORKERS: "1" } })).code).toBe(0);

    expect(await column("select n from items order by n")).toEqual(range(1, 200));
    expect(await column("select distinct status from t")).toEqual(["done"]);
  });
});
