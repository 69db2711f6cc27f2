import { job, keysetReader, partitioned, sequenceReader, step } from "batchwright";
import { mergeReader } from "batchwright/files";
import { expect, test } from "vitest";
import { insertItems, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

const key = (n: number) => n;

test("a restart goes on after the last key, although the rows before it are gone", async () => {
  const { launcher, items } = await testBatch("sqlite");
  let [source, failsAt] = [range(1, 10), 5];
  // It gives more than it is asked for.
  const reader = keysetReader((after) => source.filter((n) => n > (after ?? 0)), { key });
  const load = step("load", { chunkSize: 3 })
    .read(reader)
    .write((numbers, scope) =>
      numbers.includes(failsAt) ? Promise.reject(new Error("down")) : insertItems(numbers, scope),
    );
  await expect(launcher.run(job("j", { steps: [load] }))).rejects.toThrow(/down/);

  [source, failsAt] = [range(4, 10), 0];
  await launcher.run(job("j", { steps: [load] }));

  expect(await items()).toEqual(range(1, 10));
});

test.each([
  ["are out of order", [2, 1], /repeat or go backwards/],
  ["come again", ["a"], /repeat or go backwards/],
  ["are dates, which lose their microseconds", [new Date(0)], /must be a string, a safe integer or a bigint/],
])("keys that %s are refused", async (_, page, message) => {
  const { launcher } = await testBatch("sqlite");
  const load = step("load")
    .read(keysetReader(() => page as number[], { key }))
    .write(() => {});

  await expect(launcher.run(job("j", { steps: [load] }))).rejects.toThrow(message);
});

test.each([
  ["a key that repeats only across the end of a page", [1, 2, 2, 3]],
  ["texts that are in no order", ["d", "b", "a", "c"]],
])("nothing commits of a source with %s", async (_, all) => {
  const { launcher } = await testBatch("sqlite");
  const written: unknown[] = [];
  const fetch = (after, limit: number) => all.filter((each) => after === undefined || each > after).slice(0, limit);
  const load = step("load", { chunkSize: 2 })
    .read(keysetReader<number>(fetch, { key }))
    .write((items) => void written.push(...items));

  await expect(launcher.run(job("j", { steps: [load] }))).rejects.toThrow(/repeat or go backwards/);
  expect(written).toEqual([]);
});

/** Reads the table `items` in a way that the step cannot see. */
function itemsReader(where: (n: number) => boolean, options = {}) {
  const fetch = async (after = 0, limit: number, { database }) => {
    const rows = await database.sql`select n from items where n > ${after} order by n`;
    return rows
      .map(({ n }) => n)
      .filter(where)
      .slice(0, limit);
  };
  return keysetReader<number>(fetch, { key, ...options });
}

onEachDatabase("a step that adds rows to its keyset", (dialect) => {
  test("reads none of them, also after a restart or in a later reader of a sequence", async () => {
    const { launcher, query, items, column } = await testBatch(dialect);
    await query("insert into items values (10), (20), (30), (40), (50), (60)");
    let failsAt = 30;
    const copy = step("copy", { chunkSize: 2 })
      .read(sequenceReader([itemsReader((n) => n < 45), itemsReader((n) => n >= 45, { tables: ["items"] })]))
      .write(async (numbers, scope) => {
        if (numbers.includes(failsAt)) throw new Error("down");
        await insertItems(
          numbers.flatMap((n) => [n + 21, n + 22, n + 23]),
          scope,
        );
      });
    await expect(launcher.run(job("j", { steps: [copy] }))).rejects.toThrow(/down/);

    failsAt = 0;
    await launcher.run(job("j", { steps: [copy] }));

    const expected = range(1, 6).flatMap((n) => [0, 21, 22, 23].map((more) => 10 * n + more));
    expect(await items()).toEqual(expected.sort((a, b) => a - b));
    expect(await column("select row_key from BATCH_KEY_SNAPSHOT")).toEqual([]);
  });
});

test("where no snapshot would be right, the step is refused unless `tables` rules its own rows out", async () => {
  const { launcher, query, items } = await testBatch("sqlite");
  const load = (reader) => step("s").read<number>(reader).write(insertItems);
  const service = (n: number, options = {}) => keysetReader((after) => (after ? [] : [n]), { key, ...options });
  const inParts = (options) =>
    partitioned("p", { by: () => ({ a: { n: 1 }, b: { n: 2 } }), step: ({ n }) => load(service(n, options)) });
  const merged = load(mergeReader([service(3), service(4)], { by: [{ number: key }] }));
  await query("create table others (n integer)");

  await expect(launcher.run(job("a", { steps: [inParts({})] }))).rejects.toThrow(/could read those of another/);
  await expect(launcher.run(job("b", { steps: [merged] }))).rejects.toThrow(/a `source` of its own/);
  await launcher.run(job("c", { steps: [inParts({ tables: [] })] }));
  await launcher.run(job("d", { steps: [inParts({ tables: ["others"] })] }));

  expect(await items()).toEqual([1, 1, 2, 2]);
});
