import { AsyncResource } from "node:async_hooks";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { keysetReader, step } from "batchwright";
import { expect, test } from "vitest";
import { numbers, range } from "../support/batch.ts";
import { describePostgres, onEachServer } from "../support/databases.ts";
import { APPLICATIONS, ormsOn } from "./applications.js";
import { testApplication } from "./support.ts";

onEachServer("an ORM on a transactional pool", (dialect) => {
  // Each test has several parts, since setting up a database takes longer than they do.
  const each = test.each(ormsOn(dialect));
  const setUp = (orm: string) => testApplication(dialect, APPLICATIONS[orm]);

  each("%s: transactions side by side take turns, and those inside one another nest", async (orm) => {
    const { app, write, inTasklet, entries, query } = await setUp(orm);
    const count = async (handle) => Number((await handle.query("select count(*) as count from entries"))[0].count);

    // Each begins after the one before it has, and reads, waits and writes. Every third rolls back, and is caught.
    await write(9, {}, (items) => {
      let begun: Promise<unknown> = Promise.resolve();
      return Promise.allSettled(
        items.map(async (n) => {
          if (n > 5) await (begun = begun.then(() => app.query("select 1")).then(() => nextTurn()));
          await app.transaction(async (own) => {
            const before = await count(own);
            await nextTurn();
            await own.add(before + 1);
            if (n % 3 === 0) throw new Error("declined");
          });
        }),
      );
    });
    expect(await entries()).toEqual(range(1, 6));

    await query("delete from entries");
    await inTasklet(() =>
      Promise.all(
        [100, 200].map((base) =>
          app.transaction(async (outer) => {
            await nextTurn();
            await app.add(base + 5);
            await app.transaction(({ add }) => add(base + 6).then(() => add(17))).catch(() => undefined);
            await app.transaction(({ add }) => add(base + 7).then(() => outer.add(base + 8)));
          }),
        ),
      ),
    );
    expect(await entries()).toEqual([105, 107, 108, 205, 207, 208]);
  });

  each("%s: a bad row is skipped, and a deadlock is waited out", async (orm) => {
    const { app, write, inTasklet, entries, query } = await setUp(orm);
    const service = (n: number) => app.transaction(({ add }) => add(-n).then(() => add(n)));
    const good = range(1, 16).concat(18);

    const { steps } = await write(18, { skip: { limit: 1 } }, (items) => Promise.all(items.map(service)));
    expect(await entries()).toEqual([...good.map((n) => -n).reverse(), ...good]);
    expect(steps[0]?.skipped.write).toBe(1);

    await query("delete from entries");
    await write(18, { skip: { limit: 1, on: app.ErrorClass } }, async (items) => {
      for (const n of items) await app.add(n);
    });
    expect(await entries()).toEqual(good);

    // The other transaction is heavier, and waits first with a longer patience, so the chunk's is the victim.
    await query("delete from entries");
    await query("insert into sources values (1), (2)");
    await query("begin");
    if (dialect === "postgres") await query("set local deadlock_timeout = '10min'");
    await query(`insert into sources values (${range(3, 60).join("), (")})`);
    await query("select id from sources where id = 2 for update");
    let other: Promise<unknown> | undefined;
    let calls = 0;
    await inTasklet(async () => {
      if (++calls > 1) await other;
      await app.transaction(async (own) => {
        await own.add(1);
        await own.query("select id from sources where id = 1 for update");
        other ??= query("select id from sources where id = 1 for update").then(() => query("commit"));
        if (dialect === "postgres" && calls === 1) await hasWaiter(own);
        await own.query("select id from sources where id = 2 for update");
      });
    });
    expect([calls, await entries()]).toEqual([2, [1]]);
  });

  each("%s: a keyset is scanned only for a step that adds to its table, or moves a key", async (orm) => {
    const { app, run, query, column } = await setUp(orm);
    await query("insert into sources values (1), (2), (3), (4)");
    const fetchesWith = async (statement: (id: number) => string) => {
      let scans = 0;
      const fetch = (after = 0, limit: number) => ((scans += Number(limit > 10)), app.page(after, limit));
      const reader = keysetReader<{ id: number }>(fetch, { key: ({ id }) => id });
      const { steps } = await run(
        step("s", { chunkSize: 1 })
          .read(reader)
          .write(([{ id }]) => promisify((done) => app.pool.query(statement(id), done))()),
      );
      return { read: steps[0].read, isScanned: scans > 0 };
    };

    expect(await fetchesWith((id) => `insert into entries (n) values (${id})`)).toEqual({ read: 4, isScanned: false });
    expect(await fetchesWith((id) => `insert into sources values (${id + 10})`)).toEqual({ read: 4, isScanned: true });
    expect(await fetchesWith((id) => `update sources set id = id + 20 where id = ${id}`)).toMatchObject({ read: 8 });
    expect(await column("select id from sources order by id")).toEqual([...range(21, 24), ...range(31, 34)]);
  });

  each("%s: a stricter isolation level is given, and a processor reads but cannot write", async (orm) => {
    const { app, write, run, entries } = await setUp(orm);
    const levels = new Set<string>();
    const level = dialect === "postgres" ? "current_setting('transaction_isolation')" : "@@tx_isolation";

    await write(4, { chunkSize: 2 }, async (items) => {
      for (const n of items) {
        await app.transaction(async (own) => {
          await own.add(n);
          levels.add((await own.query(`select ${level} as level`))[0].level.toLowerCase());
        }, "serializable");
      }
    });
    expect([[...levels], await entries()]).toEqual([["serializable"], range(1, 4)]);

    const processing = step("s")
      .read(numbers(1))
      .process(async (n) => {
        levels.add(String((await app.transaction((own) => own.query("select n from entries"))).length));
        await app.add(5).catch(() => undefined);
        return n;
      });
    await expect(run(processing.write(() => {}))).rejects.toThrow(/tried to write through a transactional pool/);
    expect([levels.has("4"), await entries()]).toEqual([true, range(1, 4)]);
  });
});

if (process.env.BATCHWRIGHT_TEST_PRISMA) {
  describePostgres("Prisma's client", () => {
    test.each(["request", "tasklet"])("keeps apart the batches of one tick, when the %s asks first", async (first) => {
      const { app, inTasklet, entries } = await testApplication("postgres", APPLICATIONS.Prisma);
      const batch = async (n: number) =>
        app.db.$transaction([n, 2 * n].map((each) => app.db.entry.create({ data: { n: each } })));
      const request = AsyncResource.bind(() => batch(-1));

      const running = inTasklet(async () => {
        await Promise.all(first === "request" ? [request(), batch(1)] : [batch(1), request()]);
        throw new Error("undo");
      });

      await expect(running).rejects.toThrow(/undo/);
      expect(await entries()).toEqual([-2, -1]);
    });
  });
}

/** PostgreSQL looks for a deadlock only once in each wait. */
async function hasWaiter({ query }) {
  const waiters = "select 1 as one from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))";
  while ((await query(waiters)).length === 0);
}
