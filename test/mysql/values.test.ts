import { iterableReader, job, JobExplorer, JobLauncher, openRepository, step, tasklet } from "batchwright";
import { database, queryReader, sql, tableReader, tableWriter, type Row } from "batchwright/sql";
import fc from "fast-check";
import mysql from "mysql2/promise";
import { expect, onTestFinished, test } from "vitest";
import { withTable } from "../sql/tables.ts";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { describeMysql, testDatabase } from "../support/databases.ts";
import { privateServer } from "../support/private-server.ts";

const loading = (table: string, items: readonly object[], limit = 0) =>
  job(table, {
    steps: [
      step("load", limit > 0 ? { skip: { limit } } : {})
        .read(iterableReader(() => items))
        .write(tableWriter(table)),
    ],
  });

const FACTS = `create table facts (id bigint unsigned, amount decimal(40, 10), ratio double, day date, clock time(6),
  wall datetime(6), instant timestamp(6) null, doc json, bytes blob, note longtext) character set utf8mb4`;

const FACT = {
  id: 18446744073709551615n,
  amount: "-123456789012345678901234567890.0123456789",
  ratio: 96.14177716105307,
  day: "2026-01-15",
  clock: "10:00:00",
  wall: "2026-03-29T02:30:00.12345",
  instant: "2026-10-25T00:30:00.000001Z",
  doc: { big: 9007199254740993n, list: [1.5, null, 'say "\\"'] },
  bytes: Buffer.from([0, 39, 92, 255]),
  note: "it's \\' ? \0 \u001a 東京 😀 ",
};

describeMysql("values on MySQL", () => {
  test("come back as they went in, through tableWriter and through tx.sql", async () => {
    const { launcher, query, repository } = await testBatch("mysql");
    await query(FACTS);
    const nulls = Object.fromEntries(Object.keys(FACT).map((key) => [key, null]));
    const bound = Object.values({ ...FACT, instant: new Date("2026-10-25T00:30:00Z") });

    await launcher.run(loading("facts", [FACT, nulls, { ...FACT, instant: "2026-10-25T09:30:00.000001+09:00" }]));
    await launcher.run(
      job("j", { steps: [tasklet("bind", ({ tx }) => tx.sql`insert into facts values (${sql.join(bound)})`)] }),
    );

    const rows = await repository.database.sql`select * from facts`;
    expect(rows).toEqual([FACT, nulls, FACT, { ...FACT, instant: "2026-10-25T00:30:00Z" }]);
  });

  test("are the same through a cursor as through a query, whatever their type", async () => {
    const columns = [
      ["tinyint", "-128", "0"],
      ["smallint unsigned", "65535", "0"],
      ["mediumint", "-8388608", "0"],
      ["int unsigned", "4294967295", "0"],
      ["bigint", "-9223372036854775808", "1"],
      ["bigint unsigned", "18446744073709551615", "0"],
      ["decimal(30, 10)", "-12345678901234567890.5", "0"],
      ["double", "96.14177716105307", "1e300"],
      ["year", "2026", "0"],
      ["date", "'2026-01-15'", "'0001-01-01'"],
      ["time(3)", "'-838:59:58.12'", "'00:00:00'"],
      ["datetime(6)", "'2026-03-29 02:30:00.00012'", "'2026-03-20 00:00:00'"],
      ["timestamp(3) null", "'2026-10-25 00:30:00.5'", "'2026-10-25 00:30:10'"],
      ["json", `'{"big": 9007199254740993}'`, "'null'"],
      ["bit(9)", "257", "0"],
      ["enum('a', 'b')", "'b'", "'a'"],
      ["blob", "x'00ff'", "''"],
      ["text character set utf8mb4", "'東京 ? 😀'", "''"],
      ["point", "point(1, 2)", "point(0, 0)"],
    ];
    const { read, repository } = await withTable(
      "mysql",
      columns.map(([type], at) => `c${at} ${type}`).join(),
      [1, 2, 3].map((row) => columns.map((column) => column[row] ?? "null").join()),
    );
    const query = sql`select t.*, null as nothing, ${"it's ?"} as bound, c0 / 3 as third, c11 + interval 1 day as later from t`;

    expect(await read(queryReader(query))).toEqual(await repository.database.sql`${query}`);
  });

  test("keep every digit of a float, and no more, through each kind of queryReader", async () => {
    const rows = [0.1, 16777216, 1.2345678, -123456.79, 1e-30, null].map((f, id) => ({ id, f }));
    const { read, query } = await withTable(
      "mysql",
      "id integer primary key, f float",
      rows.map(({ id, f }) => `${id}, ${f}`),
    );
    await query("create procedure floats() select * from t order by id");

    expect(await read(queryReader(sql`select * from t order by id desc`))).toEqual(rows.toReversed());
    expect(await read(queryReader(sql`call floats()`))).toEqual(rows);
    const grouped = sql`select id, max(f) as f from t group by id`;
    expect(await read(queryReader(grouped, { key: ["id"], pageSize: 2 }))).toEqual(rows);
  });

  test("have the decimals that a double is declared with, also in a sum through a cursor", async () => {
    const { read } = await withTable("mysql", "price double(10, 2), ratio double", ["1.1, 1.1", "2.2, 2.2"]);

    const sums = await read(queryReader(sql`select sum(price) as price, sum(ratio) as ratio from t`));

    expect(sums).toEqual([{ price: 3.3, ratio: 1.1 + 2.2 }]);
  });

  test.each([
    ["year", [26, 27]],
    ["float(7, 2)", [1.1, 2.2]],
  ])("choose the rows of an update by a key of type %s, which the server rounds or completes", async (type, keys) => {
    const { write, column } = await withTable(
      "mysql",
      `k ${type} primary key, n integer`,
      keys.map((k) => `${k}, 0`),
    );

    await write(
      keys.map((k, at) => ({ k, n: at + 1 })),
      tableWriter("t", { mode: "update", key: ["k"] }),
    );

    expect(await column("select n from t order by k")).toEqual([1, 2]);
  });

  test("keep every digit of any double", async () => {
    const { launcher, query, repository } = await testBatch("mysql");
    await query("create table ratios (ratio double)");
    const doubles = fc.oneof(
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.double({ min: 90, max: 100, noNaN: true }),
    );
    const items = fc.sample(fc.noBias(doubles), { seed: 1, numRuns: 3000 }).map((ratio) => ({ ratio: ratio + 0 }));

    await launcher.run(loading("ratios", items));

    expect(await repository.database.sql`select ratio from ratios`).toEqual(items);
  });

  test("are rejected where the server would store others", async () => {
    const { launcher, query, explorer, repository } = await testBatch("mysql");
    await query("create table strict (n tinyint, code varchar(2), at datetime, size enum('2', '1'))");
    const bad = [
      { n: 1.5 },
      { n: "2.5" },
      { n: 300 },
      { n: "x" },
      { n: NaN },
      { code: "abc" },
      { at: "2026-02-30T00:00:00+01:00" },
    ];

    await launcher.run(loading("strict", [...bad, { n: "3.0", size: 1 }], bad.length));

    expect((await explorer.rejects(1)).items).toHaveLength(bad.length);
    expect(await repository.database.sql`select n, size from strict`).toEqual([{ n: 3, size: "1" }]);
  });

  test("give the same rows and rejects by LOAD DATA into a table as by INSERT into its view", async () => {
    const { launcher, query, explorer, repository, column } = await testBatch("mysql");
    const odd = [
      ...["", "\\N", "NULL", "a\tb\r\n\\", "\0'😀", "far too long", 1e21, true, { a: 1 }, null].map((note) => ({
        note,
      })),
      ...[0, -1, 1.5, "2.5", "", "x", "7x", true, 2 ** 40, 13, null].map((n) => ({ n })),
      ...["1.005", 1e-7, "1,5", 1e30].map((amount) => ({ amount })),
      ...[new Date(1), "2026-01-01T09:00:00.000001+09:00", "2026-02-30", ""].map((at) => ({ at })),
      { id: 0 },
      { id: 1 },
    ];
    // Each odd item stands in a chunk of good ones.
    const items = range(0, 40 * odd.length - 1).map((index) => ({
      id: index + 1,
      n: 1,
      note: "x",
      amount: "1.50",
      at: "2026-01-01",
      ...(index % 40 === 39 ? odd[Math.floor(index / 40)] : {}),
    }));
    const loads = async () => Number((await query("show global status like 'Com_load'"))[0]?.Value);
    const before = await loads();
    for (const table of ["loaded", "inserted"]) {
      await query(`create table ${table} (id integer auto_increment primary key, n integer not null check (n <> 13),
        note varchar(8), amount decimal(8, 2), at datetime(6))`);
    }
    await query("create view through as select * from inserted");

    for (const table of ["loaded", "through"]) {
      const load = step("load", { chunkSize: 40, skip: { limit: 100 } }).read(iterableReader(() => items));
      await launcher.run(job(table, { steps: [load.write(tableWriter(table))] }));
    }

    const { sql: read } = repository.database;
    const rejected = async (id: number) => (await explorer.rejects(id)).items.map(({ line }) => line);
    expect(await read`select * from loaded order by id`).toEqual(await read`select * from inserted order by id`);
    expect(await rejected(1)).toEqual(await rejected(2));
    expect(await rejected(1)).toHaveLength(13);
    if ((await column("select @@local_infile"))[0]) expect(await loads()).toBeGreaterThan(before + 20);
  });

  test("are not clipped behind more rounded decimals than the server lists warnings for", async () => {
    const { launcher, query } = await testBatch("mysql");
    const amounts = range(1, 70).map((n) => `a${n}`);
    await query(`create table wide (${amounts.map((name) => `${name} decimal(4, 1)`).join()}, code varchar(2))`);
    const rounded = Object.fromEntries(amounts.map((name) => [name, "1.25"]));
    const items = range(1, 1000).map((n) => ({ ...rounded, code: n < 1000 ? "ok" : "too long" }));

    expect((await failureOf(launcher.run(loading("wide", items)))).message).toMatch(/column 'code'/);
  });

  test("stay exact in an update beside a number with an exponent", async () => {
    const { write, column } = await withTable("mysql", "id int primary key, amount decimal(40, 10)", ["1, 0", "2, 0"]);
    const amounts = [FACT.amount, 1e-7];

    await write(
      amounts.map((amount, at) => ({ id: at + 1, amount })),
      tableWriter("t", { mode: "update" }),
    );

    expect(await column("select cast(amount as char) from t order by id")).toEqual([FACT.amount, "0.0000001000"]);
  });

  test("are in UTC although the URL asks the library to reset its sessions", async () => {
    await using repository = await openRepository(`${(await testDatabase("mysql")).url}?resetOnRelease=true`);

    for (const _ of range(1, 10)) {
      expect(await repository.database.sql`select @@time_zone as zone`).toEqual([{ zone: "+00:00" }]);
    }
  });

  test("keep an id of zero, for which the server would make up another", async () => {
    const { launcher, query, column } = await testBatch("mysql");
    await query("create table users (id integer auto_increment primary key, name text)");

    await launcher.run(
      loading("users", [
        { id: 0, name: "nobody" },
        { id: null, name: "first" },
      ]),
    );

    expect(await column("select id from users order by id")).toEqual([0, 1]);
  });

  test("page by an instant with microseconds", async () => {
    const { launcher, query } = await testBatch("mysql");
    await query("create table events (at timestamp(6) not null default 0 primary key)");
    const items = range(1, 5).map((n) => ({ at: `2026-01-01T00:00:00.00000${n}Z` }));
    await launcher.run(loading("events", items));
    const seen: Row[] = [];

    const reading = step("read").read(tableReader("events", { key: ["at"], pageSize: 2 }));
    await launcher.run(job("j", { steps: [reading.write((rows) => void seen.push(...rows))] }));

    expect(seen).toEqual(items);
  });

  test("leave double quotes a string, while sql.id quotes a name", async () => {
    const { database: reader } = (await testBatch("mysql")).repository;

    expect(await reader.sql`select "it's?" as ${sql.id('a`b"?')}, ${1} as n # why?`).toEqual([
      { 'a`b"?': "it's?", n: 1 },
    ]);
    await expect(reader.sql`select '%${"x"}%'`).rejects.toThrow(/no quotes around/);
  });
});

describeMysql("a server with careless settings", () => {
  test("is refused if it may lose commits, and otherwise gives the same results", { timeout: 180_000 }, async () => {
    const server = await privateServer("mysql", [
      "--innodb-flush-log-at-trx-commit=2",
      "--sql-mode=NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL",
      "--default-time-zone=+09:00",
      "--transaction-isolation=SERIALIZABLE",
      "--default-storage-engine=MyISAM",
      "--autocommit=0",
      "--max-allowed-packet=64K",
    ]);
    await expect(openRepository(server.url)).rejects.toThrow(/innodb_flush_log_at_trx_commit.*allowLostCommits/);
    await using repository = await openRepository(`${server.url}?allowLostCommits=true`);
    await server.query(`${FACTS} engine = InnoDB`);
    const good = range(1, 300).map((n) => ({ ...FACT, note: "東".repeat(n - 1) }));
    const items = [...good, { ...FACT, day: "never" }];
    const launcher = new JobLauncher(repository, { log() {} });

    const { createTime } = await launcher.run(loading("facts", items, 1));
    const huge = launcher.run(loading("facts", [{ bytes: Buffer.alloc(40_000) }]), { huge: true });

    await expect(huge).rejects.toThrow(/iterable:1: .*max_allowed_packet/);
    expect(await repository.database.sql`select * from facts`).toEqual(good);
    expect((await new JobExplorer(repository).rejects(1)).items).toMatchObject([
      { error: expect.stringContaining("never") },
    ]);
    expect(await repository.database.sql`select @@tx_isolation as level`).toEqual([{ level: "READ-COMMITTED" }]);
    expect(await server.query("select distinct hour(instant) as hour from facts")).toEqual([{ hour: 9 }]);
    expect(Math.abs(Number(createTime) - Date.now())).toBeLessThan(600_000);
  });
});

describeMysql("the application's own mysql2 pool", () => {
  test("gives exact values and counts whatever its options, and gets its sessions back as they were", async () => {
    const { launcher, repository } = await testBatch("sqlite");
    const target = await testDatabase("mysql");
    await target.query(FACTS);
    const careless = { flags: ["-FOUND_ROWS"], typeCast: () => "?", rowsAsArray: true, namedPlaceholders: true };
    const pool = mysql.createPool({ uri: target.url, connectionLimit: 1, ...careless });
    onTestFinished(() => pool.end());
    await pool.query("set sql_mode = '', time_zone = '+02:00'");
    const options = { database: database(pool) };
    const inspect = tasklet(
      "inspect",
      async ({ tx }) => {
        expect(await tx.sql`select * from facts`).toEqual([FACT]);
        expect((await tx.sql`update facts set id = id`).rowCount).toBe(1);
      },
      options,
    );
    const load = step("load").read(iterableReader(() => [FACT]));

    await launcher.run(job("j", { steps: [load.write(tableWriter("facts", options)), inspect] }));
    await repository.close();

    const [settings] = await pool.query({ sql: "select @@sql_mode, @@time_zone", typeCast: (_field, next) => next() });
    expect(settings).toEqual([["", "+02:00"]]);
  });

  test("is refused if its charset would lose text", async () => {
    const { launcher } = await testBatch("sqlite");
    const pool = mysql.createPool({ uri: (await testDatabase("mysql")).url, charset: "latin1" });
    onTestFinished(() => pool.end());
    const load = step("load", { database: database(pool) })
      .read(numbers(1))
      .write(insertItems);

    expect((await failureOf(launcher.run(job("j", { steps: [load] })))).message).toMatch(/latin1.*utf8mb4/);
  });
});
