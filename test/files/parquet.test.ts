import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { field, parquetReader, parquetWriter } from "batchwright/files";
import { checkReader, checkWriter } from "batchwright/testing";
import Big from "big.js";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { range } from "../support/batch.ts";
import { commitChunk, directory, fileWith, readAll, readSome, scopeOf, writeAll } from "./drive.ts";

async function written(items, options?) {
  const path = join(directory(), "out.parquet");
  await writeAll(
    parquetWriter(path, options),
    items
      .map((item) => [item])
      .slice(0, 1)
      .concat(items.length > 1 ? [items.slice(1)] : []),
  );
  return path;
}

const readBack = async (items, options?) => readAll(parquetReader(await written(items, options)));
const foreign = (options) => fileWith(Buffer.from(parquetWriteBuffer(options)), "in.parquet");
const ITEMS = range(1, 5).map((n) => ({ n, text: n % 2 ? `é${n}` : null }));

describe("parquetReader", () => {
  it("resumes at any row of any row group", { tags: "slow" }, async () => {
    const path = await written(ITEMS, { rowGroupSize: 2 });
    await expect(
      checkReader({ reader: (options) => parquetReader(path, options), expected: ITEMS }),
    ).resolves.toBeUndefined();
  });

  it.each([true, false])(
    "reads and resumes in a row group that is decoded in parts, with a page index: %s",
    async (offsetIndex) => {
      const data = Int32Array.from(range(0, 399_999));
      const columnData = [
        { name: "a", data, offsetIndex },
        { name: "b", data: Array.from(data, (n) => (n % 3 ? n % 7 : null)), offsetIndex },
      ];
      const path = foreign({ columnData, rowGroupSize: data.length, pageSize: 70_000 });
      const first = await readSome(parquetReader(path), undefined, 234_567);
      const all = [...first.records, ...(await readAll(parquetReader(path), first.position))];
      expect(all.length).toBe(data.length);
      expect(all.findIndex(({ a, b }, n) => a !== n || b !== (n % 3 ? n % 7 : null))).toBe(-1);
    },
  );

  it("reads and resumes inside one large page with nulls", async () => {
    const data = range(0, 19_999).map((n) => (n % 3 ? `é${n}` : null));
    const path = foreign({
      columnData: [{ name: "a", data, encoding: "PLAIN" }],
      rowGroupSize: data.length,
      pageSize: 2 ** 30,
    });
    const first = await readSome(parquetReader(path), undefined, 12_345);
    const all = [...first.records, ...(await readAll(parquetReader(path), first.position))];
    expect(JSON.stringify(all.map(({ a }) => a))).toBe(JSON.stringify(data));
  });

  it("keeps decimals exact inside lists and structs", async () => {
    const schema = [
      { name: "root", num_children: 1 },
      { name: "lines", repetition_type: "OPTIONAL", converted_type: "LIST", num_children: 1 },
      { name: "list", repetition_type: "REPEATED", num_children: 1 },
      { name: "element", repetition_type: "OPTIONAL", num_children: 1 },
      { name: "price", repetition_type: "OPTIONAL", type: "INT64", converted_type: "DECIMAL", precision: 18, scale: 2 },
    ];
    const data = [[{ price: 123456789012345678n }, { price: -5n }, null], null];
    expect(await readAll(parquetReader(foreign({ schema, columnData: [{ name: "lines", data }] })))).toEqual([
      { lines: [{ price: "1234567890123456.78" }, { price: "-0.05" }, null] },
      { lines: null },
    ]);
  });

  it("reads the columns that are asked for, and binary as text if asked", async () => {
    const path = await written([{ a: 1, b: Buffer.from("é") }]);
    expect(await readAll(parquetReader(path, { columns: ["b"], binaryAsText: true }))).toEqual([{ b: "é" }]);
    await expect(readAll(parquetReader(path, { columns: ["c"] }))).rejects.toThrow('no column "c". It has "a", "b"');
  });

  it("names the row that a schema refuses", async () => {
    const records = await readAll(parquetReader(await written(ITEMS), { schema: z.object({ text: z.string() }) }));
    expect(records.map((record) => record.line ?? record.text)).toEqual(["é1", 2, "é3", 4, "é5"]);
  });

  it("refuses a file that has changed, is cut short, or has a page past the limit", async () => {
    const path = await written(ITEMS);
    const { position } = await readSome(parquetReader(path), undefined, 2);
    await expect(readAll(parquetReader(path, { maxPageSize: 10 }))).rejects.toThrow("`maxPageSize`");
    writeFileSync(path, readFileSync(await written(ITEMS.slice(1))));
    await expect(readAll(parquetReader(path), position)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    writeFileSync(path, readFileSync(path).subarray(0, -9));
    await expect(readAll(parquetReader(path))).rejects.toThrow(`${path}: it is cut short`);
  });
});

describe("parquetWriter", () => {
  it("leaves the same bytes however it is interrupted", async () => {
    const writer = (dir) => parquetWriter(join(dir, "a.parquet"), { rowGroupSize: 2 });
    const items = [{ n: null }, { n: 1 }, { n: 2.5 }];
    await expect(
      checkWriter({ writer, items, output: (dir) => readFileSync(join(dir, "a.parquet")) }),
    ).resolves.toBeUndefined();
  });

  it("gives back every decimal, integer, date and timestamp exactly", async () => {
    const fields = {
      sum: field.decimal({ scale: 6 }),
      id: field.bigint(),
      day: field.date(),
      at: field.timestamp(),
      text: field.text().optional(),
    };
    const moment = fc
      .date({ min: new Date("0001-01-01Z"), max: new Date("9999-12-31Z"), noInvalidDate: true })
      .map((date) => date.toISOString());
    const item = fc.record(
      {
        sum: fc.bigInt(1n - 10n ** 38n, 10n ** 38n - 1n).map((n) => Big(`${n}e-6`).toFixed(6)),
        id: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map((n) => (Number.isSafeInteger(Number(n)) ? Number(n) : n)),
        day: moment.map((iso) => iso.slice(0, 10)),
        at: moment.map((iso) => iso.replace("Z", "001Z")),
        text: fc.option(fc.string({ unit: "grapheme" })),
      },
      { noNullPrototype: true },
    );
    const items = fc.sample(item, { seed: 4, numRuns: 2000 });
    expect(await readBack(items, { fields, compression: "gzip" })).toEqual(items);
  });

  it("stores an offset as UTC, and keeps local times and nanoseconds", async () => {
    const fields = { a: field.timestamp({ column: "Paid at" }), b: field.timestamp() };
    expect(
      await readBack([{ a: "2026-01-01T01:00:00+02:00", b: "1969-12-31T23:59:59.999999999" }], { fields }),
    ).toEqual([{ "Paid at": "2025-12-31T23:00:00Z", b: "1969-12-31T23:59:59.999999999" }]);
  });

  it("takes each column's type from all its values", async () => {
    const first = { a: 1, b: 1, c: 1, d: null, e: new Date(0), f: { id: 2n ** 64n }, g: true, h: -0 };
    const second = { a: 2.5, b: 2n ** 62n, c: Big("0.125"), d: "late", f: [1], h: NaN };
    expect(await readBack([first, second])).toEqual([
      { ...first, c: "1.000", e: "1970-01-01T00:00:00Z" },
      { ...second, c: "0.125", e: null, g: null },
    ]);
  });

  it.each([
    [[{ a: 1 }, { a: "x" }], undefined, "of type text, and those before it of type integer"],
    [[{ a: 1 }, { b: 1 }], undefined, "`fields`"],
    [[{ a: 2n ** 63n }], undefined, "64 bits"],
    [[{ a: "\ud800" }], undefined, "surrogate"],
    [[{ a: "1.234" }], { a: field.decimal({ scale: 2 }) }, "`scale`"],
    [[{ a: "9".repeat(37) }], { a: field.decimal({ scale: 2 }) }, "38 digits"],
    [[{ a: null }], { a: field.integer() }, "`.optional()`"],
    [[{ a: "2026-01-01T00:00:00Z" }, { a: "2026-01-01T00:00:00" }], { a: field.timestamp() }, "has no offset"],
    [[{ a: "2026-01-01T00:00:00.000000001" }, { a: "9999-01-01T00:00:00" }], { a: field.timestamp() }, "1678 to 2261"],
  ])(
    "rejects an item that does not fit when it is written, and not at the end (%#)",
    async (items, fields, message) => {
      const scope = scopeOf();
      const open = await parquetWriter(join(directory(), "a.parquet"), { fields }).open(undefined, scope);
      await expect(commitChunk(open, scope, items)).rejects.toMatchObject({
        code: "VALIDATION_FAILED",
        message: expect.stringContaining(message),
      });
      await open.close();
    },
  );

  it("refuses to go on with other fields than it began with", async () => {
    const [path, scope] = [join(directory(), "a.parquet"), scopeOf()];
    const open = await parquetWriter(path, { fields: { n: field.integer() } }).open(undefined, scope);
    const state = await commitChunk(open, scope, ITEMS);
    await open.close();
    await expect(
      parquetWriter(path, { fields: { n: field.date() } }).open(state, scopeOf({ epoch: 2 })),
    ).rejects.toThrow("another layout");
  });
});
