import { job, step, type ChunkStepOptions } from "batchwright";
import { OptimisticLockError, tableReader, tableWriter, type TableWriterOptions } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, range } from "../support/batch.ts";
import { onEachDatabase, onEachServer, type Dialect } from "../support/databases.ts";
import { withTable } from "./tables.ts";

interface Account {
  id: number;
  balance: number;
}

const credit = (account: Account) => ({ ...account, balance: account.balance + 100 });

/** Ten accounts, and a job that credits them. Between its read and its write, `online` is run once. */
async function crediting(
  dialect: Dialect,
  online: string,
  options: TableWriterOptions<Account> = {},
  stepOptions: ChunkStepOptions = {},
) {
  const table = await withTable(
    dialect,
    "id integer primary key, balance integer, version integer",
    range(1, 10).map((id) => `${id}, 0, ${id === 1 ? "null" : 1}`),
  );
  let hasRun = false;
  const crediting = step("credit", stepOptions)
    .read(tableReader<Account>("t"))
    .process(async (account) => {
      if (!hasRun) await ((hasRun = true), table.query(online));
      return credit(account);
    })
    .write(tableWriter("t", { mode: "update", version: "version", ...options }));
  return {
    ...table,
    launch: () => table.launcher.run(job("j", { steps: [crediting] })),
    balances: () => table.column("select balance from t order by id"),
  };
}

const DEPOSIT = "update t set balance = balance + 1, version = version + 1 where id in (3, 8)";
const withThirdAndEighth = (theirs: number, others: number) =>
  range(1, 10).map((id) => (id === 3 || id === 8 ? theirs : others));

onEachDatabase("an update by version", (dialect) => {
  test("fails on a conflict, and a restart reads the rows again", async () => {
    const { launch, balances } = await crediting(dialect, DEPOSIT);

    const failure = await failureOf(launch());
    expect(failure.cause).toBeInstanceOf(OptimisticLockError);
    expect(failure.message).toMatch(/id 3 has changed since it was read: its version was 1, and is 2/);
    await launch();

    expect(await balances()).toEqual(withThirdAndEighth(101, 100));
  });

  test("skips the conflicts, and moves on the version of the rest", async () => {
    const { launch, balances, column } = await crediting(dialect, DEPOSIT, {}, { skip: { limit: 2 } });

    expect((await launch()).steps).toMatchObject([{ written: 8, skipped: { write: 2 } }]);
    expect(await balances()).toEqual(withThirdAndEighth(1, 100));
    expect(await column("select version from t order by id")).toEqual([1, ...Array(9).fill(2)]);
  });

  test("retries a conflict with the current row", async () => {
    const { launch, balances } = await crediting(dialect, DEPOSIT, { onConflict: credit });

    await launch();

    expect(await balances()).toEqual(withThirdAndEighth(101, 100));
  });

  test("refuses a retry with the stale item", async () => {
    const { launch } = await crediting(dialect, DEPOSIT, { onConflict: (_, stale) => stale });

    await expect(launch()).rejects.toThrow(/onConflict must return/);
  });

  test("takes a deleted row for a conflict", async () => {
    const { launch } = await crediting(dialect, "delete from t where id = 4", { onConflict: credit });

    await expect(launch()).rejects.toThrow(/id 4 has been deleted/);
  });

  test("deletes no row that has changed", async () => {
    const { launch, column } = await crediting(dialect, DEPOSIT, { mode: "delete", onConflict: () => null });

    await launch();

    expect(await column("select id from t order by id")).toEqual([3, 8]);
  });

  const times = {
    sqlite: ["text"],
    postgres: ["timestamp(0)", "timestamptz"],
    mysql: ["datetime", "timestamp(6) null"],
  }[dialect];

  test.each(times)("by a time of type %s sees every change, however quickly they follow", async (type) => {
    const { read, write, column } = await withTable(dialect, `id integer primary key, n integer, at ${type}`, [
      "1, 0, '2026-01-15 10:00:00'",
      "2, 0, null",
    ]);
    const writer = tableWriter("t", { mode: "update", version: "at" });
    for (const n of range(1, 3)) {
      const items = (await read(tableReader("t"))).map((row) => ({ ...row, n }));
      await write(items, writer);
      await expect(write(items.slice(1), writer)).rejects.toThrow(/has changed since it was read/);
    }

    expect(await column("select n from t")).toEqual([3, 3]);
  });
});

onEachServer("a batch update beside an online updater", (dialect) => {
  test("loses neither's change", async () => {
    const { launcher, query, column } = await withTable(
      dialect,
      "id integer primary key, balance integer, version integer",
      range(1, 500).map((id) => `${id}, 0, 1`),
    );
    const deposits = Array<number>(500).fill(0);
    let [conflicts, current, isRunning] = [0, 1, true];
    const deposit = async (id: number) => {
      await query(`update t set balance = balance + 1, version = version + 1 where id = ${id}`);
      deposits[id - 1]++;
    };
    const crediting = step("credit", { chunkSize: 50 })
      .read(tableReader<Account>("t", { pageSize: 50 }))
      .process((account) => ((current = account.id), credit(account)))
      .write(
        tableWriter("t", {
          mode: "update",
          version: "version",
          onConflict: (account) => (conflicts++, credit(account)),
        }),
      );

    const running = launcher.run(job("j", { steps: [crediting] })).finally(() => (isRunning = false));
    // It aims at the rows that the step has read or is writing.
    for (let n = 0; await Promise.resolve(isRunning); n++)
      await deposit(1 + ((current + 450 + ((n * 37) % 100)) % 500));
    await running;

    expect(conflicts).toBeGreaterThan(0);
    expect(await column("select balance from t order by id")).toEqual(deposits.map((count) => count + 100));
  });
});
