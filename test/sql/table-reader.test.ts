import { job, step } from "batchwright";
import { sql, tableReader, tableWriter, type TableReaderOptions } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

onEachDatabase("tableReader", (dialect) => {
  const withSource = async (columns: string, rows: readonly string[]) => {
    const batch = await testBatch(dialect);
    await batch.query(`create table source (${columns})`);
    if (rows.length > 0) await batch.query(`insert into source values ${rows.map((row) => `(${row})`).join()}`);
    return batch;
  };

  /** Copies `n` to the items table, and fails once on the row whose `n` is `bad`. */
  const copying = (options: TableReaderOptions, chunkSize: number, bad?: number) => {
    const processed: number[] = [];
    const copy = step("copy", { chunkSize })
      .read(tableReader<{ n: number }>("source", options))
      .process(({ n }) => {
        if (n === bad) throw ((bad = undefined), new Error("no"));
        processed.push(n);
        return n;
      })
      .write(insertItems);
    return { processed, copy: job("j", { steps: [copy] }) };
  };

  test.each([
    { rows: 2, pageSize: 20, chunkSize: 1, bad: 2, resumesAt: 2 },
    { rows: 20, pageSize: 3, chunkSize: 7, bad: 16, resumesAt: 15 },
    { rows: 20, pageSize: 7, chunkSize: 3, bad: 11, resumesAt: 10 },
    { rows: 20, pageSize: 5, chunkSize: 5, bad: 20, resumesAt: 16 },
  ])(
    "resumes after the last key committed, not the last fetched: %o",
    async ({ rows, pageSize, chunkSize, bad, resumesAt }) => {
      const { launcher, items } = await withSource("n integer primary key", range(1, rows).map(String));
      const { copy, processed } = copying({ key: ["n"], pageSize }, chunkSize, bad);
      await failureOf(launcher.run(copy));
      processed.length = 0;

      await launcher.run(copy);

      expect(processed).toEqual(range(resumesAt, rows));
      expect(await items()).toEqual(range(1, rows));
    },
  );

  test("pages by keys that differ only in their microseconds or past 53 bits", async () => {
    const rows = range(1, 8).map(
      (n) => `'2026-01-15 10:00:00.00000${Math.ceil(n / 3)}', ${2n ** 60n + BigInt(n)}, ${n}`,
    );
    const { launcher, items } = await withSource("at timestamp, id bigint, n integer", rows);
    const { copy } = copying({ key: ["at", "id"], pageSize: 2 }, 1, 5);

    await failureOf(launcher.run(copy));
    await launcher.run(copy);

    expect(await items()).toEqual(range(1, 8));
  });

  test.each([
    ["repeats at the edge of a page", ["1, 1", "2, 2", "2, 3", "3, 4"], /two rows have \[2\]/],
    ["is null", ["1, 1", "null, 2"], /"id" is null/],
  ])("fails, and loses no row silently, when the key %s", async (_, rows, message) => {
    const { launcher } = await withSource("id integer, n integer", rows);

    await expect(launcher.run(copying({ key: ["id"], pageSize: 2 }, 10).copy)).rejects.toThrow(message);
  });

  test("completes on an empty table", async () => {
    const { launcher } = await withSource("n integer", []);

    expect((await launcher.run(copying({ key: ["n"] }, 10).copy)).steps).toMatchObject([{ read: 0 }]);
  });

  test("ends although the step adds to its own source", async () => {
    const { launcher, column } = await withSource("n integer primary key", range(1, 10).map(String));
    const grow = step("grow", { chunkSize: 2 })
      .read(tableReader<{ n: number }>("source", { key: ["n"], pageSize: 2 }))
      .process(({ n }) => ({ n: n + 10 }))
      .write(tableWriter("source"));

    await launcher.run(job("j", { steps: [grow] }));

    expect(await column("select n from source order by n")).toEqual(range(1, 20));
  });

  test("reads each row once while the writer changes the column that it filters on", async () => {
    const rows = range(1, 100).map((n) => `${n}, 'NEW'`);
    const { launcher, items } = await withSource("n integer primary key, status text", rows);
    let hasFailed = false;
    const settle = step("settle", { chunkSize: 10 })
      .read(tableReader<{ n: number }>("source", { key: ["n"], where: sql`status = ${"NEW"}`, pageSize: 10 }))
      .process(({ n }) => n)
      .write(async (chunk, scope) => {
        await scope.tx.sql`update source set status = 'DONE' where n in (${sql.join(chunk)})`;
        await insertItems(chunk, scope);
        if (chunk.includes(55) && !hasFailed) throw ((hasFailed = true), new Error("no"));
      });

    await failureOf(launcher.run(job("j", { steps: [settle] })));
    await launcher.run(job("j", { steps: [settle] }));

    expect(await items()).toEqual(range(1, 100));
  });
});
