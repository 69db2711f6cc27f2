import { gzipSync } from "node:zlib";
import { ByteWriter, ParquetWriter, type SchemaElement } from "hyparquet-writer";
import { inColumn } from "../../values/bad-value.ts";
import { blocksOf } from "../output/disk.ts";
import { checkItemKeys, keysOf, type OutputFormat } from "../output/output-format.ts";
import { asRow } from "../records/record-writer.ts";
import { columnOf, encodingOf, spooler, type Column, type Spooled } from "./column-types.ts";
import type { ParquetWriterOptions } from "./parquet.ts";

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
