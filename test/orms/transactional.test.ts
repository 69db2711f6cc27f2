import { AsyncResource } from "node:async_hooks";
import { promisify } from "node:util";
import { PrismaPg } from "@prisma/adapter-pg";
import { keysetReader, step, tasklet } from "batchwright";
import { atLeastOnce, database, tableWriter, transactional } from "batchwright/sql";
import knex from "knex";
import mysql from "mysql2/promise";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { numbers, range } from "../support/batch.ts";
import { describeMysql, describePostgres, onEachServer, testDatabase } from "../support/databases.ts";
import { endPool, poolOf, SIZE, tablesOn } from "./applications.js";
import { testApplication } from "./support.ts";

const insert = (n: number) => `insert into entries (n) values (${n})`;
const send = (to, text: string) => promisify((done) => to.query(text, done))();
const connect = (pool) => promisify((done) => (pool.connect ?? pool.getConnection)(done))();
const nothing = () => undefined;
const undo = () => Promise.reject(new Error("undo"));

/** A promise that the test resolves. What waits for it goes on in the async context in which it began to wait. */
function gate() {
  let open!: () => void;
  return Object.assign(new Promise<void>((resolve) => (open = resolve)), { open });
}

test("transactional refuses what is no pool", () => {
  for (const given of [new pg.Client(), "postgres://localhost/x", undefined]) {
    expect(() => transactional(given as object)).toThrow(/takes a pool/);
  }
});

onEachServer("a transactional pool", (dialect) => {
  async function setUp(byUrl = false, options = {}) {
    const made = await testApplication(dialect, (url) => ({ pool: poolOf(url, options) }), byUrl);
    return { ...made, pool: made.app.pool };
  }

  test("goes by who sends a statement, and not by who took the connection", async () => {
    const { pool, inTasklet, entries } = await setUp(true);
    const [taken, served] = [gate(), gate()];
    const ofApplication = await connect(pool);
    let ofTasklet;
    const request = taken.then(async () => {
      for (const text of [insert(-1), "begin", insert(-2), "commit"]) await send(ofTasklet, text);
      await send(ofApplication, insert(-3));
      served.open();
    });

    const running = inTasklet(async () => {
      ofTasklet = await connect(pool);
      for (const to of [pool, ofApplication, ofTasklet]) await send(to, insert(1));
      taken.open();
      await served;
      await send(ofTasklet, `begin; ${insert(2)}; commit`);
      await undo();
    });

    await expect(running).rejects.toThrow(/undo/);
    await request;
    for (const connection of [ofApplication, ofTasklet]) connection.release();
    expect(await entries()).toEqual([-3, -2, -1]);
  });

  test("calls a request back in its own context, on a connection that a step has released or opened", async () => {
    const { pool, run, entries } = await setUp(true);
    const others = await Promise.all(range(2, SIZE).map(() => connect(pool)));
    const [held, queued] = [gate(), gate()];
    const request = held.then(() => {
      const done = promisify((finish) => pool.query("select 1", () => pool.query(insert(-1), finish)))();
      queued.open();
      return done;
    });
    const reading = step("s")
      .read(numbers(1))
      .process(async (n) => {
        const connection = await connect(pool);
        await send(connection, "select 1");
        held.open();
        await queued;
        if (dialect === "postgres") connection.release(true);
        else connection.destroy();
        await request;
        return n;
      });

    await run(reading.write(() => {}));

    for (const connection of others) connection.release();
    expect(await entries()).toEqual([-1]);
  });

  test("needs no connection for a writer, while requests that wait for its locks hold all the rest", async () => {
    const { pool, inTasklet, query, column } = await setUp();
    await query("create table totals (n int)");
    await query("insert into totals values (0)");
    const add = () => send(pool, "update totals set n = n + 1");
    const [locked, queued] = [gate(), gate()];
    const requests = locked.then(() => {
      queued.open();
      return Promise.all(range(1, 3 * SIZE).map(add));
    });

    await inTasklet(async () => {
      await add();
      locked.open();
      await queued;
      for (const connection of await Promise.all(range(1, 10).map(() => connect(pool))))
        await send(connection, "select 1");
    });

    await requests;
    expect(await column("select n from totals")).toEqual([3 * SIZE + 1]);
  });

  test("has the guards of tx", async () => {
    const { pool, inTasklet, entries } = await setUp();
    const begun = async () => {
      const connection = await connect(pool);
      await send(connection, "begin");
      return connection;
    };
    const misuses: [RegExp, (scope) => unknown][] = [
      [/COMMIT or ROLLBACK is not allowed/, () => send(pool, "commit").catch(() => undefined)],
      [/was not awaited/, () => void send(pool, insert(2))],
      [/its error was caught/, () => send(pool, insert(17)).catch(() => undefined)],
      [/BEGIN was left without/, begun],
      [/released with a BEGIN/, async () => (await begun()).release()],
    ];
    for (const [message, misuse] of misuses) {
      await expect(inTasklet((scope) => send(pool, insert(1)).then(() => misuse(scope)))).rejects.toThrow(message);
    }

    const beside = async ({ tx }) => {
      await send(pool, "select 1");
      const connection = await connect(pool);
      await Promise.all([send(connection, "begin"), tx.sql`select 1`]);
    };
    await expect(inTasklet(beside)).rejects.toThrow(/beside a transaction/);

    const ofApplication = await begun();
    await expect(inTasklet(() => send(ofApplication, insert(1)))).rejects.toThrow(/has a transaction open/);
    await send(ofApplication, "commit");
    ofApplication.release();
    expect(await entries()).toEqual([]);
  });

  test("refuses a writer whose write a queue has sent in another context, and not one that only waits for its turn", async () => {
    const { pool, write, entries } = await setUp();
    /** A queue whose one consumer was started with the application. */
    let turn: Promise<unknown> = Promise.resolve();
    const enqueue = AsyncResource.bind((task: () => unknown) => (turn = turn.then(task)));
    const add = (n: number) => () => send(pool, insert(n));

    await expect(write(1, {}, () => enqueue(add(-1)))).rejects.toThrow(/outside its async context/);
    await write(1, {}, () => Promise.all([enqueue(add(-2)), enqueue(AsyncResource.bind(add(1)))]));

    expect(await entries()).toEqual([-2, -1, 1]);
  });

  test("records a statement that comes after the commit, and does not run it", async () => {
    const { pool, run, entries } = await setUp();
    let kept: (() => Promise<unknown>) | undefined;
    const keep = () => {
      kept = AsyncResource.bind(() => send(pool, insert(1)));
    };
    const keeping = tasklet("t", keep, {
      listeners: [{ afterStep: () => kept?.().then(nothing, nothing) }],
    });

    await expect(run(keeping)).rejects.toThrow(/came after its chunk or tasklet had already committed/);
    expect(await entries()).toEqual([]);
  });

  test("refuses a second database, unless the writer is at least once", async () => {
    const { write, run } = await setUp();
    const second = await testDatabase(dialect);
    await second.query(tablesOn(dialect)[0]);
    const pool = poolOf(second.url);
    onTestFinished(() => endPool(pool));
    const writer = ([n]: readonly number[]) => send(pool, insert(n));

    await expect(write(1, { skip: { limit: 5, on: Error } }, writer)).rejects.toThrow(
      /cannot join this step's transaction/,
    );
    expect(await second.column("select n from entries")).toEqual([]);

    await write(1, { database: database(pool) }, writer);
    await run(
      step("s")
        .read(numbers(1))
        .write(atLeastOnce(writer, { database: database(pool) })),
    );
    expect(await second.column("select n from entries")).toEqual([1, 1]);
  });

  test("lets a processor see all earlier chunks, and refuses the write of a reader or a listener", async () => {
    const { pool, run, entries } = await setUp(true);
    const count = async () => {
      const answer = await send(pool, "select count(*) as count from entries");
      return Number((answer.rows ?? answer)[0].count);
    };
    const seen: number[] = [];
    // It waits only from the fourth chunk on, when earlier ones are still committing.
    const looking = step("s", { chunkSize: 1, listeners: [{ afterChunk: () => count().then(() => undefined) }] })
      .read(numbers(6))
      .process((n) => (n < 4 ? { n } : count().then((rows) => (seen.push(rows), { n }))));
    await run(looking.write(tableWriter("entries")));
    expect(seen).toEqual([3, 4, 5]);

    const write = () => send(pool, insert(-1)).then(() => []);
    const refused = /tried to write through a transactional pool/;
    const reading = step("s").read(keysetReader<number>(write, { key: (n) => n }));
    await expect(run(reading.write(() => {}))).rejects.toThrow(refused);
    const listeners = [{ afterStep: () => write().then(nothing) }];
    await expect(run(tasklet("t", () => {}, { listeners }))).rejects.toThrow(refused);
    expect(await entries()).toEqual(range(1, 6));
  });

  test("converts values as the application's pool does, in a chunk on the repository's own connection", async () => {
    const options =
      dialect === "postgres"
        ? { types: { getTypeParser: () => (text: string) => `<${text}>` } }
        : { timezone: "+05:00", decimalNumbers: true, namedPlaceholders: true };
    const { pool, inTasklet } = await setUp(true, options);
    const ask = async () =>
      dialect === "postgres"
        ? (await pool.query("select 1.50 as amount")).rows
        : (await pool.promise().execute("select 1.50 as amount, cast(:at as char) as at", { at: new Date(0) }))[0];
    let inside;

    await inTasklet(async () => (inside = await ask()));

    expect(inside).toEqual(await ask());
    expect(inside[0].amount).toBe(dialect === "postgres" ? "<1.50>" : 1.5);
  });

  test("takes in a query builder that a writer returns without awaiting it", async () => {
    const { pool, write, entries } = await setUp();
    const db = knex({ client: dialect === "postgres" ? "pg" : "mysql2", connectionPool: pool });

    await write(2, {}, (items) => db("entries").insert(items.map((n) => ({ n }))));

    expect(await entries()).toEqual([1, 2]);
  });

  test("tx.connection takes callbacks and listeners, as Knex needs", async () => {
    const { inTasklet, entries } = await setUp(true);
    const db = knex({ client: dialect === "postgres" ? "pg" : "mysql2" });

    await inTasklet(({ tx }) =>
      db("entries")
        .insert({ n: 1 })
        .connection(tx.connection.on("error", () => {})),
    );

    expect(await entries()).toEqual([1]);
  });
});

describePostgres("a transactional pool of pg", () => {
  test("is a pg.Pool, also after a chained call, and is refused if its sessions have another search path", async () => {
    const { url, inTasklet } = await testApplication("postgres", (given) => ({ pool: poolOf(given) }));
    const pool = poolOf(url.replace("search_path%3D", "search_path%3Dpublic,")).on("error", () => {});
    onTestFinished(() => pool.end());

    expect(pool).toBeInstanceOf(pg.Pool);
    await expect(inTasklet(() => pool.query("select 1"))).rejects.toThrow(/has another search path/);
  });
});

describePostgres("PostgreSQL's own", () => {
  test("a local setting ends with the application's transaction, and not with the chunk", async () => {
    const { app, inTasklet } = await testApplication("postgres", (url) => ({ pool: poolOf(url) }));
    const db = knex({ client: "pg", connectionPool: app.pool });
    const seen: string[] = [];
    const look = async (handle) => {
      const { rows } = await handle.raw(
        "select current_setting('app.tenant', true) as tenant, current_setting('timezone') as zone",
      );
      seen.push(`${rows[0].tenant ?? ""} ${rows[0].zone === "Asia/Tokyo"}`);
    };

    await inTasklet(async () => {
      await db.transaction(async (outer) => {
        await outer.raw("set local app.tenant = 'a'; set local time zone 'Asia/Tokyo'");
        await outer.raw("select set_config('app.tenant', ?, true)", ["b"]);
        await db.transaction((inner) =>
          inner.raw("select set_config(?, 'c', true)", ["app.tenant"]).then(() => look(inner)),
        );
        await look(outer);
      });
      await look(db);
    });

    expect(seen).toEqual(["c true", "b true", " false"]);
  });

  test("Prisma is refused without its extension, in a step only", async () => {
    const { app, inTasklet, entries } = await testApplication("postgres", (url) => ({ pool: poolOf(url) }));
    const adapter = await new PrismaPg(app.pool).connect();
    const add = (n: number) => adapter.executeRaw({ sql: insert(n), args: [], argTypes: [] });

    await add(-1);
    await expect(inTasklet(() => add(1).catch(nothing))).rejects.toThrow(/lacks prismaExtension/);

    expect(await entries()).toEqual([-1]);
  });
});

describeMysql("a transactional pool of mysql2/promise", () => {
  test("joins with its connections and their transactions, and is refused outside UTC", async () => {
    const open = (url: string) => ({ pool: transactional(mysql.createPool(url)) });
    const { app, url, inTasklet, entries } = await testApplication("mysql", open);

    await inTasklet(async () => {
      const connection = await app.pool.getConnection();
      await connection.beginTransaction();
      await connection.execute("insert into entries (n) values (?)", [1]);
      await connection.rollback();
      connection.release();
      await app.pool.query(insert(2));
    });
    await expect(inTasklet(() => app.pool.query(insert(3)).then(undo))).rejects.toThrow(/undo/);
    expect(await entries()).toEqual([2]);

    const zoned = poolOf(url).on("connection", (connection) => connection.query("set time_zone = '+02:00'"));
    onTestFinished(() => endPool(zoned));
    await expect(inTasklet(() => send(zoned, insert(4)))).rejects.toThrow(/has another time zone/);
  });
});
