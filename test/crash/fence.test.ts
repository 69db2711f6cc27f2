import { join } from "node:path";
import { job, step, type ItemWriter, type WriteFunction } from "batchwright";
import { csvWriter } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";

// An owner that wakes may learn from its heartbeat that it was replaced, or may get to its commit first. Here the lease
// is left alone and only the checkpoint changes hands, so that nothing but the fence can hold the commit back.

type Item = { n: number };

/** Loads 1 to 6 in pairs, calls `overtake` before the second pair commits, and notes what is processed. */
function overtaken(writer: ItemWriter<Item> | WriteFunction<Item>, overtake: () => Promise<unknown>) {
  const processed: number[] = [];
  const load = step("load", { chunkSize: 2 })
    .read(numbers(6))
    .process(async (n) => {
      if (processed.push(n) === 4) await overtake();
      return { n };
    })
    .write(writer);
  return { job: job("j", { steps: [load] }), processed };
}

/** The second pair's commit is refused once, and made again from the results in hand. */
const REFUSED_ONCE = { steps: [{ commits: 3, rollbacks: 1, written: 6 }] };

onEachDatabase("a chunk whose checkpoint has been claimed meanwhile", (dialect) => {
  const writers = {
    tableWriter: () => tableWriter<Item>("items"),
    "tx.sql": (): WriteFunction<Item> => (items, scope) =>
      insertItems(
        items.map(({ n }) => n),
        scope,
      ),
  };

  test.each(Object.entries(writers))("commits none of the rows of %s", async (_, writer) => {
    const { launcher, query, items } = await testBatch(dialect);
    const { job, processed } = overtaken(writer(), () => query("update batch_checkpoint set epoch = epoch + 1"));

    expect(await launcher.run(job)).toMatchObject(REFUSED_ONCE);

    expect([processed, await items()]).toEqual([range(1, 6), range(1, 6)]);
  });

  test("is not taken for committed when it only wrote to a file", async () => {
    const { launcher, query } = await testBatch(dialect);
    const writer = csvWriter<Item>(join(scratchDirectory(), "out.csv"));
    const { job, processed } = overtaken(writer, () => query("update batch_checkpoint set epoch = epoch + 1"));

    expect(await launcher.run(job)).toMatchObject(REFUSED_ONCE);

    expect(processed).toEqual(range(1, 6));
  });

  test("commits nothing in a business database", async () => {
    const [{ launcher }, { url, query, column }] = [await testBatch("sqlite"), await testDatabase(dialect)];
    await query("create table items (n integer)");
    const writer = tableWriter<Item>("items", { database: database(url) });
    const { job, processed } = overtaken(writer, () => query("update batch_target_checkpoint set epoch = epoch + 1"));

    expect(await launcher.run(job)).toMatchObject(REFUSED_ONCE);

    expect([processed, await column("select n from items order by n")]).toEqual([range(1, 6), range(1, 6)]);
  });
});

describePostgres("a run of commits that hold nothing but the checkpoint", () => {
  test("reports none that missed it", async () => {
    const { launcher, query, column } = await testBatch("postgres");
    // A trigger raises the epoch, so that the next commit follows it without a pause.
    await query(`create function claim() returns trigger language plpgsql as
      'begin new.epoch := new.epoch + 1; return new; end'`);
    await query(`create trigger claim before update on batch_checkpoint for each row
      when (new.seq > old.seq and new.seq % 100 = 0) execute function claim()`);
    const reported: number[] = [];
    const load = step("load", {
      chunkSize: 1,
      listeners: [{ afterChunk: ({ totals }) => void reported.push(totals.read) }],
    });

    await launcher.run(job("j", { steps: [load.read(numbers(650)).write(() => {})] }));

    expect(reported).toEqual(range(1, 650));
    expect((await column("select epoch from batch_checkpoint"))[0]).toBeGreaterThan(2);
  });
});
