import { gzipSync } from "node:zlib";
import { ByteWriter, ParquetWriter, type SchemaElement } from "hyparquet-writer";
import { badValue, BadValue, inColumn } from "../../values/bad-value.ts";
import { jsonText } from "../../values/exact-json.ts";
import { wellFormed } from "../../values/utf8-builder.ts";
import { isDecimal } from "../../values/value-kinds.ts";
import { epochDays } from "../fields/dates.ts";
import { field, plainField, type FieldType } from "../fields/field.ts";
import { valueText } from "../fields/value-text.ts";
import { blocksOf } from "../output/disk.ts";
import { checkItemKeys, keysOf, type OutputFormat } from "../output/output-format.ts";
import { asRow } from "../records/record-writer.ts";
import type { ParquetField, ParquetWriterOptions } from "./parquet.ts";

interface ParquetState {
  /** Undefined until the first item, if no fields are given. */
  readonly columns: readonly Readonly<Column>[] | undefined;
}

const ROW_GROUP_ROWS = 50_000;

/** A row group also ends at this many characters of text, so that wide rows take no more memory than narrow ones. */
const ROW_GROUP_SIZE = 16 * 1024 * 1024;

const CODECS = { snappy: "SNAPPY", gzip: "GZIP", none: "UNCOMPRESSED" } as const;

/**
 * Spools the rows of each write as a line of JSON, and makes the file when the step is sealed. Every value is checked as it is
 * spooled, so a bad one costs its own item. Types and row groups depend on the rows alone, and not on chunks or restarts.
 */
export function parquetFormat(options: ParquetWriterOptions): OutputFormat<object, ParquetState> {
  const { fields } = options;
  const spoolers = new Map(Object.entries(fields ?? {}).map(([key, field]) => [key, spooler(field)]));
  const declared = fields && Object.entries(fields).map(([key, field]) => columnOf(key, field));
  const undeclared = spooler(undefined);
  return {
    layout: declared?.map(({ key, type, scale }) => [key, type, scale]),

    start: (previous) => previous ?? { columns: declared },

    encode(items, state) {
      const known = state.columns ?? keysOf(asRow(items[0]), "fields").map((key) => columnOf(key, undefined));
      const columns = known.map((column): Column => ({ ...column }));
      const keys = columns.map(({ key }) => key);
      const cells = columns.map((column) => ({ column, spool: spoolers.get(column.key) ?? undeclared }));
      const rows = items.map((item) => {
        const row = asRow(item);
        if (!fields) checkItemKeys(row, keys, "fields");
        return cells.map(({ column, spool }) => {
          try {
            return spool(row[column.key], column);
          } catch (error) {
            throw inColumn(column.key, error);
          }
        });
      });
      return { output: Buffer.from(`${JSON.stringify(rows)}\n`), state: { columns } };
    },

    end: () => "",

    // Readers refuse a file with no columns, so one with neither fields nor items gets a column all the same.
    convert: (spool, { columns = [columnOf("empty", undefined)] }) => parquetOf(spool, columns, options),
  };
}

async function* parquetOf(
  spool: string,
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

async function* linesOf(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let line = "";
  for await (const block of blocksOf(path)) {
    const [first, ...rest] = decoder.decode(block, { stream: true }).split("\n");
    line += first ?? "";
    for (const next of rest) {
      yield line;
      line = next;
    }
  }
}

export type ColumnType = FieldType | "double" | "binary" | "json";

/** What is known of a column from its field and from the values so far. It is stored with each commit. */
interface Column {
  readonly key: string;
  /** Undefined while a column without a field has had only null. */
  type?: ColumnType;
  /** The most digits after the point, of a decimal or of a timestamp's seconds. */
  scale: number;
  /** The most digits before the point. */
  whole: number;
  /** Whether the timestamps have an offset. */
  isZoned?: boolean;
  /** Set if a timestamp is outside the years that nanoseconds reach. */
  isFar?: boolean;
}

/** A value as the spool keeps it. */
type Spooled = string | number | boolean | null;

const PRECISION = 38;

/** The room that the integers so far may need, should their column turn out to be one of decimals. */
const SAFE_DIGITS = 16;

function columnOf(key: string, declared: ParquetField | undefined): Column {
  if (declared === undefined) return { key, scale: 0, whole: 0 };
  if (typeof declared === "string") return { key, type: declared, scale: 0, whole: 0 };
  return { key, type: declared.type, scale: declared.options.scale ?? 0, whole: 0 };
}

/** A function that widens `column` to hold a value, and gives the value to spool. It throws a BadValue if it cannot. */
function spooler(declared: ParquetField | undefined): (value: unknown, column: Column) => Spooled {
  const check = typeof declared === "object" ? plainField(declared).printer() : undefined;
  return (given, column) => {
    const isPlain =
      column.type === "text"
        ? typeof given === "string" && given !== ""
        : column.type === "integer" && Number.isSafeInteger(given);
    const value = check && !isPlain ? check(given) : given;
    if (value === null || value === undefined) return null;
    if (!declared) {
      const earlier = column.type;
      column.type = widened(earlier, typeOf(value));
      if (earlier === "integer") column.whole = SAFE_DIGITS;
    }
    return spooled(value, column);
  };
}

function typeOf(value: unknown): ColumnType {
  if (typeof value === "string") return "text";
  if (typeof value === "number") return Number.isSafeInteger(value) && !Object.is(value, -0) ? "integer" : "double";
  if (typeof value === "bigint") return "bigint";
  if (typeof value === "boolean") return "boolean";
  if (value instanceof Date) return "timestamp";
  return value instanceof Uint8Array ? "binary" : isDecimal(value) ? "decimal" : "json";
}

function widened(earlier: ColumnType | undefined, next: ColumnType): ColumnType {
  if (earlier === next || earlier === undefined) return next;
  const holdsIntegers = (type: ColumnType): boolean => type === "double" || type === "bigint" || type === "decimal";
  if (earlier === "integer" && holdsIntegers(next)) return next;
  if (next === "integer" && holdsIntegers(earlier)) return earlier;
  throw new BadValue(`The value is of type ${next}, and those before it of type ${earlier}. Declare it in \`fields\`.`);
}

const printTimestamp = field.timestamp().printer();

function spooled(value: unknown, column: Column): Spooled {
  switch (column.type) {
    case "integer":
      return Number(value);
    case "boolean":
      return value === true || value === "true";
    case "bigint":
      return int64(valueText(value));
    case "double":
      if (typeof value !== "number") throw new BadValue(`A double is made from a number, not from a ${typeof value}.`);
      return Object.is(value, -0) ? "-0" : Number.isFinite(value) ? value : String(value);
    case "decimal":
      return decimal(valueText(value), column);
    case "timestamp":
      return timestamp(valueText(value instanceof Date ? printTimestamp(value) : value), column);
    case "binary":
      if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
      throw new BadValue(`Binary is made from a Buffer or Uint8Array, not from a ${typeof value}.`);
    case "json":
      return jsonText(value);
    default:
      return wellFormed(valueText(value));
  }
}

function int64(text: string): string {
  if (text.length < 19 || BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return text;
  throw badValue(text, "does not fit in 64 bits. Declare it as field.decimal({ scale: 0 })");
}

function decimal(text: string, column: Column): string {
  const point = text.indexOf(".");
  const sign = text.startsWith("-") ? 1 : 0;
  column.scale = Math.max(column.scale, point < 0 ? 0 : text.length - point - 1);
  column.whole = Math.max(column.whole, (point < 0 ? text.length : point) - sign - (text[sign] === "0" ? 1 : 0));
  if (column.whole + column.scale <= PRECISION) return text;
  throw badValue(text, `would take the column past the ${PRECISION} digits of a decimal. Give the field a \`scale\``);
}

function timestamp(text: string, column: Column): string {
  const isZoned = /[Z+-]/.test(text.slice(19));
  if (isZoned !== (column.isZoned ??= isZoned)) {
    throw badValue(text, `has ${isZoned ? "an" : "no"} offset, unlike the timestamps before it. A column has one kind`);
  }
  column.scale = Math.max(column.scale, /\.(\d*[1-9])/.exec(text)?.[1]?.length ?? 0);
  column.isFar ||= text < "1678" || text >= "2262";
  if (column.scale <= 6 || !column.isFar) return text;
  throw badValue(text, "cannot join the column: one that has nanoseconds reaches only from 1678 to 2261");
}

export interface ColumnEncoding {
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
