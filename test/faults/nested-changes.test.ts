import { readFileSync } from "node:fs";
import { join } from "node:path";
import { iterableReader, job, step } from "batchwright";
import { jsonLinesWriter } from "batchwright/files";
import { expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

const orders = (more = {}) =>
  iterableReader(() => range(1, 4).map((id) => ({ id, lines: [{ price: { amount: id } }], ...more })));

function toCents(order) {
  order.lines.push("converted");
  return (order.lines[0].price.amount *= 100) + order.lines.length;
}

test("a writer that changes what is inside its items commits the same values beside a bad one", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table cents (n integer check (n <> 302))");
  const load = step("load", { skip: { limit: 1 } })
    .read(orders())
    .write(async (items, { tx }) => {
      for (const n of items.map(toCents)) await tx.sql`insert into cents values (${n})`;
    });

  await launcher.run(job("j", { steps: [load] }));

  expect(await column("select n from cents order by n")).toEqual([102, 202, 402]);
});

test("a processor is tried again with what was inside its item, beside a cycle and a large table", async () => {
  const { launcher } = await testBatch("sqlite");
  const cycle = { rates: Object.fromEntries(range(1, 5000).map((n) => [`rate${n}`, n])) };
  const [failed, written] = [new Set(), []];
  const load = step("load", { retry: { attempts: 2, on: () => true, backoff: { initial: "1ms" } } })
    .read(orders({ shared: Object.assign(cycle, { cycle }) }))
    .process((order) => {
      const cents = toCents(order);
      if (failed.size < failed.add(order.id).size) throw new Error("Not yet.");
      return cents;
    })
    .write((items) => written.push(...items));

  await launcher.run(job("j", { steps: [load] }));

  expect(written).toEqual([102, 202, 302, 402]);
  expect(Object.keys(cycle.rates)).toHaveLength(5000);
});

test("a processor whose first promise comes ahead of a commit is called once for each item", async () => {
  const { launcher } = await testBatch("sqlite");
  const [path, calls] = [join(scratchDirectory(), "cents.jsonl"), []];
  const load = step("load", { chunkSize: 2 })
    .read(orders())
    .process((order) => {
      calls.push(order.id);
      const priced = { cents: toCents(order) };
      return order.id === 3 ? Promise.resolve(priced) : priced;
    })
    .write(jsonLinesWriter(path));

  await launcher.run(job("j", { steps: [load] }));

  expect(calls).toEqual([1, 2, 3, 4]);
  expect(readFileSync(path, "utf8")).toBe([102, 202, 302, 402].map((cents) => `{"cents":${cents}}\n`).join(""));
});

test("a failure under concurrency leaves what other items have done to an object that they share", async () => {
  const { launcher } = await testBatch("sqlite");
  const [order, written] = [{ seen: 0 }, []];
  let othersDone;
  const waiting = new Promise((resolve) => (othersDone = resolve));
  const load = step("load", { concurrency: 4, skip: { limit: 1, on: [RangeError] } })
    .read(iterableReader(() => range(1, 3).map((id) => ({ id, order }))))
    .process(async (line) => {
      if (line.id === 1) throw await waiting.then(() => new RangeError("Late."));
      if (++line.order.seen === 2) othersDone();
      return line;
    })
    .write((lines) => written.push(...lines.map((line) => line.order.seen)));

  await launcher.run(job("j", { steps: [load] }));

  expect(written).toEqual([2, 2]);
});

test("a writer's rollback restores an object that its items share, and minds no getter that throws", async () => {
  const { launcher } = await testBatch("sqlite");
  const tally = { attempts: 0 };
  let calls = 0;
  const lazy = () => ({
    get value() {
      throw new Error("Not loaded.");
    },
  });
  const load = step("load", { retry: { attempts: 2, on: () => true, backoff: { initial: "1ms" } } })
    .read(iterableReader(() => range(1, 2).map(() => ({ tally, lazy: lazy() }))))
    .write(([first]) => {
      first.tally.attempts++;
      if (++calls === 1) throw new Error("Not yet.");
    });

  await launcher.run(job("j", { steps: [load] }));

  expect([calls, tally.attempts]).toEqual([2, 1]);
});
