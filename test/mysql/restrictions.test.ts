import { job, JobLauncher, openRepository, tasklet } from "batchwright";
import { sql, tableReader, tableWriter } from "batchwright/sql";
import { expect, onTestFinished, test } from "vitest";
import { withTable } from "../sql/tables.ts";
import { describeMysql, testDatabase } from "../support/databases.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";

/** As on MySQL 8, max_error_count cannot be set: the proxy puts a variable in its place that MariaDB guards too. */
async function withFewWarnings() {
  const { url, query, column } = await testDatabase("mysql");
  await query("create table t (id integer primary key, code char(2))");
  await query(
    "insert into t with recursive n (n) as (select 1 union all select n + 1 from n where n < 50) select a.n * 50 + b.n, 'a' from n a, n b",
  );
  let refusals = 0;
  const proxy = await faultyProxy(url, (sent) => {
    for (let at; (at = sent.indexOf("max_error_count")) >= 0; refusals++) sent.write("sql_log_bin    ", at);
    return undefined;
  });
  const repository = await openRepository(proxy.url);
  onTestFinished(() => repository.close());
  expect(refusals).toBeGreaterThan(0);
  const run = (text: string) =>
    new JobLauncher(repository, { log() {} }).run(
      job("j", { steps: [tasklet("insert", ({ tx }) => tx.sql`${sql.raw(text)}`.then(() => undefined))] }),
    );
  return { run, column };
}

describeMysql("an account that may not set max_error_count", () => {
  test("runs jobs, and passes over more duplicates than the server lists", async () => {
    const { run, column } = await withFewWarnings();

    await run("insert ignore into t select id, 'b' from t union all select 0, 'b'");

    expect(await column("select id from t where code = 'b'")).toEqual([0]);
  });

  test("does not store a clipped value whose warning is not listed", async () => {
    const { run, column } = await withFewWarnings();

    await expect(
      run("insert ignore into t select id, 'b' from t union all select 0, 'long' order by 1 desc"),
    ).rejects.toThrow(/gave 2501 warnings, and the server lists only/);
    expect(await column("select code from t where id = 0")).toEqual([]);
  });
});

describeMysql("a table with invisible columns", () => {
  test("is read by the key that the server generated, which is not in its items", async () => {
    const columns = "my_row_id bigint unsigned auto_increment invisible primary key, n integer";
    const { read } = await withTable("mysql", columns, ["7", "7", "5"]);

    expect(await read(tableReader("t", { pageSize: 2 }))).toEqual([{ n: 7 }, { n: 7 }, { n: 5 }]);
  });

  test("gives every other column", async () => {
    const { read, query } = await withTable(
      "mysql",
      "id integer invisible default 0 primary key, n integer, note text invisible",
    );
    await query("insert into t (id, n, note) values (2, 7, 'b'), (1, 5, 'a')");

    expect(await read(tableReader("t", { pageSize: 1 }))).toEqual([
      { id: 1, n: 5, note: "a" },
      { id: 2, n: 7, note: "b" },
    ]);
  });

  test("gives them to `onConflict` too", async () => {
    const { write, query } = await withTable("mysql", "id integer primary key, n integer, version integer invisible");
    await query("insert into t (id, n, version) values (1, 5, 2)");
    const onConflict = (current) => ({ ...current, n: current.n + 1 });

    await write([{ id: 1, n: 1, version: 1 }], tableWriter("t", { mode: "update", version: "version", onConflict }));

    expect(await query("select n, version from t")).toEqual([{ n: 6, version: 3 }]);
  });
});

describeMysql("a view with a check option", () => {
  test("lets a row that is outside it be skipped", async () => {
    const { query, write, rows } = await withTable("mysql", "n integer");
    await query("create view v as select n from t where n > 0 with check option");

    await write([{ n: 1 }, { n: -1 }, { n: 2 }], tableWriter("v"), { skip: { limit: 1 } });

    expect(await rows()).toEqual([[1], [2]]);
  });
});
