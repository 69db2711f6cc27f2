import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { field, parquetReader, parquetWriter } from "batchwright/files";
import { parse } from "csv-parse/sync";
import { query } from "./duckdb.js";
import { directory, readAll, written } from "./jobs.js";

/** A value of DuckDB's in the form that parquetReader should give it. */
function expected(value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value !== "object" || value === null) return value;
  const entries = (pairs) => Object.fromEntries(pairs.map(([key, each]) => [expected(key), expected(each)]));
  const type = value.constructor.name.slice("DuckDB".length, -"Value".length);
  if (type === "List") return value.items.map(expected);
  if (type === "Struct") return entries(Object.entries(value.entries));
  if (type === "Map") return entries(value.entries.map((entry) => [entry.key, entry.value]));
  if (type === "Blob") return Buffer.from(value.bytes);
  if (type === "TimestampTZ") return `${expected(new Timestamp(value.micros))}Z`;
  return type.startsWith("Timestamp") ? String(value).replace(" ", "T") : String(value);
}

let Timestamp;

async function rowsOf(path, clause = "") {
  Timestamp ??= (await import("@duckdb/node-api")).DuckDBTimestampValue;
  const rows = (await query(`from read_parquet(?) ${clause}`, path)).getRowObjects();
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(([key, value]) => [key, expected(value)])));
}

const fields = {
  id: field.bigint(),
  amount: field.decimal({ scale: 4 }),
  day: field.date(),
  at: field.timestamp(),
  local: field.timestamp(),
  note: field.text().optional(),
  paid: field.boolean(),
  rate: "double",
  image: "binary",
};
const ITEMS = Array.from({ length: 1000 }, (_, n) => ({
  id: n % 2 ? 2n ** 63n - BigInt(n) : -n - 1,
  amount: `${n % 3 ? "" : "-"}1234567890123456789012345${n}.0001`,
  day: `${1500 + n}-02-28`,
  at: `${1500 + n}-12-31T23:59:59.999999Z`,
  local: `1969-12-31T23:59:59.${String(n).padStart(8, "0")}1`,
  note: n % 7 ? `é😀 ${n}` : null,
  paid: n % 5 === 0,
  rate: n === 0 ? Infinity : 1 / n,
  image: Buffer.from([n % 256, 0, 255]),
}));

const EVERY_TYPE = `select n, n::utinyint as tiny, (18446744073709551615 - n)::ubigint as huge, (n / -7)::decimal(9, 3) as small,
    date '1969-12-25' + n::int as day, time '23:59:58.5' as clock, timestamp_ms '2026-01-31 10:00:00.123' as millis,
    timestamptz '2026-01-31 10:00:00.000001+02' as instant, uuid '0a0b0c0d-0000-4000-8000-00000000000f' as id,
    [{ price: 1.10::decimal(30, 2), days: [date '2026-01-01', null] }, null] as lines, map { date '2026-01-01': 2.5 } as rates
  from range(200) as numbers(n)`;

export function* checks(corpus) {
  const folder = corpus.folder("parquet");
  if (!folder) return;
  for (const name of readdirSync(folder).filter((file) => file.endsWith(".parquet"))) {
    const path = join(folder, name);
    yield [
      `parquet/${name} reads to the values that DuckDB reads`,
      async () => {
        const [items, rows] = [await readAll(parquetReader(path)), await rowsOf(path)];
        assert.ok(rows.length > 0);
        // The file's makers say that they wrote the year 290000 here. DuckDB overflows, and gives 226414 BC.
        if (name === "int96_from_spark.parquet") rows[5].a = "+290000-12-30T23:00:00";
        assert.deepEqual(items, rows);
      },
    ];
    const table = path.replace(".parquet", "_expect.csv");
    if (!existsSync(table)) continue;
    yield [
      `parquet/${name} reads to the values that its makers give`,
      async () => {
        const texts = (await readAll(parquetReader(path))).map((item) =>
          Object.values(item).map((value) => `${value ?? ""}`),
        );
        assert.deepEqual(texts, parse(readFileSync(table), { from: 2 }));
      },
    ];
  }

  for (const compression of ["snappy", "gzip", "none"]) {
    yield [
      `what parquetWriter writes with compression "${compression}" has its exact values in DuckDB`,
      async () => {
        const path = await written(
          "a.parquet",
          (out) => parquetWriter(out, { fields, compression, rowGroupSize: 300 }),
          ITEMS,
        );
        assert.deepEqual(await rowsOf(path), ITEMS);
        // A filter trusts each row group's statistics.
        for (const key of ["id", "amount", "day", "at", "local", "note"]) {
          for (const item of [ITEMS[3], ITEMS[999]])
            assert.deepEqual(await rowsOf(path, `where "${key}" = '${item[key]}'`), [item]);
        }
      },
    ];
  }
  yield [
    "JSON columns and empty files that parquetWriter writes open in DuckDB",
    async () => {
      const path = await written("a.parquet", parquetWriter, [{ tags: { id: 2n ** 64n } }]);
      const [row] = (await query("select typeof(tags), tags::text from read_parquet(?)", path)).getRows();
      assert.deepEqual(row, ["JSON", '{"id":18446744073709551616}']);
      assert.deepEqual(await rowsOf(await written("a.parquet", parquetWriter, [])), []);
    },
  ];
  for (const codec of ["zstd", "gzip", "brotli", "lz4"]) {
    yield [
      `what DuckDB writes with ${codec} reads to the values that it reads`,
      async () => {
        const path = join(directory(), "a.parquet");
        await query(`copy (${EVERY_TYPE}) to ? (format parquet, compression ${codec})`, path);
        assert.deepEqual(await readAll(parquetReader(path)), await rowsOf(path));
      },
    ];
  }
}
