import { job, JobLauncher, openRepository, step, type ItemWriter } from "batchwright";
import { sql, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, numbers, range, testBatch } from "../support/batch.ts";
import { onEachServer } from "../support/databases.ts";
import { faultyProxy, textOf, type Mishap } from "../support/faulty-proxy.ts";

onEachServer("with several chunks in flight", (dialect) => {
  test.each<Mishap>(["dropped", "unanswered", "late"])(
    "a commit that is %s loses and repeats nothing",
    async (mishap) => {
      const { url, items } = await testBatch(dialect);
      let processed = 0;
      let processedAtMishap = 0;
      const proxy = await faultyProxy(url, (sent) => {
        if (processedAtMishap > 0 || !/"read":600,.*"commits":4,/s.test(textOf(sent))) return undefined;
        processedAtMishap = processed;
        return mishap;
      });
      await using repository = await openRepository(proxy.url);
      const load = step("load", { chunkSize: 150 })
        .read(numbers(1800))
        .process((n) => ({ n: (processed++, n) }))
        .write(tableWriter("items"));
      const courier = setInterval(() => void proxy.deliverLate(), 150);

      await new JobLauncher(repository, { log() {} })
        .run(job("j", { steps: [load] }))
        .finally(() => clearInterval(courier));
      await proxy.deliverLate();

      expect(processedAtMishap).toBeGreaterThan(600);
      expect(await items()).toEqual(range(1, 1800));
      expect(processed).toBe(1800);
    },
  );

  test("none commits after one that has failed", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    await query("alter table items add check (n <> 500)");
    const load = step("load", { chunkSize: 150 })
      .read(numbers(1800))
      .process((n) => ({ n }))
      .write(tableWriter("items"));

    await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(await items()).toEqual(range(1, 450));
  });

  test("a writer that has something to undo for only some of them comes through a skip", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    await query("alter table items add check (n % 7 <> 0)");
    const kept: number[] = [];
    const writer: ItemWriter<number> = {
      open: () => ({
        pipelined: true,
        write(chunk, { tx }) {
          for (const n of chunk) tx.defer(sql`insert into items values (${n})`);
          for (const n of chunk.filter((each) => each % 4 === 0)) tx.onRollback((kept.push(n), () => kept.pop()));
        },
      }),
    };
    const load = step("load", { chunkSize: 1, skip: { limit: 9 } })
      .read(numbers(30))
      .write(writer);

    await launcher.run(job("j", { steps: [load] }));

    const expected = range(1, 30).filter((n) => n % 7 !== 0);
    expect(await items()).toEqual(expected);
    expect(kept).toEqual(expected.filter((n) => n % 4 === 0));
  });
});
