import { job, step } from "batchwright";
import { queryReader, sql, tableReader } from "batchwright/sql";
import { checkReader } from "batchwright/testing";
import { expect, test } from "vitest";
import { failureOf, insertItems, range } from "../support/batch.ts";
import { describeMysql, describePostgres, onEachDatabase } from "../support/databases.ts";
import { TWO_SPELLINGS, withTable } from "./tables.ts";

onEachDatabase("reading by key", (dialect) => {
  const grid = range(1, 3).flatMap((a) => range(1, 4).map((b) => ({ a, b })));
  const gridRows = grid.map(({ a, b }) => `${a}, ${b}`);

  test.each([
    ["asc", "desc"],
    ["desc", "asc"],
    ["desc", "desc"],
  ] as const)("resumes anywhere in a key that is %s and then %s", async (first, second) => {
    const { url } = await withTable(dialect, "a integer, b integer, primary key (a, b)", gridRows);
    const sign = { asc: 1, desc: -1 };
    const expected = grid.toSorted((x, y) => sign[first] * (x.a - y.a) || sign[second] * (x.b - y.b));
    const key = [
      { column: "a", order: first },
      { column: "b", order: second },
    ];

    for (const reader of [
      () => tableReader("t", { key, pageSize: 5 }),
      () => queryReader(sql`select * from t`, { key, pageSize: 5 }),
    ]) {
      await expect(checkReader({ reader, expected, database: url })).resolves.toBeUndefined();
    }
  });

  test("takes the primary key by default, and adds it to a key that repeats", async () => {
    const { read } = await withTable(
      dialect,
      "id integer primary key, kind integer",
      range(1, 9).map((n) => `${n}, ${n % 2}`),
    );
    const ids = async (options) => (await read(tableReader("t", { pageSize: 2, ...options }))).map(({ id }) => id);

    expect(await ids({})).toEqual(range(1, 9));
    expect(await ids({ key: ["kind"] })).toEqual([2, 4, 6, 8, 1, 3, 5, 7, 9]);
  });

  test("asks for a key where there is no primary key", async () => {
    const { read } = await withTable(dialect, "id integer");

    await expect(read(tableReader("t"))).rejects.toThrow(/t has no primary key/);
  });

  test("refuses keys that only the database knows to be equal", async () => {
    const [type, one, other] = TWO_SPELLINGS[dialect];
    const { read } = await withTable(dialect, `k ${type}`, [`'${one}'`, `'${other}'`]);

    await expect(read(tableReader("t", { key: ["k"], pageSize: 1 }))).rejects.toThrow(/two rows have/);
  });

  // In MySQL, an index has its column's collation.
  if (dialect !== "mysql") {
    const withCaseless = async (collationOfIndex: string) => {
      const table = await withTable(dialect, "id integer primary key", ["1", "2", "3"]);
      if (dialect === "postgres") {
        await table.query(
          "create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        );
      }
      await table.query("alter table t add k text collate nocase");
      await table.query("update t set k = case id when 1 then 'b' when 2 then 'a' else 'c' end");
      await table.query(`create unique index by_k on t (k collate ${collationOfIndex})`);
      return table;
    };

    test("loses no row to a unique index that tells apart what its column holds equal", async () => {
      const { read, query } = await withCaseless(dialect === "sqlite" ? "binary" : '"C"');
      await query("insert into t values (4, 'A'), (5, 'B')");

      const rows = await read(tableReader("t", { key: ["k"], pageSize: 1 }));

      expect(rows.map(({ id }) => id)).toEqual([2, 4, 1, 5, 3]);
    });

    test("adds nothing to a key whose unique index has its column's collation", async () => {
      const { launcher, query } = await withCaseless("nocase");
      const moved = {
        open: () => ({ write: (items, { tx }) => tx.sql`update t set id = id + 10 where id = ${items[0].id}` }),
      };
      // A row would be read again if its id, which grows, were part of the key.
      const steps = [
        step("s", { chunkSize: 1 })
          .read(tableReader("t", { key: ["k"], pageSize: 1 }))
          .write(moved),
      ];

      await launcher.run(job("moving", { steps }));

      expect(await query("select id from t order by k")).toEqual([{ id: 12 }, { id: 11 }, { id: 13 }]);
    });
  }

  test("fails on a key that comes to repeat while the step runs", async () => {
    const { run } = await withTable(dialect, "id integer", range(1, 20).map(String));
    const writer = { open: () => ({ write: (_, { tx }) => tx.sql`insert into t values (19)` }) };

    await expect(run(tableReader("t", { key: ["id"], pageSize: 1 }), writer, { chunkSize: 1 })).rejects.toThrow(
      /two rows have \[19\]/,
    );
  });

  test("gives the chosen columns alone, under the chosen names", async () => {
    const { read } = await withTable(dialect, "id integer primary key, full_name text, secret text", [
      "1, 'Ana', 'x'",
      "2, 'Bo', 'y'",
    ]);

    expect(await read(tableReader("t", { columns: { name: "full_name" }, pageSize: 1 }))).toEqual([
      { name: "Ana" },
      { name: "Bo" },
    ]);
    expect(await read(tableReader("t", { columns: ["id"], where: sql`secret = ${"y"} or id < 0` }))).toEqual([
      { id: 2 },
    ]);
  });

  const exactKeys = {
    sqlite: { blob: ["x'00ff'", "x'01'", "x'0100'"], real: ["0.1", "0.30000000000000004", "1"] },
    postgres: {
      bytea: ["'\\x00ff'", "'\\x01'", "'\\x0100'"],
      numeric: range(1, 3).map((n) => `12345678901234567.0${n}`),
      timestamptz: range(1, 3).map((n) => `'2026-01-15 10:00:00.00000${n}+09'`),
    },
    mysql: {
      "varbinary(4)": ["x'00ff'", "x'01'", "x'0100'"],
      "decimal(30, 2)": range(1, 3).map((n) => `12345678901234567.0${n}`),
      "timestamp(6)": range(1, 3).map((n) => `'2026-01-15 10:00:00.00000${n}'`),
      "varchar(5)": ["'01'", "'1'", "'1\\\\'"],
    },
  }[dialect];

  test.each(Object.entries(exactKeys))("resumes exactly after a key of type %s", async (type, keys) => {
    const { url } = await withTable(
      dialect,
      `k ${type} primary key, n integer`,
      keys.map((key, n) => `${key}, ${n}`),
    );
    const expected = range(0, 2).map((n) => ({ n }));
    const reader = () => tableReader("t", { columns: ["n"], pageSize: 1 });

    await expect(checkReader({ reader, expected, database: url })).resolves.toBeUndefined();
  });

  test.each(Object.entries(exactKeys))("pages a query by a key of type %s", async (type, keys) => {
    const { read } = await withTable(
      dialect,
      `k ${type} primary key, n integer`,
      keys.map((key, n) => `${key}, ${n}`),
    );

    const rows = await read(queryReader(sql`select * from t`, { key: ["k"], pageSize: 1 }));

    expect(rows.map(({ n }) => n)).toEqual([0, 1, 2]);
  });

  test("reads each row of a join once while the writer takes rows out of it, also across a restart", async () => {
    const { launcher, items, query } = await withTable(dialect, "n integer primary key", range(1, 100).map(String));
    const open = sql`select t.n from t left join items i on i.n = t.n where i.n is null and t.n > ${0};`;
    let hasFailed = false;
    const settle = step("settle", { chunkSize: 10 })
      .read(queryReader<{ n: number }>(open, { key: ["n"], pageSize: 10 }))
      .process(({ n }) => {
        if (n === 55 && !hasFailed) throw ((hasFailed = true), new Error("no"));
        return n;
      })
      .write(insertItems);

    await failureOf(launcher.run(job("j", { steps: [settle] })));
    await query("insert into t values (101)");
    await launcher.run(job("j", { steps: [settle] }));

    expect(await items()).toEqual(range(1, 100));
  });

  test("refuses a query whose key is null or repeats before it reads a row", async () => {
    const { read } = await withTable(dialect, "a integer, b integer", ["1, 1", "1, null"]);

    await expect(read(queryReader(sql`select * from t`, { key: ["a"] }))).rejects.toThrow(/two rows have \[1\]/);
    await expect(read(queryReader(sql`select * from t`, { key: ["b"] }))).rejects.toThrow(/"b" is null/);
  });
});

describeMysql("reading by key on MySQL", () => {
  test("refuses an enum, which sorts by position and compares as text", async () => {
    const { read } = await withTable("mysql", "k enum('z', 'a') primary key", ["'z'", "'a'"]);

    await expect(read(tableReader("t"))).rejects.toThrow(/does not compare enum/);
  });

  test.each([
    ["enum('z', 'a')", "'z'", "'a'"],
    ["set('z', 'a')", "'z'", "'a'"],
    ["float", "0.1", "0.3"],
    ["bit(8)", "1", "2"],
  ])("refuses to page a query by %s, which would lose rows", async (type, ...keys) => {
    const { read } = await withTable("mysql", `k ${type}`, keys);

    await expect(read(queryReader(sql`select * from t`, { key: ["k"] }))).rejects.toThrow(/MySQL does not compare/);
  });

  test("gives every digit of a table's floats, and no more", async () => {
    const floats = [0.1, 16777216, 1.2345678, -123456.79, null];
    const { read } = await withTable(
      "mysql",
      "id integer primary key, f float",
      floats.map((f, n) => `${n}, ${f}`),
    );

    expect(await read(tableReader("t"))).toEqual(floats.map((f, id) => ({ id, f })));
    expect(await read(tableReader("t", { columns: { value: "f" } }))).toEqual(floats.map((value) => ({ value })));
  });

  test.each([
    ["double", "0.1", "1e300"],
    ["date", "'2026-01-01'", "'2026-01-02'"],
    ["time(3)", "'-01:00:00.5'", "'100:00:00'"],
    ["decimal(30)", "9", "123456789012345678901234567890"],
    ["text", "'12 monkeys'", "'é'"],
    ["uuid", "'123e4567-e89b-12d3-a456-426655440000'", "'ffffffff-e89b-12d3-a456-426655440000'"],
    ["inet6", "'::1'", "'2001:db8::1'"],
  ])("pages a query by %s", async (type, ...keys) => {
    const { read } = await withTable("mysql", `k ${type}`, keys);

    expect(await read(queryReader(sql`select * from t`, { key: ["k"], pageSize: 1 }))).toHaveLength(2);
  });
});

describePostgres("reading on PostgreSQL", () => {
  test("gives rows of any length and script whole, with notices between them", async () => {
    const { read, query } = await withTable("postgres", "id integer");
    await query(`create function loud(n integer) returns text language plpgsql as $$
      begin raise notice 'row %', n; return repeat(case when n % 3 = 0 then 'é🙂' else 'x' end, n * n * n); end $$`);

    const rows = await read(
      queryReader(sql`select n, loud(n) as "__proto__", null as "a ""b" from generate_series(0, 70) n`),
    );

    expect(rows.map(Object.values)).toEqual(
      range(0, 70).map((n) => [n, (n % 3 === 0 ? "é🙂" : "x").repeat(n ** 3), null]),
    );
  });
});
