import { job, step, type ChunkStepOptions } from "batchwright";
import { queryReader, sql, type Sql } from "batchwright/sql";
import { checkReader } from "batchwright/testing";
import { expect, test } from "vitest";
import { failureOf, insertItems, range } from "../support/batch.ts";
import { onEachDatabase, onEachServer } from "../support/databases.ts";
import { withTable } from "./tables.ts";

/** Copies `n` to the items table, and calls `interrupt` once, at the row whose `n` is `at`. */
function copying(query: Sql, at: number, interrupt: () => unknown, options: ChunkStepOptions = {}) {
  let hasInterrupted = false;
  const copy = step("copy", { chunkSize: 5, ...options })
    .read(queryReader<{ n: number }>(query))
    .process(async (row) => {
      if (row.n === at && !hasInterrupted) await ((hasInterrupted = true), interrupt());
      return row.n;
    })
    .write(insertItems);
  return job("j", { steps: [copy] });
}

const fail = () => Promise.reject(new Error("no"));

onEachDatabase("a query without a key", (dialect) => {
  test("conforms, with rows that repeat and are null", async () => {
    const { url } = await withTable(dialect, "n integer", ["1", "1", "null", "2", "2"]);
    const reader = () =>
      queryReader(sql`select n from t where coalesce(n, 0) < ${9} order by coalesce(n, 0)`, { pageSize: 2 });
    const expected = [null, 1, 1, 2, 2].map((n) => ({ n }));

    await expect(checkReader({ reader, expected, database: url })).resolves.toBeUndefined();
  });

  test.each([
    ["a row has gone", "delete from t where n = 2"],
    ["an early row differs", "update t set n = 0 where n = 1"],
    ["there are too few", "delete from t where n > 3"],
  ])("refuses to resume when %s", async (_, change) => {
    const { launcher, query, items } = await withTable(dialect, "n integer", range(1, 20).map(String));
    const copy = copying(sql`select n from t order by n`, 12, fail);
    await failureOf(launcher.run(copy));
    await query(change);

    await expect(launcher.run(copy)).rejects.toThrow(/has shifted: 10 rows were committed/);
    expect(await items()).toEqual(range(1, 10));
  });

  test("does not see what its own step writes", async () => {
    const { launcher, query, items } = await withTable(dialect, "n integer");
    await query(
      `insert into items values ${range(1, 30)
        .map((n) => `(${n})`)
        .join()}`,
    );

    await launcher.run(copying(sql`select n + 30 as n from items`, 0, fail));

    expect(await items()).toEqual(range(1, 60));
  });

  test("fails on bad SQL, and may change nothing", async () => {
    const { read, rows } = await withTable(dialect, "n integer", ["1"]);

    await expect(read(queryReader(sql`select nothing_here from t`))).rejects.toThrow(/nothing_here/);
    await expect(read(queryReader(sql`delete from t returning n`))).rejects.toThrow(/read.?only|syntax/i);
    expect(await rows()).toEqual([[1]]);
  });
});

onEachServer("a cursor", (dialect) => {
  test("reads and resumes a procedure", async () => {
    const { launcher, query, items } = await withTable(dialect, "n integer", range(1, 20).map(String));
    const select = "select n from t where n >= lowest order by n";
    await query(
      dialect === "mysql"
        ? `create procedure listed(lowest integer) begin ${select}; end`
        : `create procedure listed(lowest integer, inout found_rows refcursor default null) language plpgsql as $$
           begin open found_rows for ${select}; end $$`,
    );
    const copy = copying(sql`call listed(${3})`, 12, fail);

    await failureOf(launcher.run(copy));
    await launcher.run(copy);

    expect(await items()).toEqual(range(3, 20));
  });

  /** More than the sockets can hold, so that the server is still sending when its session is ended. */
  const losingSession = async (options: ChunkStepOptions) => {
    const table = await withTable(dialect, "n integer primary key", range(1, 300).map(String));
    const marker = `marker_${crypto.randomUUID().slice(0, 8)}`;
    const wide = sql`select n, repeat('x', 100000) as ${sql.id(marker)} from t order by n`;
    const endSession = async () => {
      if (dialect === "postgres") {
        return table.query(`select pg_terminate_backend(pid) from pg_locks where relation = 't'::regclass`);
      }
      const [reader] = await table.column(
        `select id from information_schema.processlist where info like '%${marker}%' and id <> connection_id()`,
      );
      return table.query(`kill ${Number(reader)}`);
    };
    return { ...table, copy: copying(wide, 12, endSession, options) };
  };

  test("fails promptly when its session is ended between two fetches, and a restart goes on", async () => {
    const { launcher, copy, items } = await losingSession({});

    await expect(launcher.run(copy)).rejects.toThrow(/connection/i);
    expect((await items()).length).toBeLessThan(300);
    await launcher.run(copy);

    expect(await items()).toEqual(range(1, 300));
  });

  test("connects again by itself in a step that retries", async () => {
    const { launcher, copy, items, logged } = await losingSession({ retry: { attempts: 2, backoff: "1ms" } });

    await launcher.run(copy);

    expect(logged).toContainEqual(expect.objectContaining({ message: expect.stringMatching(/Attempt 1 failed/) }));
    expect(await items()).toEqual(range(1, 300));
  });
});
