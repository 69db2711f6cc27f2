import { job, keysetReader, step } from "batchwright";
import { expect, test } from "vitest";
import { insertItems, range, testBatch } from "../support/batch.ts";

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
