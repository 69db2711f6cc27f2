import { setTimeout as sleep } from "node:timers/promises";
import { job, JobExplorer, JobLauncher, openRepository, partitioned, proceed, step, tasklet } from "batchwright";
import type { ChunkStepOptions, Step } from "batchwright";
import { purge } from "batchwright/operations";
import { database, evenSplit, keyLists, sql, tableReader, tableWriter, watermark } from "batchwright/sql";
import type { KeyedPart, TableReaderOptions } from "batchwright/sql";
import Sqlite from "better-sqlite3";
import mysql from "mysql2/promise";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { describeMysql, describePostgres, onEachDatabase, onEachServer } from "../support/databases.ts";
import { letSeeTransactions, testDatabase, type Dialect } from "../support/databases.ts";
import { privateServer, privateStandby } from "../support/private-server.ts";

const RUNS = Number(process.env.BATCHWRIGHT_TEST_RUNS ?? 4);
const PATIENCE = { timeout: 50_000, interval: 20 };

/** `at` has the database's finest time, and `coarse` whole seconds, so that many rows tie. */
const COLUMNS = {
  sqlite: `id integer primary key autoincrement, at text default (strftime('%Y-%m-%d %H:%M:%f')),
    coarse text default current_timestamp`,
  postgres: "id serial primary key, at timestamptz default now(), coarse timestamp(0) default now()",
  mysql: `id integer primary key auto_increment, at timestamp(6) null default current_timestamp(6),
    coarse datetime default current_timestamp`,
};

async function connect(dialect: Dialect, url: string): Promise<(text: string) => Promise<unknown>> {
  if (dialect === "sqlite") {
    const file = new Sqlite(url.slice("sqlite:".length));
    onTestFinished(() => void file.close());
    return async (text) => file.exec(text);
  }
  const client = dialect === "postgres" ? new pg.Client(url).on("error", () => {}) : await mysql.createConnection(url);
  if (client instanceof pg.Client) await client.connect();
  onTestFinished(() => client.end().catch(() => {}));
  return (text) => (client as pg.Client).query(text);
}

/** A table of orders in one database, and a repository in another. */
async function shop(dialect: Dialect, url?: string) {
  const batch = await testBatch("sqlite");
  const source = url ?? (await letSeeTransactions(await testDatabase(dialect))).url;
  const query = await connect(dialect, source);
  if (dialect === "sqlite") await query("pragma journal_mode = wal");
  await query(`create table orders (n integer, ${COLUMNS[dialect]})`);
  const reading = (options: TableReaderOptions, stepOptions: ChunkStepOptions = {}, name = "copy") =>
    step(name, stepOptions)
      .read(tableReader<{ n: number }>("orders", { database: database(source), ...options }))
      .write(async (rows, { tx }) => {
        for (const { n } of rows) await tx.sql`insert into items values (${n})`;
      });
  let instances = 0;
  const run = (steps: Step[], instance = ++instances) => batch.launcher.run(job("sync", { steps }), { instance });
  /** Runs a new instance, and gives what it has read. */
  const next = async (...steps: Step[]) => {
    await batch.query("delete from items");
    await run(steps);
    return batch.items();
  };
  const add = (...numbers: number[]) => query(`insert into orders (n) values ${numbers.map((n) => `(${n})`).join()}`);
  return { ...batch, source, query, reading, run, next, add };
}

// Other tests have transactions open on the same servers.
const patient = (column: string) => ({ since: watermark(column, { wait: "5m" }) });

const breaks = () => Promise.reject(new Error("It breaks."));

const failing = tasklet("fail", () => {
  throw new Error("It fails.");
});

onEachDatabase("a watermark", (dialect) => {
  test.each(["id", "at", "coarse"])(
    "by %s gives each row once, under writers that commit out of order",
    { tags: "slow" },
    async (column) => {
      const { source, reading, run, items } = await shop(dialect);
      const committed: number[] = [];
      let [count, isWriting] = [0, true];
      const writers = (dialect === "sqlite" ? [7] : [3, 40, 170]).map(async (holds) => {
        const query = await connect(dialect, source);
        for (; isWriting; await sleep(10)) {
          await query("begin");
          await sleep(holds);
          const n = ++count;
          await query(`insert into orders (n) values (${n})`);
          await sleep(holds);
          await query(n % 7 === 0 ? "rollback" : "commit");
          if (n % 7 !== 0) committed.push(n);
        }
      });

      for (const turn of range(1, RUNS)) {
        const before = committed.length;
        await vi.waitUntil(() => committed.length > before + 3, PATIENCE);
        await run([reading({ since: watermark(column, { wait: turn % 2 === 0 ? "0s" : "2s" }) })]);
      }
      isWriting = false;
      await Promise.all(writers);
      await run([reading(patient(column))]);

      expect(await items()).toEqual(committed.toSorted((a, b) => a - b));
      if (dialect !== "sqlite") expect(committed).not.toEqual(await items());
    },
  );

  test("gives an insert no row twice, whichever instance fails and is restarted", async () => {
    const { source, run, add, items } = await shop(dialect);
    const copy = (options: ChunkStepOptions = {}, table = "items") =>
      step("copy", { chunkSize: 1, ...options })
        .read(tableReader("orders", { ...patient("id"), database: database(source), columns: ["n"] }))
        .write(tableWriter(table));
    await add(1, 2);
    await failureOf(run([copy({ throttle: breaks })], 100));
    await add(3);
    await expect(run([copy()], 101)).rejects.toThrow("The instance of execution 1 may have written rows");
    for (const instance of [100, 101]) await run([copy()], instance);

    // One that has committed nothing holds up no other, and is not given its rows again.
    await add(4);
    await failureOf(run([copy({}, "missing")], 102));
    await run([copy()]);
    await add(5);
    await run([copy()], 102);

    expect(await items()).toEqual(range(1, 5));
  });

  test("gives a tie that comes late, keeps its place through a purge, and refuses what it would lose", async () => {
    const { url, column } = await letSeeTransactions(await testDatabase(dialect));
    const { query, reading } = await shop(dialect, url);
    await using repository = await openRepository(url);
    await query("create table items (n integer)");
    const add = (n: number, time: string) => query(`insert into orders (n, at) values (${n}, '2001-01-01 ${time}')`);
    const run = async (options: TableReaderOptions = {}, onMismatch?: "adopt") => {
      const launcher = new JobLauncher(repository, { log: () => {}, onMismatch });
      const steps = [reading({ ...patient("at"), ...options })];
      return (await launcher.run(job("sync", { steps }), {}, { next: true })).steps[0]?.read;
    };
    await add(1, "10:00:00.001");
    await add(2, "10:00:00.002");
    expect(await run()).toBe(2);
    await add(3, "10:00:00.002");
    expect([await run(), await run()]).toEqual([1, 0]);

    await vi.waitFor(async () => {
      await purge(repository, { olderThan: "0s" });
      expect(await column("select mark_state from batch_watermark")).toEqual(["kept"]);
    }, PATIENCE);
    await add(4, "10:00:00.009");
    expect(await run()).toBe(1);
    expect(await new JobExplorer(repository).watermarks()).toMatchObject([
      {
        job: "sync",
        name: "copy",
        table: "orders",
        column: "at",
        value: expect.stringContaining(":00.009"),
        heldBy: null,
      },
    ]);

    await expect(run({ where: sql`n > ${0}` })).rejects.toThrow("under another filter");
    await add(5, "10:00:00.005");
    await expect(run()).rejects.toThrow("have appeared behind its watermark (1)");
    expect(await run({}, "adopt")).toBe(0);
    await query("insert into orders (n, at) values (6, null)");
    await expect(run()).rejects.toThrow("is null in some rows");
  });
});

onEachServer("a transaction that outlasts the wait", (dialect) => {
  test("holds the mark back, but a series of them does not for ever", async () => {
    // Only an id on PostgreSQL is out of the reach of other tests' transactions.
    const [column, url] = dialect === "postgres" ? ["id", undefined] : ["at", (await privateServer(dialect)).url];
    const { source, reading, next, add, explorer, logged } = await shop(dialect, url);
    const [first, second] = [await connect(dialect, source), await connect(dialect, source)];
    const copy = reading({ since: watermark(column, { wait: "0s" }) });
    for (const text of ["begin", "insert into orders (n) values (1)"]) await first(text);
    await add(2);

    expect(await next(copy)).toEqual([]);
    expect(await explorer.watermarks()).toMatchObject([{ value: null, heldBy: expect.stringMatching(/session \d+/) }]);
    expect(logged).toContainEqual(expect.objectContaining({ message: expect.stringContaining("left to the next") }));

    for (const text of ["begin", "insert into orders (n) values (3)"]) await second(text);
    await add(4);
    await first("commit");
    expect(await next(copy)).toEqual([1, 2]);
    await second("commit");
    expect(await next(reading(patient(column)))).toEqual([3, 4]);
  });
});

onEachServer("ids that start again", (dialect) => {
  test("are refused, where a deletion is not", async () => {
    const { query, reading, next, add } = await shop(dialect);
    const copy = reading(patient("id"));
    await add(1);
    await next(copy);
    await query("delete from orders");
    await add(2);
    expect(await next(copy)).toEqual([2]);

    await query(`truncate table orders ${dialect === "postgres" ? "restart identity" : ""}`);
    await add(3, 4, 5);
    await expect(next(copy)).rejects.toThrow("may have started again");
  });
});

onEachDatabase("a sequence that has gone back behind the mark", (dialect) => {
  test("is refused, where the deletion of the newest rows is not", async () => {
    const { query, reading, next, add } = await shop(dialect);
    if (dialect === "mysql") await query("alter table orders partition by hash (id) partitions 2");
    const copy = reading(patient("id"));
    await add(1, 2, 3);
    await next(copy);
    await query("delete from orders");
    expect(await next(copy)).toEqual([]);

    await query(
      {
        sqlite: `drop table orders; create table orders (n integer, ${COLUMNS.sqlite})`,
        postgres: "select setval('orders_id_seq', 1, false)",
        mysql: "truncate table orders",
      }[dialect],
    );
    await expect(next(copy)).rejects.toThrow("may have started again");
  });
});

describe("the mark", () => {
  test("moves only when the job and the step have completed, and a restart keeps its rows", async () => {
    const { reading, run, next, add, items, explorer } = await shop("sqlite");
    const repeating = (options: ChunkStepOptions) => {
      const plain = reading(patient("id"), { chunkSize: 1, ...options });
      return { ...plain, writer: { ...plain.writer, idempotent: true } };
    };
    const copy = repeating({});
    const breaking = (options: ChunkStepOptions) => repeating({ ...options, throttle: breaks });
    await add(1, 2);
    await failureOf(run([breaking({})], 100));
    await add(3);
    await run([copy], 100);
    expect(await items()).toEqual([1, 2]);

    await add(4);
    await failureOf(run([copy, failing], 101));
    await run([breaking({ on: { FAILED: [proceed()] } })]);
    expect(await explorer.watermarks()).toMatchObject([{ value: "2" }]);
    await add(5);
    expect(await next(copy)).toEqual([3, 4, 5]);

    await run([copy, tasklet("fail", () => {})], 101);
    expect(await next(copy)).toEqual([]);
  });

  test("refuses a restart whose rows a later instance has been told to write", async () => {
    const { reading, run, add, repository } = await shop("sqlite");
    await add(1, 2);
    const steps = [reading(patient("id"), { chunkSize: 1 })];
    await failureOf(run([reading(patient("id"), { chunkSize: 1, throttle: breaks })], 100));
    await new JobLauncher(repository, { log: () => {}, onMismatch: "adopt" }).run(job("sync", { steps }));

    await expect(run(steps, 100)).rejects.toThrow("Execution 2 has since been given this instance's rows");
  });

  test("keeps from a purge an abandoned instance that has written beyond it, until it has moved on", async () => {
    const { reading, run, add, repository, operator } = await shop("sqlite");
    const steps = [reading(patient("id"))];
    const purged = (counts: object) =>
      vi.waitFor(async () => expect(await purge(repository, { olderThan: "0s" })).toMatchObject(counts), PATIENCE);
    await add(1, 2);
    await failureOf(run([...steps, failing]));
    await operator.abandon(1);

    await purged({ instances: 0, kept: 1 });
    await expect(run(steps)).rejects.toThrow("The instance of execution 1 may have written rows");
    await new JobLauncher(repository, { log: () => {}, onMismatch: "adopt" }).run(job("sync", { steps }), {
      instance: 2,
    });
    await purged({ kept: 0 });
  });

  test("is not set on a row id that SQLite would use again", async () => {
    const { source, query, run } = await shop("sqlite");
    await query("create table plain (id integer primary key); insert into plain values (1)");
    const reader = tableReader("plain", { ...patient("id"), database: database(source) });
    await expect(
      run([
        step("copy")
          .read(reader)
          .write(() => {}),
      ]),
    ).rejects.toThrow("AUTOINCREMENT");
  });

  test("gives an insert the rows of undone instances again, and no others", async () => {
    const { source, launcher, operator, add } = await shop("sqlite");
    const copy = step("copy")
      .read(tableReader("orders", { ...patient("id"), database: database(source), columns: ["n"] }))
      .write(tableWriter("copies"));
    const create = tasklet(
      "create",
      ({ tx }) => tx.sql`create table if not exists copies (id integer primary key, n integer)`,
      {
        undo: "none",
      },
    );
    const sync = job("sync", { undoable: "1d", steps: [create, copy] });
    const run = (n: number) => add(n).then(() => launcher.run(sync, { n }));
    const undo = async ({ id }: { id: number }) => (await operator.undo(sync, id)).completion;
    const [first, second] = [await run(1), await run(2)];

    await undo(first);
    await expect(run(3)).rejects.toThrow("The instance of execution 2 may have written rows");
    await undo(second);
    expect((await run(4)).steps.at(-1)?.read).toBe(4);
  });

  test("goes back with an undo, also past a later instance", async () => {
    const { source, launcher, operator, add, explorer } = await shop("sqlite");
    const copy = step("copy")
      .read(tableReader("orders", { ...patient("id"), database: database(source), columns: ["n"] }))
      .write(tableWriter("copies", { mode: "upsert" }));
    const create = tasklet("create", ({ tx }) => tx.sql`create table if not exists copies (n integer primary key)`, {
      undo: "none",
    });
    const sync = job("sync", { undoable: "1d", steps: [create, copy] });
    const run = (n: number) => add(n).then(() => launcher.run(sync, { n }));
    const [, second] = [await run(1), await run(2), await run(3)];

    await (
      await operator.undo(sync, second.id)
    ).completion;

    expect(await explorer.watermarks()).toMatchObject([{ value: "1" }]);
    expect((await run(4)).steps.at(-1)?.read).toBe(3);
  });

  test("is chosen again after failIfEmpty, and is kept apart by name", async () => {
    const { reading, run, next, add, items } = await shop("sqlite");
    const odd = (rest: number) =>
      reading({ since: watermark("id", { name: `rest ${rest}` }), where: sql`n % 2 = ${rest}` }, { failIfEmpty: true });
    await failureOf(run([odd(1)], 100));
    await add(1, 2, 3);
    await run([odd(1)], 100);

    expect(await items()).toEqual([1, 3]);
    expect(await next(odd(0))).toEqual([2]);
  });

  test("makes an instance wait for one that is running", async () => {
    const { reading, run, add, items, logged } = await shop("sqlite");
    const hasWaited = () => logged.some(({ message }) => message.includes("waits for execution 1"));
    await add(1, 2);
    const first = run([reading(patient("id")), tasklet("linger", () => vi.waitUntil(hasWaited, PATIENCE))]);
    await vi.waitUntil(async () => (await items()).length === 2, PATIENCE);
    await add(3);

    await Promise.all([first, run([reading(patient("id"))])]);

    expect(await items()).toEqual([1, 2, 3]);
  });

  test("is shared by partitions, and does not pass a row that came after their plan", async () => {
    const { source, reading, next, add } = await shop("sqlite");
    const options = { database: database(source) };
    const divided = (by: { plan: (scope: never) => unknown }, late: number) =>
      partitioned<KeyedPart>("all", {
        workers: 2,
        by: async (scope) => {
          const plan = await by.plan(scope as never);
          await add(late);
          return plan as Record<string, KeyedPart>;
        },
        step: (partition) => reading({ ...patient("at"), partition }),
      });
    const halves = evenSplit("orders", { ...options, partitions: 2 });
    await add(1, 2, 3, 4);

    expect(await next(divided(halves, 5))).toEqual([1, 2, 3, 4, 5]);
    const listed = keyLists("orders", { ...options, key: ["n"], lists: { low: [1, 2, 3], high: [4, 5] } });
    await expect(next(divided(listed, 6))).rejects.toThrow("No partition covers some new rows");
    expect(await next(divided(halves, 7))).toEqual([6, 7]);
  });
});

describePostgres("a watermark on PostgreSQL", () => {
  test("reads up to an idle transaction, waits for a prepared one, and refuses what it cannot know", async () => {
    const flags = ["-cmax_prepared_transactions=1"];
    const primary = await privateServer("postgres", flags);
    const { source, query, reading, next, add } = await shop("postgres", primary.url);
    const [other, copy] = [await connect("postgres", source), reading({ since: watermark("at", { wait: "0s" }) })];
    await query("insert into orders (n, at) values (1, now() - interval '1 minute')");
    await other("begin");
    await add(3);
    expect(await next(copy)).toEqual([1]);
    await other("insert into orders (n) values (2); prepare transaction 'late'");
    expect(await next(copy)).toEqual([]);
    await other("commit prepared 'late'");
    expect(await next(reading(patient("at")))).toEqual([2, 3]);

    const from = (url: string, column: string) =>
      next(reading({ ...patient(column), database: database(url) }, {}, "other"));
    await query("create role plain login; grant select on orders to plain; alter sequence orders_id_seq cache 20");
    await expect(from(source.replace("batch@", "plain@"), "at")).rejects.toThrow("pg_read_all_stats");
    await expect(from(source, "id")).rejects.toThrow("CACHE 1");
    await expect(from((await privateStandby(source, "standby", flags)).url, "at")).rejects.toThrow("from the primary");
  });
});

describeMysql("a watermark on MariaDB", () => {
  test("waits for a statement that has taken its time and has yet to write", async () => {
    const { source, query, reading, next, add } = await shop("mysql");
    const [blocked, lock] = [await connect("mysql", source), `'${new URL(source).pathname}'`];
    const others = "select 1 from information_schema.processlist where db = database() and state = 'User lock'";
    await query(`do get_lock(${lock}, 0)`);
    const inserted = blocked(`insert into orders (n) values (get_lock(${lock}, 100))`);
    await vi.waitUntil(async () => ((await query(others)) as [unknown[]])[0].length > 0, PATIENCE);
    await add(2);

    expect(await next(reading({ since: watermark("at", { wait: "0s" }) }))).toEqual([]);
    await query(`do release_lock(${lock})`);
    await inserted;
    expect(await next(reading(patient("at")))).toEqual([1, 2]);
  });

  test("refuses an account that cannot see other transactions", async () => {
    const { reading, next, add } = await shop("mysql", (await testDatabase("mysql")).url);
    await add(1);
    await expect(next(reading(patient("id")))).rejects.toThrow("GRANT PROCESS");
  });
});
