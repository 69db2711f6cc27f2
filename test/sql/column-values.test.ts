import { readFileSync } from "node:fs";
import { join } from "node:path";
import { compositeWriter, job, lateBound, partitioned, sequenceReader, step } from "batchwright";
import {
  csvReader,
  csvWriter,
  fileParts,
  jsonLinesReader,
  jsonLinesWriter,
  parquetReader,
  parquetWriter,
} from "batchwright/files";
import { atLeastOnce, database, queryReader, sql, tableReader, tableWriter } from "batchwright/sql";
import { parquetMetadata } from "hyparquet";
import { expect, onTestFinished, test } from "vitest";
import { fileWith } from "../files/drive.ts";
import { range } from "../support/batch.ts";
import { describePostgres, onEachDatabase, onEachServer, scratchDirectory } from "../support/databases.ts";
import { withTable } from "./tables.ts";

const numbered = (key: string, values: readonly unknown[]) => values.map((value, id) => ({ id, [key]: value }));

onEachDatabase("a value", (dialect) => {
  test("that is an empty cell is NULL in a column that has no empty value", async () => {
    const { run, rows } = await withTable(
      dialect,
      "id integer, n integer, sum numeric(9, 2), day date, yes boolean, note text",
    );

    await run(csvReader(fileWith('id,n,sum,day,yes,note\n1,,"",,,""\n', "in.csv")), tableWriter("t"));

    expect(await rows()).toEqual([[1, null, null, null, null, ""]]);
  });

  test("that is nothing at all in CSV is NULL in a text column that allows it, unless a processor is given it", async () => {
    const { launcher, rows } = await withTable(dialect, "id integer, note text, code text not null");
    const cells = (id: number) => step(`s${id}`).read(csvReader(fileWith(`id,note,code\n${id},,\n`, "in.csv")));
    const steps = [
      cells(1).write(tableWriter("t")),
      cells(2)
        .process((row) => ({ ...row, note: row.note.trim() }))
        .write(tableWriter("t")),
    ];

    await launcher.run(job("load", { steps }), {});

    expect(await rows()).toEqual([
      [1, null, ""],
      [2, "", ""],
    ]);
  });

  test("that is empty text stays apart from NULL through CSV, and a processor's is written as nothing", async () => {
    const columns = "code varchar(9) not null primary key, note text";
    const { launcher, query } = await withTable(dialect, columns, ["'', null", "'a', ''", "'b', null"]);
    await query(`create table back (${columns})`);
    const [copied, processed] = ["a.csv", "b.csv"].map((name) => join(scratchDirectory(), name));
    const steps = [
      step("export").read(tableReader("t")).write(csvWriter(copied)),
      step("load")
        .read(csvReader(copied))
        .write(lateBound(() => tableWriter("back"))),
      step("process")
        .read(tableReader("t"))
        .process((row) => row)
        .write(csvWriter(processed)),
    ];

    await launcher.run(job("copy", { steps }), {});

    expect(await query("select * from back order by 1")).toEqual(await query("select * from t order by 1"));
    expect(readFileSync(copied, "utf8")).toBe('code,note\n"",\na,""\nb,\n');
    expect(readFileSync(processed, "utf8")).toBe('code,note\n"",\na,\nb,\n');
  });

  test("that is NaN or infinite is refused for a decimal column, in any mode", async () => {
    const { write, rows } = await withTable(dialect, "id integer primary key, fee numeric(9, 2)", ["0, null"]);

    for (const [mode, fee] of [
      ["insert", NaN],
      ["upsert", Infinity],
      ["update", NaN],
      ["insert", NaN.toFixed(2)],
    ] as const) {
      await expect(write([{ id: 0, fee }], tableWriter("t", { mode }))).rejects.toThrow(
        `Column "fee": ${fee} is no exact`,
      );
    }
    expect(await rows()).toEqual([[0, null]]);
  });

  test("is never merged with another under one name of a query's result", async () => {
    const { read, write, repository } = await withTable(dialect, "id integer, n integer", ["1, 1", "2, 3"]);
    const both = sql`select id, n as id from t`;
    const refusal = 'two columns named "id"';

    await expect(read(queryReader(both))).rejects.toThrow(refusal);
    await expect(repository.database.sql`${both}`).rejects.toThrow(refusal);
    await expect(write([1], (_, { tx }) => tx.sql`${both}`)).rejects.toThrow(refusal);
    expect(await read(queryReader(sql`${both} where n = 1`))).toEqual([{ id: 1 }]);
  });
});

/** Exports a table `t` of SQLite, and loads the file into a like one. */
async function throughFile(columns: string, rows: string[], writer, reader, source: unknown = tableReader("t")) {
  const { run, query } = await withTable("sqlite", columns, rows);
  await query(`create table back (${columns})`);
  const path = join(scratchDirectory(), "t.txt");
  await run(source, writer(path));
  await run(reader(path), tableWriter("back"));
  return (await query("select * from back")).map(Object.values);
}

const csvWith = (options: object) =>
  [(path: string) => csvWriter(path, options), (path: string) => csvReader(path, options)] as const;

test("a row of nothing but NULLs comes back through CSV, or is refused where it may be empty text", async () => {
  const all = queryReader(sql`select * from t`);
  const rows = ["null, null", "'', null"];

  expect(await throughFile("n integer, note text", ["null, null"], ...csvWith({}), all)).toEqual([[null, null]]);
  await expect(throughFile("note text, n integer", rows, ...csvWith({}), all)).rejects.toThrow(
    /Column "note": .*nullAs/,
  );
  expect(await throughFile("note text, n integer", rows, ...csvWith({ nullAs: "" }), all)).toEqual([
    [null, null],
    ["", null],
  ]);
});

test("text that looks guarded, or like an array, comes back through CSV with `verbatim`", async () => {
  const texts = ["=1", "'=1", '{ "a" }'];
  const rows = texts.map((text, id) => `${id}, '${text.replace("'", "''")}'`);

  expect(await throughFile("id integer primary key, note text", rows, ...csvWith({ verbatim: true }))).toEqual(
    texts.map((text, id) => [id, text]),
  );
});

test.each([
  ["bytes in a column without a type", "body", "x'00ff'"],
  ["text like bytes in a column of bytes", "body blob", "'\\x00'"],
  ["bytes in a column of text", "body text", "x'00ff'"],
  ["empty text in a column of numbers", "body integer", "''"],
  ["words in a column of truths", "body boolean", "'t'"],
  ["infinities in a column of decimals", "body numeric", "9e999"],
])("SQLite's %s would not come back through a file of text, and are refused", async (_, column, value) => {
  for (const [writer, reader] of [csvWith({}), [jsonLinesWriter, jsonLinesReader]]) {
    await expect(throughFile(`id integer primary key, ${column}`, [`1, ${value}`], writer, reader)).rejects.toThrow(
      /Column "body": .*would come back as/,
    );
  }
});

test("any value in any SQLite column comes back through a file as it was, or is refused with the column's name", async () => {
  const { run, query } = await withTable("sqlite", "n integer");
  const types = ["", "text", "integer", "real", "blob", "date"];
  const values = ["5", "1.5", "'5'", "'true'", "''", "x'00ff'", "9e999"];
  const formats = [csvWith({}), [jsonLinesWriter, jsonLinesReader], [parquetWriter, parquetReader]];
  const cases = types.flatMap((type) => values.flatMap((value) => formats.map((format) => ({ type, value, format }))));
  for (const [at, { type, value, format }] of cases.entries()) {
    // All of them take too long for each run.
    if (at % 11 !== 4 && !process.env.COPY_ROUNDS) continue;
    const [from, to, path] = [`from${at}`, `to${at}`, join(scratchDirectory(), "t.txt")];
    for (const name of [from, to]) await query(`create table ${name} (id integer primary key, body ${type})`);
    await query(`insert into ${from} values (1, ${value})`);
    const dump = (name: string) => query(`select quote(body) as body from ${name}`);
    const outcome = await run(tableReader(from), format[0](path))
      .then(() => run(format[1](path), tableWriter(to)))
      .then(() => dump(to), String);
    const wanted = typeof outcome === "string" ? expect.stringContaining('"body"') : await dump(from);
    expect.soft(outcome, `${value} in "${type}" by format ${at % 3}`).toEqual(wanted);
  }
});

test("a number in a SQLite column without a type is refused for CSV, unless a view has computed it", async () => {
  const { run, query } = await withTable("sqlite", "id integer primary key, body", ["1, 5"]);
  await query("create view sums as select id, id + 1 as total from t");
  const path = join(scratchDirectory(), "t.csv");

  await run(tableReader("sums", { key: ["id"] }), csvWriter(path));

  expect(readFileSync(path, "utf8")).toMatch(/^id,total\s+1,2\s+$/);
  await expect(run(tableReader("t"), csvWriter(`${path}2`))).rejects.toThrow(/Column "body": .*come back as text/);
});

test("text from JSON is refused for a column of bytes unless it is base64", async () => {
  const { run } = await withTable("sqlite", "body blob");

  await expect(run(jsonLinesReader(fileWith('{"body":"a b"}\n')), tableWriter("t"))).rejects.toThrow(
    'Column "body": "a b" is not base64',
  );
});

test("a mapped key that no item has is an error, and one that only a late item has is not", async () => {
  const { write, rows, query } = await withTable("sqlite", "id integer, fee text");
  const writer = tableWriter("t", { columns: { id: "id", charge: "fee" } });

  await write([{ id: 1 }, { id: 2, charge: "5" }], writer, { chunkSize: 1 });
  expect(await rows()).toEqual([
    [1, null],
    [2, "5"],
  ]);
  await query("delete from t");
  await expect(write([{ id: 1, cost: "5" }], writer)).rejects.toThrow(
    '"charge", which the items lack. They have "cost"',
  );
  expect(await rows()).toEqual([]);
  // The second launch resumes the failed instance.
  for (const _ of range(1, 2)) await expect(write([{ id: 1 }], writer)).rejects.toThrow('"charge", which no item had');
});

onEachServer("a time", (dialect) => {
  const wall = dialect === "postgres" ? "timestamp" : "datetime(6)";
  const stored = (repository) =>
    repository.database.sql`select at from t order by id`.then((rows) => rows.map(({ at }) => at));

  test.each(["insert", "upsert"] as const)(
    "with an offset is stored in UTC where the column has no zone, by %s",
    async (mode) => {
      const { write, repository } = await withTable(dialect, `id integer primary key, at ${wall}`);
      const spellings = [
        "2026-01-31T09:00:00.5+09:00",
        "2026-01-30 20:30:00.5 -0330",
        "2026-01-31 01:00:00.5+01",
        "2026-01-31T00:00:00.5Z",
      ];

      await write(numbered("at", spellings), tableWriter("t", { mode }));

      expect(await stored(repository)).toEqual(spellings.map(() => "2026-01-31T00:00:00.5"));
    },
  );

  test("is refused where the server would guess its order or drop its zone", async () => {
    const { write, rows } = await withTable(dialect, `day date, at ${wall}, clock time`);
    const items = [
      { day: "03/04/2026" },
      { day: "10-11-12" },
      { at: "03.04.2026 10:00" },
      { at: "2026-04-03 10:00 IST" },
      { at: "2026-04-03+09:00" },
      { clock: "09:00+09" },
    ];

    for (const item of items) {
      const [[key, text]] = Object.entries(item);
      await expect(write([item], tableWriter("t"))).rejects.toThrow(`Column "${key}": "${text}"`);
    }
    expect(await rows()).toEqual([]);
  });

  test("with its year last is taken where it can be read in one way only", async () => {
    const { write, column } = await withTable(dialect, "id integer, day date");

    await write(numbered("day", ["01/31/2026", "31.1.2026", "4/4/2026"]), tableWriter("t"));

    expect(await column("select concat(day) from t order by id")).toEqual(["2026-01-31", "2026-01-31", "2026-04-04"]);
  });

  test("or a decimal is not rounded in a copy of a table", async () => {
    const { run, query } = await withTable(dialect, `id integer primary key, at ${wall}, fee numeric(9, 3)`, [
      "1, '2026-01-31 00:00:00.25', 1.005",
    ]);
    await query(`create table short (at ${wall.replace("(6)", "")}(1), fee numeric(9, 2))`);

    for (const column of ["at", "fee"]) {
      await expect(run(tableReader("t", { columns: [column] }), tableWriter("short"))).rejects.toThrow(
        new RegExp(`Column "${column}": .* digits after the point`),
      );
    }
  });
});

onEachServer("a file's value", (dialect) => {
  test("is not rounded, and a computed one is", async () => {
    const wall = dialect === "postgres" ? "timestamp(0)" : "datetime";
    const { run, write, column } = await withTable(dialect, `n integer, fee numeric(9, 2), day date, at ${wall}`);
    const values = { n: 1.5, fee: 1.005, day: "2026-01-31T09:00:00", at: "2026-01-31T09:00:00.5" };

    for (const [key, value] of [...Object.entries(values), ["fee", 1e-7]]) {
      const readers = [
        csvReader(fileWith(`${key}\n${value}\n`, "in.csv")),
        jsonLinesReader(fileWith(JSON.stringify({ [key]: value }))),
      ];
      for (const reader of readers) await expect(run(reader, tableWriter("t"))).rejects.toThrow(`Column "${key}"`);
    }
    await run(jsonLinesReader(fileWith(`{"n":2.0,"fee":${0.1 + 0.2}}`)), tableWriter("t"));
    await write([{ n: 3, fee: 1 / 3 }], tableWriter("t"));

    expect(await column("select concat(fee) from t order by n")).toEqual(["0.30", "0.33"]);
  });
});

onEachServer("a copy", (dialect) => {
  test("keeps each digit in a column of floats, and each that a query gives, or is refused", async () => {
    const [single, double] = dialect === "postgres" ? ["real", "float8"] : ["float", "double"];
    const { run, query, column } = await withTable(dialect, `id integer primary key, x ${double}, big bigint`, [
      "1, 0.1, 9007199254740992",
      "2, 0.123456789012, 9007199254740993",
    ]);
    await query(`create table u (id integer, x ${single}, big ${double}, fee numeric(9, 2))`);
    const copy = (reader) => run(reader, tableWriter("u"));

    await copy(queryReader(sql`select * from t where id = 1`));
    for (const name of ["x", "big"])
      await expect(copy(tableReader("t", { columns: [name] }))).rejects.toThrow(`Column "${name}"`);
    await expect(copy(csvReader(fileWith("x\n16777217\n", "in.csv")))).rejects.toThrow('Column "x"');
    await expect(copy(queryReader(sql`select x as fee from t`))).rejects.toThrow('Column "fee"');

    expect(await column("select concat(x) from u")).toEqual(["0.1"]);
  });
});

describePostgres("a file's date", () => {
  test("is not taken to have a time or a fraction for its spaces and points", async () => {
    const { run, column } = await withTable("postgres", "day date, at timestamp(0)");
    const load = (text: string) => run(csvReader(fileWith(`day,at\n${text}\n`, "in.csv")), tableWriter("t"));

    await load("31 Jan 2026,2026.01.31 10:00:00\nJan 31 2026 12:00 AM,31 Jan 2026 10:00");

    await expect(load("31 Jan 2026 00:30,")).rejects.toThrow("has a time of day");
    await expect(load(",3 Feb 2026 10:00:00.5")).rejects.toThrow("digits after the point");
    expect(await column("select distinct concat(day, ' ', at) from t")).toEqual(["2026-01-31 2026-01-31 10:00:00"]);
  });
});

describePostgres("an interval", () => {
  test("means the same under any IntervalStyle, or is refused", async () => {
    const columns = "id integer primary key, span interval, spans interval[]";
    const { run, write, query, url } = await withTable("postgres", columns, [
      `1, '-1 day -2 hours', '{"-3 days -4 hours"}'`,
    ]);
    await query("create table u (like t)");
    const address = new URL(url);
    address.searchParams.set("options", `${address.searchParams.get("options")} -cIntervalStyle=sql_standard`);

    await run(tableReader("t", { database: database(address.href) }), tableWriter("u"));

    expect(await query("select * from t except select * from u")).toEqual([]);
    for (const item of [{ span: "-1 2:00:00" }, { spans: ["-1 day 2 hours"] }, { spans: '{"-1 year 2 mons"}' }])
      await expect(write([item], tableWriter("u"))).rejects.toThrow(/Column "spans?": .*Give each part a sign/);
  });
});

onEachServer("JSON in a table", (dialect) => {
  test("is refused if it has a key twice", async () => {
    const { read } = await withTable(dialect, "id integer primary key, doc json", [`1, '{"n":1,"n":2}'`]);

    await expect(read(tableReader("t"))).rejects.toThrow(/"n" is a key twice.*as text/);
  });
});

onEachServer("a sequence", (dialect) => {
  test("is moved past the ids that were loaded, never back, and in time for items without one", async () => {
    const { write, query, column } = await withTable(dialect, "n integer");
    await query("create sequence ids increment by 2");
    await query(
      `create table u (id bigint primary key default nextval(${dialect === "mysql" ? "ids" : "'ids'"}), n integer)`,
    );

    await write([{ id: "9007199254740993", n: 1 }, { n: 2 }, { id: 4, n: 3 }, { n: 4 }], tableWriter("u"));

    expect(await column("select concat(id) from u order by n")).toEqual([
      "9007199254740993",
      "9007199254740995",
      "4",
      "9007199254740997",
    ]);
  });
});

test("null, empty text and bytes are copied alike through partitions, sequences and several writers", async () => {
  const columns = "id integer primary key, note text, body blob";
  const { launcher, query } = await withTable("sqlite", columns, ["1, null, x'00ff'", "2, '', null", "3, 'a', x''"]);
  const copies = ["parts", "first", "second", "lines"];
  for (const name of copies) await query(`create table ${name} (${columns})`);
  const [csv, jsonl] = ["t.csv", "t.jsonl"].map((name) => join(scratchDirectory(), name));
  const inParts = (reader, table: string) => {
    const by = fileParts(reader, { parts: 2 });
    return partitioned(table, { by, step: (part) => step("part").read(by.reader(part)).write(tableWriter(table)) });
  };
  const steps = [
    step("export")
      .read(sequenceReader([tableReader("t")]))
      .write(compositeWriter([csvWriter(csv), jsonLinesWriter(jsonl)])),
    inParts(csvReader(csv), "parts"),
    inParts(jsonLinesReader(jsonl), "lines"),
    step("both")
      .read(sequenceReader([csvReader(csv)]))
      .write(compositeWriter([tableWriter("first"), atLeastOnce(tableWriter("second"))])),
  ];

  await launcher.run(job("copy", { steps }), {});

  for (const name of copies) expect(await query(`select * from ${name}`), name).toEqual(await query("select * from t"));
});

describePostgres("on PostgreSQL", () => {
  test("a time without a zone is in UTC, whatever the server's zone", async () => {
    const { write, url, repository } = await withTable("postgres", "id integer, at timestamptz");
    const inTokyo = new URL(url);
    inTokyo.searchParams.set("options", `${inTokyo.searchParams.get("options")} -cTimeZone=Asia/Tokyo`);
    const spellings = [
      "2026-01-31T00:00:00",
      "2026-01-31",
      "2026-01-31 00:00",
      "31 Jan 2026 12:00 AM",
      "Sat, 31 Jan 2026 00:00:00 GMT",
      "2026-01-31 01:00 Europe/Paris",
    ];

    await write(numbered("at", spellings), tableWriter("t", { database: database(inTokyo.href) }));

    expect(await repository.database.sql`select id from t where at <> '2026-01-31T00:00:00Z'`).toEqual([]);
    await expect(write([{ at: "2026-01-31 00:00 CST" }], tableWriter("t"))).rejects.toThrow("depends on the server");
  });

  test("a time inside a range or a composite means the same, whatever the server's zone and date order", async () => {
    const { write, url, query } = await withTable("postgres", "n integer");
    await query(`
      create type span as range (subtype = timestamptz); create domain moment as timestamptz;
      create type visit as (note text, at moment, days daterange, alarms timestamp[]);
      create table u (a tstzrange, b tsrange, c tstzmultirange, d tstzrange[], e span[], f visit, g visit[], h date[])`);
    const inTokyo = new URL(url);
    inTokyo.searchParams.set("options", `${inTokyo.searchParams.get("options")} -cTimeZone=Asia/Tokyo`);
    const writer = tableWriter("u", { database: database(inTokyo.href) });
    const rowAt = (instant: string, wall: string) => {
      const visit = `("a ""b"", 01/02/2026",${instant},"[2026-01-01,)","{""${wall}"",NULL}")`;
      return {
        a: `[${instant}, 2027-01-01 00:00Z)`,
        b: `(,"${wall}"]`,
        c: `{[${instant},), empty}`,
        d: `{"[\\"${instant}\\",)",empty}`,
        e: [`[${instant},)`, null],
        f: visit,
        g: [visit, "(,,,)"],
      };
    };
    const meant = rowAt("2026-01-31 00:00Z", "2026-01-31 00:00");

    await write([rowAt("2026-01-31 00:00", "2026-01-31 09:00+09")], writer);
    const insert = sql`insert into u values (${sql.join(Object.values(meant))})`;
    await write([1], (_, { tx }) => tx.sql`${insert}`);

    expect(await query("select count(*)::int as n from u group by u::text")).toEqual([{ n: 2 }]);
    for (const item of [{ b: "[03/04/2026,)" }, { f: '(,,"[03/04/2026,)",)' }, { h: "{today}" }])
      await expect(write([item], writer)).rejects.toThrow(`Column "${Object.keys(item)[0]}": "`);
  });

  test("ids are refused where the account may not move their sequence past them", async () => {
    const { write, url, query, rows } = await withTable("postgres", "id serial primary key, n integer", ["default, 0"]);
    const [{ role }] = await query("select current_schema() as role");
    await query(`create role ${role}; grant all on schema ${role} to ${role}; grant all on t to ${role}`);
    onTestFinished(() => query(`drop owned by ${role}; drop role ${role}`).then(() => undefined));
    const limited = new URL(url);
    limited.searchParams.set("options", `${limited.searchParams.get("options")} -crole=${role}`);
    await query(`grant all on all tables in schema ${role} to ${role}`);
    const put = (id: number, mode: "insert" | "upsert") =>
      write([{ id, n: 1 }], tableWriter("t", { mode, database: database(limited.href) }));
    const refusal = /sequence t_id_seq.*USAGE and UPDATE/;

    await put(1, "upsert");
    for (const mode of ["insert", "upsert"] as const) await expect(put(2, mode)).rejects.toThrow(refusal);
    await query(`grant usage on t_id_seq to ${role}`);
    await expect(put(2, "insert")).rejects.toThrow(refusal);

    expect(await rows()).toEqual([[1, 1]]);
  });

  test("a zero date is refused with the option that makes it NULL", async () => {
    const { write, rows } = await withTable("postgres", "id integer, day date, at timestamptz");
    const items = [{ id: 1, day: "0000-00-00", at: "0000-00-00T00:00:00Z" }];

    await expect(write(items, tableWriter("t"))).rejects.toThrow(/Column "day": .*zeroDates/);
    await write(items, tableWriter("t", { zeroDates: "null" }));

    expect(await rows()).toEqual([[1, null, null]]);
  });

  test("an empty cell is NULL for a UUID and an enum, unless it is one of the enum's labels", async () => {
    const { write, query } = await withTable("postgres", "n integer");
    await query(
      "create type a as enum ('x'); create type b as enum (''); create table u (uid uuid, a a, b b, list int[], doc jsonb)",
    );

    await write([{ uid: "", a: "", b: "", list: "", doc: "" }], tableWriter("u"));

    expect(await query("table u")).toEqual([{ uid: null, a: null, b: "", list: null, doc: null }]);
  });

  test("an array of an enum is an array, even of one that the same transaction has made", async () => {
    const { write, read } = await withTable("postgres", "n integer");
    const query = sql`select '{a,"b c",NULL}'::letter[] as letters, 'a'::letter as letter`;
    const expected = [{ letters: ["a", "b c", null], letter: "a" }];
    let rows: unknown;

    await write([1], async (_, { tx }) => {
      await tx.sql`create type letter as enum ('a', 'b c')`;
      await tx.sql`create type digit as enum ('1')`;
      rows = await tx.sql`${query}`;
    });

    expect(rows).toEqual(expected);
    expect(await read(queryReader(sql`select '{1}'::digit[] as digits`))).toEqual([{ digits: ["1"] }]);
  });

  test("a table that once had a child is upserted by its primary key", async () => {
    const { write, query, rows } = await withTable("postgres", "id integer primary key");
    await query("create table child () inherits (t); drop table child");

    await write([{ id: 1 }], tableWriter("t", { mode: "upsert" }));

    expect(await rows()).toEqual([[1]]);
  });

  test("an array's elements are taken as a column's values are, also in the server's spelling", async () => {
    const { write, query } = await withTable("postgres", "at timestamp[], days date[], parts bytea[], body bytea");

    await write([{ at: '[0:1]={"2026-01-31 09:00+09",NULL}', parts: ["abcd"], body: "" }], tableWriter("t"));

    expect(await query("select at::text, encode(parts[1], 'escape') as part, length(body) from t")).toEqual([
      { at: '[0:1]={"2026-01-31 00:00:00",NULL}', part: "abcd", length: 0 },
    ]);
    await expect(write([{ days: "{03/04/2026}" }], tableWriter("t"))).rejects.toThrow('Column "days": "03/04/2026"');
  });

  test("a table's CSV is in the server's own spelling, and its Parquet has the table's types", async () => {
    const columns =
      "id int primary key, sum numeric(9, 2), day date, at timestamptz, ratio float8, body bytea, doc jsonb, list int[]";
    const { launcher } = await withTable("postgres", columns, [
      `1, 2.50, '2026-01-31', null, '-Infinity', '\\x00ff', '[1]', '{1}'`,
    ]);
    const [csv, parquet] = ["t.csv", "t.parquet"].map((name) => join(scratchDirectory(), name));
    const steps = [csvWriter(csv), parquetWriter(parquet)].map((writer, at) =>
      step(`s${at}`).read(tableReader("t")).write(writer),
    );

    await launcher.run(job("export", { steps }), {});

    expect(readFileSync(csv, "utf8").split("\n")[1]).toBe('1,2.50,2026-01-31,,-Infinity,\\x00ff,[1],"{ ""1"" }"');
    const { schema } = parquetMetadata(new Uint8Array(readFileSync(parquet)).buffer);
    expect(schema.slice(1).map(({ type, logical_type }) => logical_type?.type ?? type)).toEqual([
      "INT64",
      "DECIMAL",
      "DATE",
      "TIMESTAMP",
      "DOUBLE",
      "BYTE_ARRAY",
      "JSON",
      "JSON",
    ]);
  });
});
