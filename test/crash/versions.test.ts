import { job, openRepository, repositorySchema, step } from "batchwright";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, testBatch } from "../support/batch.ts";
import { describeMysql, testDatabase } from "../support/databases.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";

test("a checkpoint of a later version is refused, and not taken for a fresh start", async () => {
  const { launcher, query, items } = await testBatch("sqlite");
  const loading = (failAt: number) =>
    job("j", {
      steps: [
        step("load", { chunkSize: 1 })
          .read(numbers(3))
          .process((n) => (expect(n).not.toBe(failAt), n))
          .write(insertItems),
      ],
    });
  await failureOf(launcher.run(loading(2)));
  await query(`update batch_checkpoint set state = replace(state, '"version":1', '"version":2')`);

  await expect(launcher.run(loading(0))).rejects.toThrow(/Upgrade Batchwright/);
  expect(await items()).toEqual([1]);
});

test("SQLite is a version whose log is safe between connections", async () => {
  const [version] = await (await testDatabase("sqlite")).column("select sqlite_version()");

  expect(String(version).localeCompare("3.51.3", "en", { numeric: true })).toBeGreaterThanOrEqual(0);
});

describeMysql("on MySQL, where each statement of a migration commits by itself", () => {
  test("tables are completed although every attempt to make them is cut off after a few", async () => {
    const { url, column } = await testDatabase("mysql");
    let made = 0;
    const proxy = await faultyProxy(url, (sent) =>
      /CREATE (TABLE|INDEX)/.test(String(sent)) && ++made % 7 === 0 ? "unanswered" : undefined,
    );

    await using _repository = await openRepository(proxy.url);

    expect(made).toBeGreaterThan(21);
    const tables = await column("select table_name from information_schema.tables where table_schema = database()");
    expect(tables).toHaveLength(repositorySchema("mysql").match(/CREATE TABLE/g)?.length ?? NaN);
  });
});
