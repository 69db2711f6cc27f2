import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { decider, end, iterableReader, job, jobStep, partitioned, split, step, tasklet, type Steps } from "batchwright";
import { csvReader, field } from "batchwright/files";
import {
  atLeastOnce,
  database,
  indicatorReader,
  queryReader,
  sql,
  tableReader,
  tableWriter,
  transactional,
} from "batchwright/sql";
import mysql from "mysql2/promise";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { insertItems, numbers, range, testBatch } from "../support/batch.ts";
import {
  describeMysql,
  describePostgres,
  EXACT_TYPES,
  onEachDatabase,
  onEachServer,
  scratchDirectory,
  testDatabase,
  type TestDatabase,
} from "../support/databases.ts";
import { countsOf, dump, failedDryRun } from "./support.ts";

const tried = (steps: Steps, name = "tried") => job(name, { dryRun: true, steps });
const rowsOf = (count: number) => iterableReader(() => range(1, count).map((n) => ({ n })));

onEachDatabase("a dry run", (dialect) => {
  test("shows later steps what earlier ones wrote, has the real run's counts, and leaves both databases as they were", async () => {
    const batch = await testBatch(dialect);
    const other = await testDatabase(dialect);
    await batch.query("create table accounts (id integer primary key, cents integer check (cents >= 0))");
    await batch.query("insert into accounts values (1, 10), (2, 20)");
    await other.query("create table copies (id integer primary key, cents integer)");
    const business = database(other.url);
    // Another name for the repository's database.
    const again = database(
      dialect === "sqlite"
        ? batch.url.replace("sqlite:", "sqlite://")
        : `${batch.url}${batch.url.includes("?") ? "&" : "?"}connectTimeout=9000`,
    );
    const load = (first: number) =>
      step("load", { chunkSize: 200, skip: { limit: 6 } })
        .read(iterableReader(() => range(first, first + 299)))
        .process((id) => (id % 7 === 0 ? null : { id, cents: id % 100 === 0 ? -1 : id }))
        .write(tableWriter("accounts", { mode: "upsert" }));
    const nested = tried(
      [
        step("inner")
          .read(tableReader("copies", { database: business }))
          .write(() => {}),
      ],
      "nested",
    );
    const definition = tried([
      tasklet("prepare", ({ tx }) => tx.sql`create table if not exists items (n integer)`),
      partitioned("parts", { by: () => ({ a: 1, b: 301 }), workers: 2, step: load }),
      split("both", [
        [
          step("copy", { chunkSize: 100 })
            .read(tableReader("accounts"))
            .write(tableWriter("copies", { database: business })),
        ],
        [
          step("cursor", { chunkSize: 100, atomic: true })
            .read(queryReader<{ id: number }>(sql`select id from accounts order by id`, { database: again }))
            .process(({ id }) => ({ n: id }))
            .write(tableWriter("items")),
        ],
      ]),
      step("own-rows", { chunkSize: 50 })
        .read(tableReader<{ id: number }>("accounts", { pageSize: 50 }))
        .process(({ id }) => (id % 7 === 6 ? { id: id + 1, cents: 0 } : null))
        .write(tableWriter("accounts")),
      step("second")
        .read(iterableReader(() => [{ id: 9000, cents: 1 }]))
        .write(atLeastOnce(tableWriter("copies", { database: business }))),
      jobStep("nest", nested),
      decider(
        "any",
        async ({ database: seen }) => ((await seen.sql`select n from items`).length > 0 ? "SOME" : "NONE"),
        {
          on: { SOME: [end("SEEN")], NONE: [end()] },
        },
      ),
    ]);
    const before = [await dump(batch), await dump(other)];

    const report = await batch.launcher.dryRun(definition);

    expect([await dump(batch), await dump(other)]).toEqual(before);
    const real = await batch.launcher.run(definition);
    const { inner, ...outer } = countsOf(report.steps);
    expect(outer).toEqual(countsOf(real.steps));
    expect([report.exitCode, inner.read, outer.parts.skipped.write]).toEqual(["SEEN", 510, 6]);
    const parts = report.steps.find(({ name }) => name === "parts");
    expect(parts.rejects.map(({ item }) => item)).toEqual(range(1, 6).map((n) => ({ id: 100 * n, cents: -1 })));
    expect(parts.samples[1]).toMatchObject({ read: 2, written: { id: 2, cents: 2 } });
    expect(parts.rows).toMatchObject([
      { before: { id: 1, cents: 10 }, after: { id: 1, cents: 1 } },
      { before: { id: 2, cents: 20 }, after: { id: 2, cents: 2 } },
      { before: null, after: { id: 3, cents: 3 } },
    ]);
    await expect(batch.launcher.dryRun(definition)).rejects.toMatchObject({ code: "ALREADY_COMPLETE" });
  });

  test("refuses a query that would see rows which a real run has not committed yet", async () => {
    const { launcher } = await testBatch(dialect);
    const lookUp = tasklet("look-up", async (scope) => {
      await scope.database.sql`select n from items`;
      await insertItems([1], scope);
      await scope.database.sql`select n from items`;
    });
    expect((await failedDryRun(launcher.dryRun(tried([lookUp])))).message).toContain("Table items is read outside");
  });

  test("claims rows as the real run would, and leaves them unclaimed", async () => {
    const batch = await testBatch(dialect);
    await batch.query(`
      create table tasks (id integer primary key, status varchar(20), locked_by varchar(200), locked_at ${EXACT_TYPES[dialect].time})`);
    await batch.query("insert into tasks (id, status) values (1, 'new'), (2, 'done'), (3, 'new'), (4, 'new')");
    const before = await dump(batch);
    const taking = (name: string) =>
      step(name, { chunkSize: 2 })
        .read(indicatorReader("tasks"))
        .write(() => {});
    expect((await batch.launcher.dryRun(tried([taking("first"), taking("second")]))).steps).toMatchObject([
      { read: 3 },
      { read: 0 },
    ]);
    expect(await dump(batch)).toEqual(before);
  });

  test("cannot be committed by the job's own SQL", async () => {
    const { launcher, items } = await testBatch(dialect);
    for (const through of ["tx", "database"]) {
      const committing = tasklet("commit", (scope) => scope[through].sql`commit`);
      await failedDryRun(launcher.dryRun(tried([tasklet("insert", (scope) => insertItems([1], scope)), committing])));
    }
    expect(await items()).toEqual([]);
  });

  if (dialect !== "mysql") {
    test("checks deferred constraints at each commit, and only then", async () => {
      const batch = await testBatch(dialect);
      const definition = tried([
        tasklet(
          "prepare",
          ({ tx }) =>
            tx.sql`create table nodes (id integer primary key, parent integer references nodes deferrable initially deferred)`,
        ),
        step("load", { chunkSize: 2 })
          .read(iterableReader(() => [2, 1, 4, 3, 7, 5, 6].map((parent, at) => ({ id: at + 1, parent }))))
          .write(async (nodes, { tx }) => {
            for (const { id, parent } of nodes) await tx.sql`insert into nodes values (${id}, ${parent})`;
          }),
      ]);
      const { report, message } = await failedDryRun(batch.launcher.dryRun(definition));
      expect(message).toMatch(/foreign key/i);
      expect(await dump(batch)).not.toHaveProperty("nodes");
      const real = await batch.launcher.run(definition).catch(({ execution }) => execution);
      expect(countsOf(report.steps)).toEqual(countsOf(real.steps));
      expect(report.steps[1].written).toBe(4);
    });
  }
});

describe("a dry run", () => {
  test("masks sensitive fields in records, rejects and rows, the old values too, and reads no further than its limit", async () => {
    const batch = await testBatch("sqlite");
    await batch.query("create table payees (id integer primary key, account text, name text)");
    await batch.query("insert into payees values (1, 'OLD-SECRET', 'Ann')");
    const file = join(scratchDirectory(), "payees.csv");
    writeFileSync(file, "id,iban,name\nx,BAD-SECRET,Cy\n1,NEW-SECRET,Anne\n2,TWO-SECRET,Bo\n3,FAR-SECRET,Di\n");
    const fields = { id: field.integer(), iban: field.text({ sensitive: true }), name: field.text() };
    const load = step("load", { skip: { limit: 1 } })
      .read(csvReader(file, { fields }))
      .process((payee) => Object.assign(payee, { name: payee.name.toUpperCase() }))
      .write(tableWriter("payees", { mode: "upsert", columns: { id: "id", iban: "account", name: "name" } }));

    const report = await batch.launcher.dryRun(tried([load]), {}, { limit: 3, samples: 1 });

    expect(JSON.stringify(report)).not.toContain("SECRET");
    expect(report.steps).toMatchObject([
      {
        read: 2,
        rejects: [{ phase: "read", line: 2 }],
        samples: [{ line: 3, read: { iban: "***", name: "Anne" }, written: { iban: "***", name: "ANNE" } }],
        rows: [{ before: { account: "***", name: "Ann" }, after: { account: "***", name: "ANNE" } }],
      },
    ]);
  });

  test("masks what a processor may have made from a sensitive field, in later steps too", async () => {
    const batch = await testBatch("sqlite");
    await batch.query("create table payees (id integer primary key check (id < 9), code text, name text)");
    await batch.query("insert into payees values (1, 'old secret', 'Ann')");
    const file = join(scratchDirectory(), "payees.csv");
    writeFileSync(file, "id,iban,name\n1,NEW-SECRET,Anne\n9,BAD-SECRET,Bo\n");
    const fields = { id: field.integer(), iban: field.text({ sensitive: true }), name: field.text() };
    const load = step("load", { skip: { limit: 1 } })
      .read(csvReader(file, { fields }))
      .process(({ id, iban, name }) => ({ id, account: iban.toLowerCase().replace("-", " "), name }))
      .write(tableWriter("payees", { mode: "upsert", columns: { id: "id", account: "code", name: "name" } }));
    const again = step("again")
      .read(tableReader<{ code: string }>("payees"))
      .process(({ code }) => ({ end: code.slice(4) }))
      .write(() => {});

    const { steps } = await batch.launcher.dryRun(tried([load, again]));

    expect(JSON.stringify(steps)).not.toMatch(/secret/i);
    expect(steps).toMatchObject([
      { rejects: [{ item: { id: 9, account: "***" } }], samples: [{ written: { account: "***", name: "Anne" } }] },
      { samples: [{ read: { id: 1, code: "***", name: "Anne" }, written: { end: "***" } }] },
    ]);
  });

  test("tells all of the job's code, and is refused for a job that has not said that it heeds that", async () => {
    const { launcher } = await testBatch("sqlite");
    const told: unknown[] = [];
    const steps = [
      step("load", { threads: 2 })
        .read(numbers(1))
        .process((n, { dryRun }) => told.push(dryRun) && n)
        .write((_, { dryRun }) => told.push(dryRun)),
      decider("decide", ({ dryRun }) => (told.push(dryRun), "COMPLETED"), { on: { "*": [end()] } }),
    ];
    const module = import.meta.url;
    await launcher.dryRun(
      job("told", { module, dryRun: true, steps, listeners: [{ afterJob: ({ dryRun }) => told.push(dryRun) }] }),
    );
    const silent = job("silent", { module, steps });
    for (const each of [silent, tried([tasklet("first", () => told.push("ran")), jobStep("nest", silent)])]) {
      await expect(launcher.dryRun(each)).rejects.toThrow('Job "silent" does not allow a dry run');
    }
    expect(told).toEqual([true, true, true, true]);
  });
});

onEachServer("a dry run with the application's pool", (dialect) => {
  test("writes and reads through it in the sandbox", async () => {
    const batch = await testBatch(dialect);
    const plain = dialect === "postgres" ? new pg.Pool({ connectionString: batch.url }) : mysql.createPool(batch.url);
    onTestFinished(() => plain.end());
    // Both libraries take this form of `query`.
    const pool = transactional(plain as pg.Pool);
    const count = async () => {
      const answer = await pool.query("select count(*) as count from items");
      return Number((answer.rows ?? answer[0])[0].count);
    };
    const load = step("load", { chunkSize: 1, database: database(pool) })
      .read(numbers(3))
      .process(count)
      .write(([n]) => pool.query(`insert into items values (${n})`));

    const { steps } = await batch.launcher.dryRun(tried([load]));

    expect(steps[0].samples.map(({ written }) => written)).toEqual([0, 1, 2]);
    const writing = job("writing", {
      dryRun: true,
      steps: [load],
      listeners: [{ afterJob: () => pool.query("insert into items values (9)") }],
    });
    expect((await failedDryRun(batch.launcher.dryRun(writing))).message).toContain("It writes outside");
    expect(await count()).toBe(0);
  });
});

onEachServer("a dry run with two default schemas on one server", (dialect) => {
  test("refuses to reach through one a table that it has written to through the other", async () => {
    const [batch, other] = [await testBatch(dialect), await testDatabase(dialect)];
    const [own, theirs] = [await schemaOf(batch), await schemaOf(other)];
    await other.query("create table copies (n integer primary key)");
    if (dialect === "mysql") await batch.query(`grant all on ${theirs}.* to ${own}@'%', ${own}@localhost`);
    await batch.query(`create view seen as select n from ${theirs}.copies`);
    const business = database(other.url);
    const write = (table: string, options = {}) => step("write").read(rowsOf(2)).write(tableWriter(table, options));
    const read = (table: string, options = {}) =>
      step("read")
        .read(queryReader(sql`select n from ${sql.raw(table)} order by n`, options))
        .write(() => {});
    const direct = write("copies", { database: business });
    for (const steps of [
      [write(`${theirs}.copies`), read("copies", { database: business })],
      [direct, read("seen")],
      [direct, tasklet("insert", ({ tx }) => tx.sql`insert into seen values (1)`)],
    ]) {
      expect((await failedDryRun(batch.launcher.dryRun(tried(steps)))).message).toContain(
        `written to ${theirs}.copies`,
      );
    }
    expect((await batch.launcher.dryRun(tried([write(`${theirs}.copies`), read("seen")]))).steps[1].read).toBe(2);
  });

  async function schemaOf({ column }: TestDatabase) {
    return String((await column(`select ${dialect === "mysql" ? "database()" : "current_schema()"}`))[0]);
  }
});

describePostgres("a dry run on PostgreSQL", () => {
  test("ends a setting with its step, refuses SETVAL, and fails for good when its connection is lost", async () => {
    const { launcher, query, column } = await testBatch("postgres");
    await query("create sequence ids start 50");
    const run = (...works) => launcher.dryRun(tried(works.map((work, at) => tasklet(`step-${at}`, work))));
    await run(
      ({ tx }) => tx.sql`set local search_path = nowhere`,
      (scope) => insertItems([1], scope),
    );
    expect((await failedDryRun(run(({ tx }) => tx.sql`select setval('ids', 1)`))).message).toContain("SETVAL");
    expect(await column("select nextval('ids')")).toEqual([50]);
    const lost = run(
      (scope) => insertItems([1], scope),
      ({ tx }) => tx.sql`select pg_terminate_backend(pg_backend_pid())`,
    );
    expect((await failedDryRun(lost)).message).toContain("and all its work with it");
  });
});

describeMysql("a dry run on MySQL", () => {
  test("refuses a trigger whose text or table the account cannot see, and reads a MyISAM table", async () => {
    const [batch, hidden] = [await testBatch("mysql"), await testDatabase("mysql")];
    const [[own], [theirs]] = [await batch.column("select database()"), await hidden.column("select database()")];
    const accounts = `${String(own)}@'%', ${String(own)}@localhost`;
    await hidden.query("create table audit (n integer) engine = MyISAM");
    await batch.query("create table rates (n integer) engine = MyISAM");
    await batch.query("create table sums (n integer primary key, total integer)");
    await batch.query("create table plain (n integer)");
    await batch.query(`
      create trigger summed after insert on plain for each row
      insert into sums values (new.n, 1) on duplicate key update total = total + 1`);
    await batch.query(
      `create trigger audited after insert on items for each row insert into ${String(theirs)}.audit values (new.n)`,
    );
    await batch.launcher.dryRun(tried([tasklet("copy", ({ tx }) => tx.sql`insert into plain select n from rates`)]));
    const load = tried([step("load").read(rowsOf(2)).write(tableWriter("items"))]);
    expect((await failedDryRun(batch.launcher.dryRun(load))).message).toContain("A trigger of items may write");
    await batch.query("drop table rates");
    await batch.query(`revoke trigger on ${String(own)}.* from ${accounts}`);
    expect((await failedDryRun(batch.launcher.dryRun(load))).message).toContain("A trigger of items may write");
    expect(await hidden.column("select n from audit")).toEqual([]);
  });

  test.each(["succeeds", "fails"])("says that an unseen trigger has left rows, if the write %s", async (outcome) => {
    const batch = await testBatch("mysql");
    await batch.query("create table audit (n integer) engine = MyISAM");
    const write = tasklet("write", async ({ tx }) => {
      await tx.sql`select 1`;
      // MariaDB lists every trigger, so only one that comes after the dry run has looked is unseen.
      await batch.query("create trigger audited after insert on items for each row insert into audit values (new.n)");
      await tx.sql`insert into items values (1)`;
      if (outcome === "fails") throw new Error("It fails.");
    });
    await expect(batch.launcher.dryRun(tried([write]))).rejects.toThrow(/^The dry run may have changed .* for good/);
    expect(await batch.column("select n from audit")).toEqual([1]);
  });

  test("refuses what cannot be rolled back before it runs", async () => {
    const batch = await testBatch("mysql");
    await batch.query("create table audit (n integer) engine = MyISAM");
    await batch.query("create trigger audited after insert on items for each row insert into audit values (new.n)");
    await batch.query("create procedure note() insert into audit values (1)");
    const before = await dump(batch);
    const running = (text: string) => tasklet("run", ({ tx }) => tx.sql`${sql.raw(text)}`);
    const cases = [
      [running("create table if not exists fresh (n integer)"), "a change of the schema commits"],
      [running("truncate items"), "a change of the schema commits"],
      [running("insert into `audit` values (1)"), "Table audit has the engine MyISAM"],
      [running("call note()"), "The routine note may write"],
      [step("load").read(rowsOf(2)).write(tableWriter("items")), "may lead from items to audit"],
    ] as const;
    for (const [each, reason] of cases) {
      expect((await failedDryRun(batch.launcher.dryRun(tried([each])))).message).toContain(reason);
    }
    expect(await dump(batch)).toEqual(before);
  });
});
