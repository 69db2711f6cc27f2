import { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { iterableReader, JobInstanceAlreadyCompleteError, tasklet } from "batchwright";
import {
  csvReader,
  csvWriter,
  field,
  fixedWidthReader,
  jsonLinesReader,
  jsonLinesWriter,
  jsonReader,
  mergeReader,
  sortStep,
  verbatim,
} from "batchwright/files";
import { database, tableReader, tableWriter } from "batchwright/sql";
import Big from "big.js";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { testDatabase } from "../../support/databases.ts";
import { failAfter, testSteps } from "./run-steps.ts";

async function sorted(items, by, options = {}) {
  const { run, path } = await testSteps();
  const all = [];
  const to = (chunk) => void all.push(...chunk);
  await run(sortStep("sort", { from: iterableReader(() => items), by, to, directory: path(""), ...options }));
  return all;
}

const itself = (value) => value;

/** Sorts values that are not objects, and gives their places in the input. */
async function placesOf(values, type, options = {}) {
  const items = values.map((value, place) => ({ value, place }));
  return (await sorted(items, [{ [type]: "value", ...options }])).map(({ place }) => place);
}

const expectedPlaces = (values, compare) => [...values.keys()].sort((a, b) => compare(values[a], values[b]));

describe("sort keys", () => {
  test.each([false, true])("order numbers exactly, whatever their type (descending: %s)", async (descending) => {
    const number = fc.oneof(
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.integer({ min: -20, max: 20 }),
      fc.bigInt(),
      fc.stringMatching(/^-?[019]{1,4}(\.[015]{1,4})?(e-?\d{1,2})?$/),
      fc.stringMatching(/^-?9007199254740993\.[01]{20,22}$/).map((text) => new Big(text)),
    );
    const values = fc.sample(number, { seed: 1, numRuns: 3000 });
    const compare = (a, b) => new Big(String(a)).cmp(String(b)) * (descending ? -1 : 1);
    expect(await placesOf(values, "number", { descending })).toEqual(expectedPlaces(values, compare));
  });

  test.each([false, true])("order text by code point (descending: %s)", async (descending) => {
    const unit = fc.constantFrom("\0", "\x01", "a", "B", "\x7f", "é", "\u07ff", "日", "\uffff", "🙂", "\u{10ffff}");
    const values = fc.sample(fc.string({ unit, maxLength: 6 }), { seed: 2, numRuns: 3000 });
    const compare = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)) * (descending ? -1 : 1);
    expect(await placesOf(values, "text", { descending })).toEqual(expectedPlaces(values, compare));
  });

  test("order times as instants, to the last digit", async () => {
    const inOrder = [
      "0001-01-01",
      "1969-12-31T23:59:59.5",
      "2026-01-01T01:00:00+02:00",
      "2026-01-01",
      "2026-01-01 00:00:00.000000001",
      new Date("2026-01-01T00:00:00.001Z"),
      "2025-12-31T19:30-05",
      "9999-12-31T23:59:59Z",
    ];
    expect(await sorted(inOrder.toReversed(), [{ time: itself }])).toEqual(inOrder);
  });

  test("put nulls last in either direction, unless told otherwise", async () => {
    const values = [null, "2", "", "10"];
    expect(await placesOf(values, "number")).toEqual([1, 3, 0, 2]);
    expect(await placesOf(values, "number", { descending: true })).toEqual([3, 1, 0, 2]);
    expect(await placesOf(values, "text", { nulls: "first" })).toEqual([0, 2, 3, 1]);
    expect(await placesOf(values, "text", { nulls: "first", descending: true })).toEqual([0, 1, 3, 2]);
  });

  test("may share a very long start", async () => {
    const values = range(10, 49).map((n) => `${"x".repeat(100_000)}${n}`);
    expect(await placesOf(values.toReversed(), "text")).toEqual(range(0, 39).reverse());
  });

  test.each([
    [{ number: "b" }, /in\.csv:3.*Key "b": "1,5" is not a plain number/s],
    [{ time: "b" }, /in\.csv:2.*Key "b": "1" is not an ISO date/s],
    [{ text: "c" }, /in\.csv:2.*Key "c": There is no such value/s],
    [{ text: (row) => Number(row.a) }, /Key #1: The value is a number, and the key is declared as text/],
  ])("name the line of a value that does not fit %o", async (key, message) => {
    const { failure, path } = await testSteps({ "in.csv": 'a,b\nx,1\ny,"1,5"\n' });
    const sort = sortStep("sort", { from: csvReader(path("in.csv")), by: [key], to: verbatim(path("out.csv")) });
    expect(await failure(sort)).toMatch(message);
  });

  test.each([[[]], [["city"]], [[{ field: "city" }]], [[{ text: "a", desc: true }]], [undefined]])(
    "must say how they compare, unlike %j",
    (by) => expect(() => sortStep("s", { from: csvReader("a"), by, to: verbatim("b") })).toThrow("`by` must list"),
  );
});

/** 6000 rows, which fill several runs of 64 KiB, and have many equal keys. */
const ROWS = range(1, 6000).map((id) => ({ id, city: ["Zürich", "Austin", "São Paulo"][id % 3], n: (id * 7919) % 50 }));
const SORTED = ROWS.toSorted((a, b) => (a.city === b.city ? b.n - a.n : a.city < b.city ? -1 : 1));
const csv = (rows) => `id,city,n\n${rows.map((row) => `${Object.values(row).join()}\n`).join("")}`;
const BY = [{ text: "city" }, { number: "n", descending: true }];

describe.each([
  ["a writer", csvWriter],
  ["verbatim()", verbatim],
])("a sort to %s", { tags: "slow" }, (_, toOf) => {
  async function setUp(content = csv(ROWS)) {
    const steps = await testSteps({ "in.csv": content });
    const [from, to] = [csvReader(steps.path("in.csv")), toOf(steps.path("out/sorted.csv"))];
    const sort = (options = {}) => sortStep("sort", { from, by: BY, to, memory: "64KiB", chunkSize: 500, ...options });
    const scratch = (end) => steps.names("out").filter((name) => name.endsWith(end));
    return { ...steps, sort, scratch };
  }

  test.each(["64KiB", "64MiB"])("is stable in %s, and leaves nothing but its output", async (memory) => {
    const { run, sort, read, names } = await setUp();
    await run(sort({ memory }));
    expect(read("out/sorted.csv")).toBe(csv(SORTED));
    expect(names("out")).toEqual(["sorted.csv"]);
  });

  test("resumes in either half, also with another amount of memory, and reads no record twice", async () => {
    const { run, failure, sort, read, names, scratch, path } = await setUp();
    await failure(sort({ listeners: [failAfter("sort.read", 3)], memory: "1MiB" }));
    await failure(sort({ listeners: [failAfter("sort.read", 6)] }));
    expect(scratch(".staged").length).toBeGreaterThan(1);
    expect(statSync(path(`out/${scratch(".staged")[0]}`)).mode & 0o077).toBe(0);
    await failure(sort({ listeners: [failAfter("sort.write", 5)] }));
    rmSync(path("in.csv"));
    const { steps } = await run(sort());
    expect(steps.find(({ name }) => name === "sort.write").read).toBe(3500);
    expect(read("out/sorted.csv")).toBe(csv(SORTED));
    expect(names("out")).toEqual(["sorted.csv"]);
  });

  test.each([
    ["sort.read", ".staged"],
    ["sort.read", ".spool"],
    ["sort.write", ".2.staged"],
  ])("makes the runs again to resume %s from a %s file that is damaged", async (half, end) => {
    const { failure, run, sort, scratch, path, read, names } = await setUp();
    await failure(sort({ listeners: [failAfter(half, 7)] }));
    for (const name of scratch(end)) {
      if (end === ".spool") truncateSync(path(`out/${name}`), 10);
      else writeFileSync(path(`out/${name}`), "!", { flag: "r+" });
    }
    await run(sort());
    expect(read("out/sorted.csv")).toBe(csv(SORTED));
    expect(names("out")).toEqual(["sorted.csv"]);
  });

  test.each(["sort.read", "sort.write"])("resumes %s on an empty disk, twice and with other memory", async (half) => {
    const { failure, run, sort, path, read, names } = await setUp();
    for (const chunks of [7, 1]) {
      await failure(sort({ listeners: [failAfter(half, chunks)], directory: path(`host-${chunks}`) }));
      rmSync(path(`host-${chunks}`), { recursive: true });
    }
    await run(sort({ memory: "1MiB", directory: path("out") }));
    expect(read("out/sorted.csv")).toBe(csv(SORTED));
    expect(names("out")).toEqual(["sorted.csv"]);
  });

  test("refuses to make lost runs again from other records", async () => {
    const { failure, path } = await setUp();
    const sort = (rows, listeners = []) => {
      const options = { by: BY, memory: "64KiB", chunkSize: 500, directory: path("runs"), listeners };
      return sortStep("sort", { ...options, from: iterableReader(() => rows), to: csvWriter(path("sorted.csv")) });
    };
    await failure(sort(ROWS, [failAfter("sort.write", 1)]));
    rmSync(path("runs"), { recursive: true });
    expect(await failure(sort(ROWS.with(5000, { ...ROWS[5000], id: 9999 })))).toContain("is missing or has changed");
  });

  test("refuses to resume with other keys", async () => {
    const { failure, sort } = await setUp();
    await failure(sort({ listeners: [failAfter("sort.read", 3)] }));
    expect(await failure(sort({ by: [{ text: "city" }] }))).toContain('number "n" descending');
  });

  test("skips records that are unreadable or have no proper key, as rejects", async () => {
    const { run, sort, read, explorer } = await setUp("id,city,n\n1,b,1\n2,a\n3,a,x\n4,a,1\n");
    const execution = await run(sort({ skip: { limit: 2 } }));
    expect(read("out/sorted.csv")).toBe("id,city,n\n4,a,1\n1,b,1\n");
    const rejects = await explorer.rejects(execution.instance.id);
    expect(rejects.items.map(({ line, raw }) => [line, raw])).toEqual([
      [3, "2,a"],
      [4, "3,a,x"],
    ]);
  });

  test("of no records gives an empty file", async () => {
    const { run, sort, read, names } = await setUp("id,city,n\n");
    await run(sort());
    expect([read("out/sorted.csv"), names("out")]).toEqual(["", ["sorted.csv"]]);
  });

  test("takes records that are larger than its memory", async () => {
    const rows = [3, 1, 2].map((n) => ({ id: "é".repeat(70_000 * n), city: "a", n }));
    const { run, sort, read } = await setUp(csv(rows));
    await run(sort());
    expect(read("out/sorted.csv") === csv([rows[0], rows[2], rows[1]])).toBe(true);
  });

  test("refuses more runs than its memory can merge, and goes on when given more", async () => {
    const rows = range(1, 70).map((n) => ({ id: "x".repeat(40_000), city: "a", n }));
    const { run, failure, sort, read } = await setUp(csv(rows));
    expect(await failure(sort({ chunkSize: 10 }))).toContain("limit of 64 sorted runs. Raise `memory`");
    await run(sort({ memory: "1MiB" }));
    expect(read("out/sorted.csv") === csv(rows.toReversed())).toBe(true);
  });

  test("sorts anew when it is allowed to start again, and tells a branch of its skips", async () => {
    const { failure, sort, write, read, names } = await setUp("id,city,n\n1,b,1\n2,a,1\n");
    const failing = (name) => tasklet(name, () => Promise.reject(new Error(name)));
    const on = { "COMPLETED WITH SKIPS": [failing("skipped")] };
    const steps = [sort({ allowStartIfComplete: true, skip: { limit: 1 }, on }), failing("clean")];
    expect(await failure(...steps)).toContain("clean");
    write("in.csv", "n,city\n1,a\n?,a\n2,a\n");
    expect(await failure(...steps)).toContain("skipped");
    expect([read("out/sorted.csv"), names("out")]).toEqual(["n,city\n2,a\n1,a\n", ["sorted.csv"]]);
  });

  test("tells a second launch that the input has changed", async () => {
    const { run, sort, write, path } = await setUp();
    await run(sort());
    write("in.csv", csv(SORTED));
    const refusal = await run(sort()).catch((error) => error);
    expect(refusal).toBeInstanceOf(JobInstanceAlreadyCompleteError);
    expect(refusal.message).toContain(path("in.csv"));
  });
});

describe("a sort to a writer", () => {
  test("hands on every value with its type", async () => {
    const items = [
      { k: 1, v: 'a"\\\n\ud800' },
      { k: 2, v: 2n ** 70n },
      { k: 3, v: new Date(5) },
      { k: 4, v: new Big("0.1234567890123456789012345") },
      { k: 5, v: [1, { a: null }] },
      { k: 6, v: [undefined, NaN, -0, 1n, Buffer.from("é"), Buffer.alloc(0), new Map([[1, 2]])] },
      { k: 7, v: undefined },
      { v: true, k: 8 },
      { k: 9 },
      { k: 10, v: "a\0b" },
      { k: 11, v: -0 },
      { k: 12, v: ["\ud800", 1n] },
      { k: 13, v: "\uFEFFé🙂" },
    ];
    expect(await sorted(items.toReversed(), [{ number: "k" }])).toStrictEqual(items);
    expect(await sorted([...items.slice(1), items[0]], [{ number: "k" }])).toStrictEqual(items);
  });

  test("keeps the big numbers of JSON exact", async () => {
    const { run, path, read } = await testSteps({
      "in.json": '[{"n":0.10000000000000000002},{"n":0.10000000000000000001}]',
    });
    await run(
      sortStep("s", { from: jsonReader(path("in.json")), by: [{ number: "n" }], to: jsonLinesWriter(path("o")) }),
    );
    expect(read("o")).toBe('{"n":0.10000000000000000001}\n{"n":0.10000000000000000002}\n');
  });

  test("refuses an item that it could not give back", () =>
    expect(sorted([{ k: 1, url: new AbortController() }], [{ number: "k" }])).rejects.toThrow(
      "cannot be kept on disk",
    ));
});

describe("a sort to verbatim()", () => {
  const id = field.integer({ width: 2 });
  const utf16 = (text) => Buffer.from(text, "utf16le");

  test.each([
    [
      "a BOM, CRLF, quotes, spellings and columns that are not declared",
      (path) => csvReader(path, { fields: { id } }),
      '\uFEFF ID ;note\r\n02;"a\nb"\r\n\r\n1;=1,50',
      '\uFEFF ID ;note\r\n1;=1,50\r\n02;"a\nb"\r\n',
    ],
    [
      "UTF-16",
      (path) => csvReader(path, { fields: { id }, encoding: "utf-16le" }),
      utf16("\uFEFFid,a\r\n2,日\r\n1,é\r\n"),
      utf16("\uFEFFid,a\r\n1,é\r\n2,日\r\n"),
    ],
    [
      "windows-1252 and carriage returns",
      (path) => csvReader(path, { fields: { id }, encoding: "windows-1252" }),
      Buffer.from("id,\xe9\r2,\x80\r1,a\r", "latin1"),
      Buffer.from("id,\xe9\r1,a\r2,\x80\r", "latin1"),
    ],
    [
      "fixed width",
      (path) => fixedWidthReader(path, { fields: { id }, recordLength: 4 }),
      "10a \n02é \n",
      "02é \n10a \n",
    ],
    ["one record of fixed width", (path) => fixedWidthReader(path, { fields: { id } }), "10\n", "10\n"],
    ["no line ends", (path) => fixedWidthReader(path, { fields: { id }, recordLength: 4 }), "10a 02b ", "02b 10a "],
    ["JSON Lines", jsonLinesReader, '{"id": 2.0}\n{ "id":1 }\n', '{ "id":1 }\n{"id": 2.0}\n'],
  ])("keeps %s", async (_, readerOf, content, expected) => {
    const { run, path } = await testSteps({ in: content });
    await run(sortStep("sort", { from: readerOf(path("in")), by: [{ number: "id" }], to: verbatim(path("out")) }));
    expect(readFileSync(path("out"))).toEqual(Buffer.from(expected));
  });

  test("reads many files and gzip, and gives each file that it rolls over to the header", async () => {
    const { run, path } = await testSteps({ "a.csv": gzipSync("id\r\n3\r\n1\r\n"), "b.csv": "id\n2\n" });
    const to = verbatim(path("{n}.gz"), { itemsPerFile: 2 });
    await run(sortStep("sort", { from: csvReader(path("*.csv")), by: [{ number: "id" }], to }));
    const texts = ["1.gz", "2.gz"].map((name) => String(gunzipSync(readFileSync(path(name)))));
    expect(texts).toEqual(["id\r\n1\r\n2\r\n", "id\r\n3\r\n"]);
  });

  test("refuses files whose columns differ, and readers whose records are no lines", async () => {
    const { failure, path } = await testSteps({ "a.csv": "id,x\n1,a\n", "b.csv": "x,id\nb,2\n" });
    const sort = (from) => sortStep("sort", { from, by: [{ number: "id" }], to: verbatim(path("out")) });
    expect(await failure(sort(csvReader(path("*.csv"))))).toMatch(/b\.csv:2: this file's header is not the first/);
    expect(() => sort(jsonReader("a.json"))).toThrow("give `to` a writer");
  });
});

test("a sort reads from and writes to the database that it is given", async () => {
  const { run, path } = await testSteps();
  const other = await testDatabase("sqlite");
  await other.query("create table unsorted as select 1 as id, 'b' as name union select 2, 'a'");
  await other.query("create table sorted (id integer, name text)");
  const [from, to] = [tableReader("unsorted", { key: ["id"] }), tableWriter("sorted")];
  await run(sortStep("sort", { from, by: [{ text: "name" }], to, database: database(other.url), directory: path("") }));
  expect(await other.column("select name from sorted order by rowid")).toEqual(["a", "b"]);
});

test("a sort tells a source that asks what has committed, and a merge refuses such a source", async () => {
  const { run, failure, path } = await testSteps();
  const acknowledged = [];
  const queue = {
    open(next = 0) {
      const batchOf = (n) => ({ records: [n], enlist: ({ tx }) => tx.onCommit(() => void acknowledged.push(n)) });
      return { read: () => (next < 3 ? batchOf(next++) : null), position: () => next };
    },
  };
  const options = { by: [{ number: itself }], to() {}, directory: path("") };
  expect(await failure(sortStep("merged", { from: mergeReader([queue], { by: options.by }), ...options }))).toContain(
    "cannot be a queue",
  );
  await run(sortStep("sort", { from: queue, ...options }));
  expect(acknowledged).toEqual([0, 1, 2]);
});
