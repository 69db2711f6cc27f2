import { setTimeout as sleep } from "node:timers/promises";
import { job, JobLauncher, openRepository, step, tasklet, type WriteScope } from "batchwright";
import { database, queryReader, sql, tableWriter } from "batchwright/sql";
import mysql from "mysql2/promise";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describeMysql, describePostgres, testDatabase, type Dialect } from "../support/databases.ts";
import { privatePooler } from "../support/private-server.ts";

type Run = (scope: WriteScope, text: string) => unknown;

const bySql: Run = ({ tx }, text) => tx.sql`${sql.raw(text)}`;
const byDefer: Run = ({ tx }, text) => tx.defer(sql.raw(text));
const byConnection: Run = ({ tx }, text) => {
  const connection = tx.connection as { query?(text: string): unknown; prepare(text: string): { run(): unknown } };
  return connection.query ? connection.query(text) : connection.prepare(text).run();
};

/** A statement that changes the session, and an expression that shows whether it is in force. */
const CHANGES: Record<Dialect, readonly (readonly [change: string, probe: string])[]> = {
  sqlite: [
    ["pragma case_sensitive_like = on", "'a' like 'A'"],
    ["pragma query_only = on", "(select query_only from pragma_query_only)"],
    ["create temp table scratch (n integer)", "(select count(*) from sqlite_temp_schema)"],
    ["attach ':memory:' as other", "(select count(*) from pragma_database_list where name = 'other')"],
  ],
  postgres: [
    ["set search_path = pg_catalog", "current_setting('search_path')"],
    ["set role pg_monitor", "current_user::text"],
    ["set session authorization pg_monitor", "session_user::text"],
    ["select set_config('app.tenant', '7', false)", "current_setting('app.tenant', true)"],
    ["select hidden()", "current_setting('work_mem')"],
    ["create temp table scratch (n integer)", "to_regclass('pg_temp.scratch')::text"],
    ["prepare mine as select 1", "(select count(*) from pg_prepared_statements where name = 'mine')"],
  ],
  mysql: [
    ["set timestamp = 1000", "now() < '1971-01-01'"],
    ["do @mine := 7", "@mine"],
    ["call hidden()", "@@foreign_key_checks"],
  ],
};

/** A routine that changes the session, which no reading of the statement that calls it can tell. */
const HIDDEN = {
  sqlite: "select 1",
  postgres: "create function hidden() returns text language sql as $$ select set_config('work_mem', '77MB', false) $$",
  mysql: "create procedure hidden() set foreign_key_checks = 0",
};

/** Makes each change in each chunk, and checks that it holds in that call and in no later one. */
async function expectChangesToEnd(dialect: Dialect, launcher: JobLauncher, run: Run, pool?: object) {
  const options = pool ? { database: database(pool) } : {};
  for (const [index, [change, probe]] of CHANGES[dialect].entries()) {
    const look = async ({ tx }: WriteScope) => (await tx.sql`select ${sql.raw(probe)} as seen`)[0]?.seen;
    const [before, after]: [unknown[], unknown[]] = [[], []];
    const changing = step("change", { chunkSize: 1, ...options })
      .read(numbers(2))
      .write(async (_items, scope) => {
        before.push(await look(scope));
        await run(scope, change);
        if (run !== byDefer) after.push(await look(scope));
      });
    const later = tasklet("later", async (scope) => void before.push(await look(scope)), options);

    await launcher.run(job(`j${index}`, { steps: [changing, later] }));

    expect(before, change).toEqual([before[0], before[0], before[0]]);
    expect(after, change).not.toContain(before[0]);
  }
}

function settingsEndOn(dialect: Dialect) {
  test.each([
    ["tx.sql", bySql],
    ["tx.defer", byDefer],
    ["tx.connection", byConnection],
  ])("ends with its transaction when made through %s", async (_name, run) => {
    const { launcher, query } = await testBatch(dialect);
    await query(HIDDEN[dialect]);

    await expectChangesToEnd(dialect, launcher, run);
  });

  test("does not outlast a rollback or a look-up", async () => {
    const { launcher } = await testBatch(dialect);
    const [change, probe] = {
      sqlite: ["pragma case_sensitive_like = on", "'a' like 'A'"],
      postgres: ["set work_mem = '77MB'", "current_setting('work_mem')"],
      mysql: ["set @mine = 7", "@mine"],
    }[dialect].map(sql.raw);
    const seen: unknown[] = [];
    const changing = tasklet("change", async ({ tx, database: lookUp }) => {
      seen.push(...(await lookUp.sql`select ${probe} as seen`));
      await lookUp.sql`${change}`;
      seen.push(...(await lookUp.sql`select ${probe} as seen`), ...(await tx.sql`select ${probe} as seen`));
      await tx.sql`${change}`;
      if (seen.length === 3) throw new Error("down");
    });

    await failureOf(launcher.run(job("j", { steps: [changing] })));
    await launcher.run(job("j", { steps: [changing] }));

    expect(seen).toEqual(Array(6).fill(seen[0]));
  });
}

function withOptions(url: string, settings: string) {
  const changed = new URL(url);
  changed.searchParams.set("options", `${changed.searchParams.get("options")} ${settings}`);
  return changed.href;
}

describe("a session setting on SQLite", () => settingsEndOn("sqlite"));

describeMysql("a session setting on MySQL", () => {
  settingsEndOn("mysql");

  test("ends with its transaction on the application's pool", async () => {
    const [{ launcher }, target] = [await testBatch("sqlite"), await testDatabase("mysql")];
    await target.query(HIDDEN.mysql);
    const pool = mysql.createPool({ uri: target.url, charset: "utf8mb4" });
    onTestFinished(() => pool.end());

    await expectChangesToEnd("mysql", launcher, bySql, pool);
  });

  test("does not reach the checkpoint's statements", async () => {
    const { launcher, column } = await testBatch("mysql");
    const seen: unknown[] = [];
    const load = step("load", { chunkSize: 1 })
      .read(numbers(2))
      .write(async (_items, { tx }) => {
        seen.push(...(await column("select count(*) from BATCH_STEP_EXECUTION where last_updated < '1971-01-01'")));
        await tx.sql`set timestamp = 1000`;
      });

    await launcher.run(job("j", { steps: [load] }));

    expect(seen).toEqual([0, 0]);
  });
});

describePostgres("a session setting on PostgreSQL", () => {
  settingsEndOn("postgres");

  test("ends with its transaction on the application's pool, which keeps its own settings", async () => {
    const [{ launcher }, target] = [await testBatch("sqlite"), await testDatabase("postgres")];
    await target.query(HIDDEN.postgres);
    const pool = new pg.Pool({ connectionString: target.url, max: 3 });
    pool.on("connect", (client) => void client.query("set work_mem = '5MB'; set app.region = 'north'"));
    onTestFinished(() => pool.end());

    await expectChangesToEnd("postgres", launcher, bySql, pool);

    const own = "select current_setting('work_mem') as memory, current_setting('app.region') as region";
    const answers = await Promise.all(range(1, 3).map(() => pool.query(own)));
    expect(answers.flatMap(({ rows }) => rows)).toEqual(range(1, 3).map(() => ({ memory: "5MB", region: "north" })));
  });

  test("is not left in a pooler's session", async () => {
    const pooled = await privatePooler((await testDatabase("postgres")).url, 1);
    await using repository = await openRepository(pooled);
    const seen: unknown[] = [];
    const load = step("load", { chunkSize: 1 })
      .read(numbers(3))
      .write(async (_items, { tx }) => {
        seen.push(...(await tx.sql`select current_setting('work_mem') as memory, current_schema() as schema`));
        await tx.sql`set work_mem = '77MB'; set search_path = pg_catalog`;
      });

    await new JobLauncher(repository, { log() {} }).run(job("j", { steps: [load] }));

    expect(seen).toEqual(Array(3).fill(seen[0]));
  });

  test("holds for deferred triggers and onSkip, while rejects are stored under the repository's role", async () => {
    const { launcher, query, column } = await testBatch("postgres");
    const [schema] = await column("select current_schema()");
    await query(`
      create table audit (who text);
      grant usage on schema ${String(schema)} to pg_monitor;
      grant insert on items, audit to pg_monitor;
      create function note() returns trigger language plpgsql as $$
        begin insert into audit values (current_user || ' ' || current_setting('app.who')); return null; end $$;
      create constraint trigger noting after insert on items initially deferred for each row execute function note()`);
    const onSkip = (_skip: unknown, { tx }: WriteScope) => tx.sql`insert into audit values (current_user)`;
    const load = step("load", { skip: { limit: 1, on: [RangeError] }, listeners: [{ onSkip }] })
      .read(numbers(2))
      .process((n) => (n === 1 ? n : Promise.reject(new RangeError("too large"))))
      .write(async (items, scope) => {
        await scope.tx.sql`set local role pg_monitor; set local app.who = 'ana'`;
        await insertItems(items, scope);
      });

    await launcher.run(job("j", { steps: [load] }));

    expect(await column("select who from audit order by who")).toEqual(["pg_monitor", "pg_monitor ana"]);
    expect(await column("select count(*)::int from batch_reject")).toEqual([1]);
  });

  test("costs no round trip of its own, and no new connection", async () => {
    const [{ launcher }, target] = [await testBatch("sqlite"), await testDatabase("postgres")];
    const pool = new pg.Pool({ connectionString: target.url, max: 3 });
    onTestFinished(() => pool.end());
    let answers = 0;
    pool.on("connect", (client) => client.connection.on("readyForQuery", () => answers++));
    const seen: number[] = [];
    const load = step("load", { chunkSize: 1, database: database(pool) })
      .read(numbers(8))
      .write(async (_items, { tx }) => {
        await tx.sql`select set_config('app.who', ${"ana"}, true)`;
        seen.push(answers);
      });

    await launcher.run(job("j", { steps: [load] }));

    // One for the statement, and one for the commit. Now and then the repository makes some of its own.
    expect(Math.min(...seen.slice(1).map((count, at) => count - (seen[at] as number)))).toBe(2);
  });
});

describePostgres("a PostgreSQL that ends idle transactions", () => {
  async function impatient() {
    const target = await testDatabase("postgres");
    const url = withOptions(target.url, "-cidle_in_transaction_session_timeout=300");
    const repository = await openRepository(url, { retryFor: "1s" });
    onTestFinished(() => repository.close());
    await target.query("create table items (n integer)");
    return { ...target, launcher: new JobLauncher(repository, { log() {} }) };
  }

  test("leaves a cursor open while its rows are processed", async () => {
    const { launcher, column } = await impatient();
    const copy = step("copy", { chunkSize: 2 })
      .read(queryReader<{ n: number }>(sql`select generate_series(1, 20) as n`, { pageSize: 2 }))
      .process((row) => (row.n === 3 ? sleep(900, row) : row))
      .write(tableWriter("items"));

    await launcher.run(job("j", { steps: [copy] }));

    expect(await column("select n from items order by n")).toEqual(range(1, 20));
  });

  test.each([
    ["tx.sql", (scope: WriteScope) => bySql(scope, "select 1")],
    ["tx.connection", (scope: WriteScope) => byConnection(scope, "select 1")],
    ["the commit", () => undefined],
  ])("has its reason reported by %s", async (_name, next) => {
    const { launcher, column } = await impatient();
    const idle = tasklet("idle", async (scope) => {
      const [{ pid } = { pid: 0 }] = await scope.tx.sql<{ pid: number }>`select pg_backend_pid() as pid`;
      await expect.poll(() => column(`select pid from pg_stat_activity where pid = ${pid}`)).toEqual([]);
      await next(scope);
    });

    const { message } = await failureOf(launcher.run(job("j", { steps: [idle] })));

    expect(message).toMatch(/idle-in-transaction timeout/);
  });
});

describeMysql("a MySQL that ends idle sessions", () => {
  async function impatient() {
    const [{ launcher }, target] = [await testBatch("sqlite", { retryFor: "1s" }), await testDatabase("mysql")];
    const pool = mysql.createPool({ uri: target.url, charset: "utf8mb4" });
    pool.pool.on("connection", (connection) => void connection.query("set wait_timeout = 1"));
    onTestFinished(() => pool.end().catch(() => undefined));
    return { ...target, launcher, options: { database: database(pool) } };
  }

  test("leaves a cursor open while its rows are processed", async () => {
    const { launcher, options } = await impatient();
    const digits = sql.raw(
      range(1, 20)
        .map((n) => `select ${n} as n`)
        .join(" union all "),
    );
    const seen: number[] = [];
    const copy = step("copy", { chunkSize: 2 })
      .read(queryReader<{ n: number }>(digits, { pageSize: 2, ...options }))
      .process((row) => (row.n === 3 ? sleep(2000, row) : row))
      .write((rows) => void seen.push(...rows.map(({ n }) => n)));

    await launcher.run(job("j", { steps: [copy] }));

    expect(seen).toEqual(range(1, 20));
  });

  test("is named as the likely cause of a lost connection", async () => {
    const { launcher, options, column } = await impatient();
    const wait = async ({ tx }: WriteScope) => {
      const [{ id } = { id: 0 }] = await tx.sql<{ id: number }>`select connection_id() as id`;
      await expect.poll(() => column(`select id from information_schema.processlist where id = ${id}`)).toEqual([]);
      await tx.sql`select 1`;
    };

    const { message } = await failureOf(launcher.run(job("j", { steps: [tasklet("idle", wait, options)] })));

    expect(message).toMatch(/wait_timeout/);
  });
});
