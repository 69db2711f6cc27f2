import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseError, job, step, tasklet, TransactionError, type WriteFunction, type WriteScope } from "batchwright";
import { sql } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";

onEachDatabase("the guarded transaction", (dialect) => {
  /** Runs SQL the way that a query builder does. */
  const native = async ({ tx }: WriteScope, text: string) => {
    const connection = tx.connection as { query(text: string): Promise<unknown>; exec(text: string): unknown };
    await (dialect === "sqlite" ? connection.exec(text) : connection.query(text));
  };

  const loading = (write: WriteFunction<number>) =>
    job("j", { steps: [step("load", { chunkSize: 3 }).read(numbers(9)).write(write)] });

  const mistakes: Record<string, WriteFunction<number>> = {
    "swallows an SQL error": async (items, scope) => {
      await insertItems(items.slice(1), scope);
      await scope.tx.sql`insert into missing values (1)`.catch(() => undefined);
    },
    "swallows an error and carries on": async (items, { tx }) => {
      for (const n of items)
        await tx.sql`insert into ${sql.id(n === items[1] ? "missing" : "items")} values (${n})`.catch(() => 0);
    },
    "swallows an error of the driver's connection": async (items, scope) => {
      await insertItems(items.slice(1), scope);
      await native(scope, "insert into missing values (1)").catch(() => undefined);
    },
    "swallows a value that cannot be bound": async (items, scope) => {
      await insertItems(items.slice(1), scope);
      await scope.tx.sql`insert into items values (${undefined})`.catch(() => undefined);
    },
    "does not await a statement": (items, { tx }) => {
      for (const n of items) void tx.sql`insert into items values (${n})`;
    },
    "uses forEach with an async function": (items, scope) => {
      items.forEach((n) => void insertItems([n, n], scope));
    },
    "commits by itself": async (items, scope) => {
      await insertItems(items, scope);
      await scope.tx.sql`commit`;
    },
    "commits behind a comment, and swallows the refusal": async (items, scope) => {
      await insertItems(items, scope);
      await scope.tx.sql`/* done */ -- now\n END`.catch(() => undefined);
    },
    "commits in a script on the driver's connection": (items, scope) =>
      native(scope, `insert into items values (${items[0]}); commit; insert into items values (${items[1]})`),
    "rolls back by itself": async (items, scope) => {
      await insertItems(items.slice(0, 1), scope);
      await native(scope, "rollback").catch(() => undefined);
    },
    "runs savepoints side by side, of which one fails": (items, scope) => {
      const attempt = async (n: number) => {
        await insertItems([n], scope);
        if (n === items[0]) await sleep(20).then(() => Promise.reject(new Error("no")));
      };
      return Promise.allSettled(items.map((n) => scope.tx.savepoint(() => attempt(n))));
    },
    "writes beside a savepoint that then fails": async (items, scope) => {
      let writing: Promise<unknown> | undefined;
      const failing = scope.tx.savepoint(() =>
        sleep(20).then(() => writing?.then(() => Promise.reject(new Error("no")))),
      );
      await Promise.allSettled([failing, (writing = sleep(5).then(() => insertItems(items, scope)))]);
    },
    "leaves a transaction of its own open": async (items, scope) => {
      await scope.tx.sql`begin`;
      await insertItems(items, scope);
    },
  };

  test.each(Object.entries(mistakes))("keeps the checkpoint back when a writer %s", async (_, mistake) => {
    const { launcher, items } = await testBatch(dialect);

    const wrong = loading((chunk, scope) => (chunk.includes(4) ? mistake : insertItems)(chunk, scope));
    const { cause, execution } = await failureOf(launcher.run(wrong));

    expect(cause).toBeInstanceOf(TransactionError);
    expect(execution.steps).toMatchObject([{ written: 3, commits: 1 }]);
    expect(await items()).toEqual([1, 2, 3]);
    await launcher.run(loading(insertItems));
    expect(await items()).toEqual(range(1, 9));
  });

  test("runs no statement after one that has failed", async () => {
    const { launcher } = await testBatch(dialect);
    let errors: unknown[] = [];
    const careless = tasklet("t", async ({ tx }) => {
      const first = await tx.sql`insert into missing values (1)`.catch((error: unknown) => error);
      errors = [first, await tx.sql`select 1`.catch((error: unknown) => error)];
    });

    await failureOf(launcher.run(job("j", { steps: [careless] })));

    expect(errors[0]).toBeInstanceOf(DatabaseError);
    expect(errors[1]).toBe(errors[0]);
  });

  test("commits nothing when the forgotten work waits for something else first", async () => {
    const { launcher, items } = await testBatch(dialect);
    const lookUpAndInsert = async (n: number, scope: WriteScope) => {
      await sleep(20);
      await insertItems([n], scope);
    };

    const wrong = loading((chunk, scope) => chunk.forEach((n) => void lookUpAndInsert(n, scope)));
    const { cause, execution } = await failureOf(launcher.run(wrong));

    expect(cause).toMatchObject({ message: expect.stringContaining("not awaited") });
    expect(execution.steps).toMatchObject([{ written: 0, commits: 0 }]);
    expect(await items()).toEqual([]);
  });

  test("fails the step when an earlier chunk's tx is used", async () => {
    const { launcher, items } = await testBatch(dialect);
    let first: WriteScope | undefined;

    const { cause } = await failureOf(launcher.run(loading((chunk, scope) => insertItems(chunk, (first ??= scope)))));

    expect(cause).toBeInstanceOf(TransactionError);
    expect(await items()).toEqual([1, 2, 3]);
  });

  test("rolls back the statements that were still under way when one of Promise.all failed", async () => {
    const { launcher, items } = await testBatch(dialect);
    const write: WriteFunction<number> = (chunk, { tx }) =>
      Promise.all(chunk.map((n) => tx.sql`insert into ${sql.id(n === 4 ? "missing" : "items")} values (${n})`));

    const { cause } = await failureOf(launcher.run(loading(write)));

    expect(cause).toBeInstanceOf(DatabaseError);
    expect(await items()).toEqual([1, 2, 3]);
  });

  test("goes on after an error inside a savepoint, without that savepoint's rows", async () => {
    const { launcher, items } = await testBatch(dialect);
    const careful = tasklet("careful", async (scope) => {
      await insertItems([1], scope);
      const attempt = scope.tx.savepoint(async () => {
        await insertItems([2], scope);
        await scope.tx.sql`insert into missing values (1)`;
      });
      await expect(attempt).rejects.toBeInstanceOf(DatabaseError);
      await scope.tx.savepoint(() => insertItems([3], scope));
    });

    await launcher.run(job("j", { steps: [careful] }));

    expect(await items()).toEqual([1, 3]);
  });

  test("lets savepoints nest, and takes nothing more from one that has failed", async () => {
    const { launcher, items } = await testBatch(dialect);
    const careful = tasklet("careful", (scope) =>
      scope.tx.savepoint(async () => {
        let straggler: Promise<void> | undefined;
        const inner = scope.tx.savepoint(() => {
          straggler = sleep(5).then(() => insertItems([1], scope));
          return Promise.all([straggler, Promise.reject(new Error("no"))]);
        });
        await expect(inner).rejects.toThrow("no");
        await expect(straggler).rejects.toThrow("after its savepoint had failed");
        await Promise.all([insertItems([2], scope), insertItems([3], scope)]);
      }),
    );

    await launcher.run(job("j", { steps: [careful] }));

    expect(await items()).toEqual([2, 3]);
  });

  test("runs a query builder's own transactions as savepoints, which roll back with the chunk", async () => {
    const { launcher, items } = await testBatch(dialect);
    const write: WriteFunction<number> = async (chunk, scope) => {
      for (const n of chunk) {
        await native(scope, "begin");
        const inserting = native(scope, `insert into ${n === 2 ? "missing" : "items"} values (${n})`);
        await native(scope, await inserting.then(() => "commit").catch(() => "rollback"));
      }
      if (chunk.includes(4)) throw new Error("no");
    };

    await failureOf(launcher.run(loading(write)));

    expect(await items()).toEqual([1, 3]);
  });

  test("skips a row whose error a query builder throws on, after rolling its own transaction back", async () => {
    const { launcher, items, query } = await testBatch(dialect);
    await query("create unique index one_each on items (n)");
    await query("insert into items values (2)");
    const write: WriteFunction<number> = async (chunk, scope) => {
      await native(scope, "begin");
      try {
        for (const n of chunk) await native(scope, `insert into items values (${n})`);
      } catch (error) {
        await native(scope, "rollback");
        throw error;
      }
      await native(scope, "commit");
    };
    const load = step("load", { skip: { limit: 1 } })
      .read(numbers(3))
      .write(write);

    const { steps } = await launcher.run(job("j", { steps: [load] }));

    expect(steps).toMatchObject([{ written: 2, skipped: { write: 1 } }]);
    expect(await items()).toEqual([1, 2, 3]);
  });

  test("binds values as data, and gives rows and a rowCount", async () => {
    const { launcher, column } = await testBatch(dialect);
    const text = "'); drop table notes; -- $1 ? \\";
    const using = tasklet("use", async ({ tx }) => {
      await tx.sql`create table notes (note text); insert into notes values ('a;b'); -- commit;`;
      expect((await tx.sql`insert into notes values (${text}), (${42})`).rowCount).toBe(2);
      const rows = await tx.sql`select note from notes where note in (${sql.join([text, "42"])}) order by length(note)`;
      expect(rows).toEqual([{ note: "42" }, { note: text }]);
    });

    await launcher.run(job("j", { steps: [using] }));

    expect(await column("select count(*) from notes")).toEqual([3]);
  });

  test("takes a trigger whose body holds semicolons", async () => {
    const { launcher, items } = await testBatch(dialect);
    const script = {
      sqlite: "create trigger echo after insert on items when new.n = 1 begin insert into items values (2); end;",
      postgres: `create function echo() returns trigger language plpgsql as $$ begin insert into items values (2); return null; end; $$;
        create trigger echo after insert on items for each row when (new.n = 1) execute function echo();`,
      // A trigger may not write to its own table here.
      mysql: `create table inbox (n integer);
        create trigger echo after insert on inbox for each row begin
          if new.n = 2 then begin insert into items values (case new.n when 2 then 2 end); end; end if;
        end;
        insert into inbox values (2);`,
    }[dialect];

    const setUp = tasklet("set up", ({ tx }) => tx.sql`${sql.raw(script)} insert into items values (1)`);
    await launcher.run(job("j", { steps: [setUp] }));

    expect(await items()).toEqual([1, 2]);
  });

  test("refuses an array where a list is meant", async () => {
    const { launcher } = await testBatch(dialect);

    const listing = tasklet("list", ({ tx }) => tx.sql`delete from items where n not in (${[1, 2]})`);

    await expect(launcher.run(job("j", { steps: [listing] }))).rejects.toThrow(/sql\.join/);
  });

  test("refuses a write through scope.database, which would bypass the checkpoint", async () => {
    const { launcher, items } = await testBatch(dialect);

    const bypass = tasklet("bypass", ({ database }) => database.sql`insert into items values (1)`);
    const { message } = await failureOf(launcher.run(job("j", { steps: [bypass] })));

    expect(message).toMatch(/read-?only/);
    expect(await items()).toEqual([]);
  });
});

test("SQLite rolling the whole transaction back by itself fails the step, whatever is swallowed or skippable", async () => {
  const { launcher, query, column } = await testBatch("sqlite");
  await query("create table strict (n integer unique on conflict rollback)");
  await query("insert into strict values (2)");
  const load = step("load", { skip: { limit: 10 } })
    .read(numbers(4))
    .write(async (items, { tx }) => {
      for (const n of items) await tx.savepoint(() => tx.sql`insert into strict values (${n})`).catch(() => undefined);
    });

  const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

  expect(execution.steps).toMatchObject([{ written: 0, commits: 0 }]);
  expect(await column("select n from strict")).toEqual([2]);
});

describePostgres("a look-up that waits for its own transaction's lock", () => {
  test("fails the step, and does not hang", async () => {
    const { launcher } = await testBatch("postgres", { retryFor: "0s" });
    const locking = tasklet("lock", async ({ tx, database }) => {
      await tx.sql`alter table items add column m integer`;
      await database.sql`select * from items`;
    });

    await expect(launcher.run(job("j", { steps: [locking] }))).rejects.toThrow(/lock timeout/);
  });
});
