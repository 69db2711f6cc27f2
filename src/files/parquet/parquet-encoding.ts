import { gzipSync } from "node:zlib";
import { ByteWriter, ParquetWriter, type SchemaElement } from "hyparquet-writer";
import { epochDays } from "../fields/dates.ts";
import type { ParquetWriterOptions } from "./parquet.ts";
import { PRECISION, type Column, type ColumnType, type Spooled } from "./spooled-values.ts";

/** The library makes several objects for each value of a group, and they live long enough to fill the old heap. */
const ROW_GROUP_ROWS = 10_000;

/** A row group also ends at this many characters of text, so that wide rows take no more memory than narrow ones. */
const ROW_GROUP_SIZE = 16 * 1024 * 1024;

const CODECS = { snappy: "SNAPPY", gzip: "GZIP", none: "UNCOMPRESSED" } as const;

/** The bytes of the file, a row group at a time, from its spool. */
export async function* parquetOf(
  spool: AsyncIterable<Buffer>,
  columns: readonly Column[],
  { fields, compression = "snappy", rowGroupSize = ROW_GROUP_ROWS }: ParquetWriterOptions,
): AsyncGenerator<Uint8Array> {
  const stored = columns.map((column) => {
    const declared = fields?.[column.key];
    const field = typeof declared === "object" ? declared : undefined;
    return { name: field?.options.column ?? column.key, ...encodingOf(column), data: [] as unknown[] };
  });
  const schema: SchemaElement[] = [
    { name: "root", num_children: stored.length },
    ...stored.map(({ name, element }) => ({ name, repetition_type: "OPTIONAL" as const, ...element })),
  ];
  const writer = new ByteWriter();
  const parquet = new ParquetWriter({ writer, schema, codec: CODECS[compression], compressors: { GZIP: gzipSync } });
  let [rows, size] = [0, 0];
  const endGroup = async (): Promise<void> => {
    if (rows > 0)
      await parquet.write({ columnData: stored.map(({ name, data }) => ({ name, data })), rowGroupSize: rows });
    for (const column of stored) column.data = [];
    rows = size = 0;
  };
  for await (const line of linesOf(spool)) {
    for (const values of JSON.parse(line) as Spooled[][]) {
      let index = 0;
      for (const { data, encode } of stored) {
        const value = values[index++] ?? null;
        data.push(value === null ? null : encode(value));
        size += typeof value === "string" ? value.length : 8;
      }
      if (++rows < rowGroupSize && size < ROW_GROUP_SIZE) continue;
      await endGroup();
      yield writer.getBytes();
      // The writer counts its offset in the file apart from this, so that its buffer can be used again.
      writer.index = 0;
    }
  }
  await endGroup();
  // DuckDB looks for this older annotation. Had the library seen it sooner, it would have serialized each value again.
  for (const element of schema) if (element.logical_type?.type === "JSON") element.converted_type = "JSON";
  await parquet.finish();
  yield writer.getBytes();
}

async function* linesOf(spool: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let line = "";
  for await (const block of spool) {
    const [first, ...rest] = decoder.decode(block, { stream: true }).split("\n");
    line += first ?? "";
    for (const next of rest) {
      yield line;
      line = next;
    }
  }
}

interface ColumnEncoding {
  readonly element: Omit<SchemaElement, "name">;
  /** From a spooled value that is not null to what hyparquet-writer stores as it is. */
  readonly encode: (value: string | number | boolean) => unknown;
}

const INT64: ColumnEncoding = { element: { type: "INT64" }, encode: BigInt };

/** The types that are stored in one way, whatever their values. */
const ENCODINGS: Readonly<Record<Exclude<ColumnType, "decimal" | "timestamp">, ColumnEncoding>> = {
  text: { element: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } }, encode: String },
  json: { element: { type: "BYTE_ARRAY", logical_type: { type: "JSON" } }, encode: (text) => Buffer.from(`${text}`) },
  binary: { element: { type: "BYTE_ARRAY" }, encode: (text) => Buffer.from(`${text}`, "base64") },
  boolean: { element: { type: "BOOLEAN" }, encode: Boolean },
  integer: INT64,
  bigint: INT64,
  double: { element: { type: "DOUBLE" }, encode: Number },
  date: {
    element: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
    encode: (date) => epochDays(String(date)),
  },
};

/** How a column is stored, once all its values are known. */
function encodingOf({ type = "text", scale, isZoned = true }: Column): ColumnEncoding {
  if (type === "timestamp") {
    const [unit, digits] = scale > 6 ? (["NANOS", 9] as const) : (["MICROS", 6] as const);
    return {
      element: { type: "INT64", logical_type: { type: "TIMESTAMP", isAdjustedToUTC: isZoned, unit } },
      encode: (text) => unitsOf(String(text), digits),
    };
  }
  if (type !== "decimal") return ENCODINGS[type];
  const size = { precision: PRECISION, scale };
  const annotations = { converted_type: "DECIMAL", logical_type: { type: "DECIMAL", ...size }, ...size } as const;
  return {
    element: { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, ...annotations },
    encode(value) {
      const text = String(value);
      const point = text.indexOf(".");
      if (point < 0) return BigInt(text + "0".repeat(scale));
      return BigInt(text.slice(0, point) + text.slice(point + 1).padEnd(scale, "0"));
    },
  };
}

function unitsOf(timestamp: string, digits: number): bigint {
  const [, fraction = "", zone] = /^\.?(\d*)(.*)$/.exec(timestamp.slice(19)) ?? [];
  const seconds = Date.parse(timestamp.slice(0, 19) + (zone || "Z")) / 1000;
  return BigInt(seconds) * BigInt(10 ** digits) + BigInt(fraction.padEnd(digits, "0").slice(0, digits));
}
