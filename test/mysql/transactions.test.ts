import { job, step, tasklet, TransactionError, type WriteScope } from "batchwright";
import { sql, tableWriter } from "batchwright/sql";
import type { Connection } from "mysql2/promise";
import { expect, test } from "vitest";
import { storeOf } from "../../src/repository/job-repository.ts";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describeMysql } from "../support/databases.ts";

const running = (work: (scope: WriteScope) => Promise<unknown>) =>
  job("j", { steps: [tasklet("work", (scope) => work(scope).then(() => undefined))] });

const script = (text: string) => running(({ tx }) => tx.sql`${sql.raw(text)}`);

describeMysql("a statement that would commit on MySQL", () => {
  test.each([
    ["truncate table items", /tasklet of its own/],
    ["create table if not exists items (n integer)", /tasklet of its own/],
    ["/*!50000 drop table items */", /tasklet of its own/],
    ["lock tables items write", /Leave out/],
    ["call commits()", /inside a procedure/],
    ["# done\ncommit", /COMMIT is not allowed/],
    ["set autocommit = 0", /SET AUTOCOMMIT is not allowed/],
    ["set @a = 1, @@session.sql_mode = ''", /SET SQL_MODE is not allowed/],
    ["set names latin1", /SET NAMES is not allowed/],
    ["use mysql", /USE is not allowed/],
  ])("is refused in a writer, even if the refusal is swallowed: %j", async (text, advice) => {
    const { launcher, query, items } = await testBatch("mysql");
    await query("create procedure commits() commit");
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .write(async (chunk, scope) => {
        await insertItems(chunk, scope);
        if (chunk.includes(3)) await scope.tx.sql`${sql.raw(text)}`.catch(() => undefined);
      });

    const { message, execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(message).toMatch(advice);
    expect(execution.steps).toMatchObject([{ written: 2 }]);
    expect(await items()).toEqual([1, 2]);
  });

  test("runs at the start of a tasklet, whose later writes still commit with its checkpoint or not at all", async () => {
    const { launcher, column } = await testBatch("mysql");
    const preparing = (fails: boolean) =>
      running(async ({ tx }) => {
        await tx.sql`select count(*) from items`;
        await tx.sql`create table if not exists orders (id bigint); truncate table items`;
        await tx.sql`insert into orders values (1)`;
        if (fails) throw new Error("no");
      });

    await failureOf(launcher.run(preparing(true)));
    expect(await column("select id from orders")).toEqual([]);
    await launcher.run(preparing(false));
    expect(await column("select id from orders")).toEqual([1]);
  });

  test.each(["insert into items values (1)", "select inserts()", "select * from items for update", "savepoint mine"])(
    "is refused in a tasklet after %j",
    async (first) => {
      const { launcher, query, column, items } = await testBatch("mysql");
      await query(
        "create function inserts() returns int deterministic begin insert into items values (1); return 1; end",
      );

      const { cause } = await failureOf(launcher.run(script(`${first}; create table late (n integer)`)));

      expect(cause).toBeInstanceOf(TransactionError);
      expect([await items(), await column("show tables like 'late'")]).toEqual([[], []]);
    },
  );

  test.each([1, 100])("is refused in a tasklet after tx.insert has queued %i rows", async (count) => {
    const { launcher } = await testBatch("mysql");
    const inserting = running(async ({ tx, database }) => {
      const table = await database.table("items");
      tx.insert(table, table.columns, range(1, count));
      await tx.sql`create table late (n integer)`;
    });

    expect((await failureOf(launcher.run(inserting))).message).toMatch(/before any write/);
  });

  test("is refused if running it twice would undo it", async () => {
    const { launcher, query, items } = await testBatch("mysql");
    await query("create table fresh as select 1 as n");

    const swap = script("rename table items to `spare`, fresh to items, spare to fresh");
    expect((await failureOf(launcher.run(swap))).message).toMatch(/swap them back/);
    await launcher.run(script("rename table items to stale, fresh to items"));
    expect(await items()).toEqual([1]);
  });

  test("is not run by an owner that has been replaced", async () => {
    const { launcher, query, items } = await testBatch("mysql");
    await query("insert into items values (1)");
    const overtaken = running(async ({ tx }) => {
      await query("update batch_checkpoint set epoch = epoch + 1");
      await query("update batch_lease set token = 'a successor'");
      await tx.sql`truncate table items`;
    });

    await expect(launcher.run(overtaken)).rejects.toThrow(/taken over/);

    expect(await items()).toEqual([1]);
  });
});

describeMysql("a chunk on MySQL", () => {
  test("commits nothing of a transaction that a deadlock has undone, whatever savepoint swallows the error", async () => {
    const { launcher, query, items } = await testBatch("mysql");
    await query("create table accounts (id integer primary key, n integer)");
    await query(
      `insert into accounts values ${range(1, 50)
        .map((id) => `(${id}, 0)`)
        .join()}`,
    );
    let attempts = 0;
    const transfer = running(async (scope) => {
      await insertItems([1], scope);
      if (++attempts === 1) {
        await scope.tx.sql`update accounts set n = 1 where id = 1`;
        // The server sacrifices the transaction that has changed less.
        await query("begin");
        await query("update accounts set n = 2 where id > 1");
        const rival = query("update accounts set n = 2 where id = 1").then(() => query("commit"));
        await scope.tx.savepoint(() => scope.tx.sql`update accounts set n = 1 where id = 2`).catch(() => undefined);
        await rival;
      }
      await insertItems([2], scope);
    });

    await launcher.run(transfer);

    expect([attempts, await items()]).toEqual([2, [1, 2]]);
  });

  test("takes INSERT IGNORE for duplicates, and skips a row whose value it would clip", async () => {
    const { launcher, query, column, explorer } = await testBatch("mysql");
    await query("create table codes (code varchar(1) primary key)");
    const load = step("load", { skip: { limit: 1 } })
      .read(numbers(200))
      .process((n) => (n === 200 ? "too long" : "a"))
      .write(
        (codes, { tx }) => tx.sql`insert ignore into codes values ${sql.join(codes.map((code) => sql`(${code})`))}`,
      );

    await launcher.run(job("j", { steps: [load] }));

    expect(await column("select code from codes")).toEqual(["a"]);
    expect((await explorer.rejects(1)).items).toMatchObject([{ item: "too long" }]);
  });

  test.each(["MyISAM", "Aria", "MEMORY"])("refuses a table of the engine %s", async (engine) => {
    const { launcher, query, column } = await testBatch("mysql");
    await query(`alter table items engine = ${engine}`);
    const load = step("load").read(numbers(2));

    const early = await failureOf(
      launcher.run(job("a", { steps: [load.process((n) => ({ n })).write(tableWriter("items"))] })),
    );
    expect(early.message).toMatch(/InnoDB/);
    expect(await column("select n from items")).toEqual([]);

    const late = await failureOf(launcher.run(job("b", { steps: [load.write(insertItems)] })));
    expect(late.message).toMatch(/InnoDB/);
    expect(late.execution.steps).toMatchObject([{ written: 0 }]);
  });

  test.each([
    ["a view", "create view front as select n from items"],
    ["a trigger", "create trigger copies after insert on front for each row insert into items values (new.n)"],
  ])("fails at the first chunk that reaches such a table through %s", async (_what, create) => {
    const { launcher, query } = await testBatch("mysql");
    await query("alter table items engine = MyISAM");
    if (create.includes("trigger")) await query("create table front (n integer)");
    await query(create);
    const load = step("load")
      .read(numbers(2))
      .process((n) => ({ n }))
      .write(tableWriter("front"));

    expect((await failureOf(launcher.run(job("j", { steps: [load] })))).message).toMatch(/InnoDB/);
  });

  test("names a temporary table as a cause, since the server reports it as it does those", async () => {
    const { launcher } = await testBatch("mysql");

    for (const _ of range(1, 3)) {
      const { message } = await failureOf(launcher.run(script("create temporary table scratch (n integer)")));
      expect(message).toMatch(/CREATE TEMPORARY TABLE: use an ordinary/);
    }
  });

  test("hands no later transaction a session with another's settings", async () => {
    const { launcher, items } = await testBatch("mysql");
    const load = step("load", { chunkSize: 1 })
      .read(numbers(12))
      .write(async (_chunk, { tx }) => {
        await tx.sql`insert into items values (@@foreign_key_checks)`;
        await tx.sql`/* for speed */ set foreign_key_checks = 0`;
      });

    await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual(Array(12).fill(1));
  });

  test("is ended by the leading words of its tag, and by no others", async () => {
    const { database } = storeOf((await testBatch("mysql")).repository);
    const survivorsOf = async (evicted: string) => {
      const tags = ["job one 7.", "job one 70.", "job two 7.", "other one 7."];
      const open = tags.map((tag) => database.begin({ tag }));
      for (const tx of open) await tx.open();
      await database.driver.evict(evicted);
      const outcomes = await Promise.allSettled(open.map((tx) => tx.commit()));
      for (const tx of open) await tx.rollback();
      return tags.filter((_, at) => outcomes[at]?.status === "fulfilled");
    };

    expect(await survivorsOf("job one 7.")).toEqual(["job one 70.", "job two 7.", "other one 7."]);
    expect(await survivorsOf("job one")).toEqual(["job two 7.", "other one 7."]);
    expect(await survivorsOf("job")).toEqual(["other one 7."]);
  });

  test("lends a connection that mysql2's callers can use, with promises or callbacks", async () => {
    const { launcher, items } = await testBatch("mysql");
    const using = running(async ({ tx }) => {
      const connection = tx.connection as Connection;
      await connection.execute("insert into items values (?)", [1]);
      await connection.beginTransaction();
      await connection.query("insert into items values (?)", [2]);
      await connection.beginTransaction();
      await connection.commit();
      await connection.rollback();
      const [rows] = await connection.query({ sql: "select n, ? from items", rowsAsArray: true }, [new Date(0)]);
      expect(rows).toEqual([[1, "1970-01-01 00:00:00.000"]]);
      const withCallback = tx.connection as {
        query(text: string, values: [], done: (...args: unknown[]) => void): void;
      };
      const answer = await new Promise((done) =>
        withCallback.query("insert into items values (3)", [], (...args) => done(args)),
      );
      expect(answer).toMatchObject([null, { affectedRows: 1 }, undefined]);
    });

    await launcher.run(using);

    expect(await items()).toEqual([1, 3]);
  });
});
