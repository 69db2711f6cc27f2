import { iterableReader, job, step } from "batchwright";
import { expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";

test("a processor gets its items as they were read, with no getter called and no proxy asked", async () => {
  const { launcher } = await testBatch("sqlite");
  const touched: string[] = [];
  const proxy = new Proxy({}, { getPrototypeOf: () => (touched.push("proxy"), null) });
  const records = range(1, 999).map((id) => Object.freeze({ id }));
  const items = records.map((record) => ({
    left: [record],
    proxy,
    get lazy() {
      return touched.push("getter");
    },
  }));
  // The reader looks into the last item, to know it again on a restart.
  const last = { left: [{ id: 0 }] };
  const written: unknown[] = [];
  const copy = step("copy")
    .read(iterableReader(() => [...items, last]))
    .process(({ left }) => ({ ...left[0], keys: Reflect.ownKeys(left[0]) }))
    .write({ open: () => ({ pipelined: true, write: (chunk) => void written.push(...chunk) }) });

  await launcher.run(job("j", { steps: [copy] }));

  expect(written).toEqual([...records, ...last.left].map(({ id }) => ({ id, keys: ["id"] })));
  expect(touched).toEqual([]);
});
