import { brotliDecompressSync, gunzipSync } from "node:zlib";
import {
  parquetMetadataAsync,
  parquetRead,
  parquetSchema,
  snappyUncompress,
  type AsyncBuffer,
  type CompressionCodec,
  type Compressors,
  type FileMetaData,
  type RowGroup,
  type SchemaTree,
} from "hyparquet";
import { BatchError, messageOf, ParseError, type Origin } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, Unreadable } from "../../item/item-reader.ts";
import { withPeers } from "../../runtime/own-package.ts";
import { BadValue, inColumn, show } from "../../values/bad-value.ts";
import { blankItem } from "../../values/value-kinds.ts";
import { listTitles, type Item } from "../fields/bindings.ts";
import type { OpenFormat } from "../input/file-reader.ts";
import { unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { converted, converterOf, INT96_AS, PARSERS, type Convert } from "./exact-values.ts";
import { slicesOf, type Slice } from "./flat-column.ts";
import type { ParquetReaderOptions } from "./parquet.ts";

/** A row group's nested columns are decoded in parts of about this many values or bytes, however large it is. */
const WINDOW_VALUES = 600_000;
const WINDOW_BYTES = 32 * 1024 * 1024;

interface Column {
  readonly name: string;
  readonly node: SchemaTree;
  readonly convert: Convert | undefined;
  /** The decoded pages that have rows still to give. Their rows count from the start of the row group. */
  pages: Slice[];
  /** For a flat column, the rest of the row group. */
  rest?: AsyncGenerator<Slice, void> | undefined;
}

/** Gives a file's rows from a row number on. */
export async function openRows(
  file: InputFile,
  nextRow: number,
  options: ParquetReaderOptions,
  signal: AbortSignal,
): Promise<OpenFormat<Item, { readonly row: number }>> {
  const source = bytesOf(file);
  const { metadata, schema } = await readFooter(source, file.path);
  const nodes = new Map(schema.children.map((node) => [node.element.name, node]));
  const columns = [...new Set(options.columns ?? nodes.keys())].map((name): Column => {
    const node = nodes.get(name);
    if (node) return { name, node, convert: converterOf(node, options.binaryAsText ?? false), pages: [] };
    throw unreadableFile(file.path, `it has no column ${show(name)}. It has ${listTitles([...nodes.keys()])}.`);
  });
  const chunks = metadata.row_groups.flatMap((group) => group.columns.flatMap(({ meta_data }) => meta_data ?? []));
  for (const chunk of chunks) if (chunk.type === "INT96") chunk.type = INT96_AS;
  const compressors = await decompressors(file.path, new Set(chunks.map(({ codec }) => codec)), options.maxPageSize);
  const blank = blankItem(columns.map(({ name }) => name));
  let [groupIndex, groupStart] = [0, 0];

  function findGroup(): RowGroup | undefined {
    for (let group; (group = metadata.row_groups[groupIndex]); groupIndex++) {
      if (nextRow < groupStart + Number(group.num_rows)) return group;
      groupStart += Number(group.num_rows);
      for (const column of columns) [column.pages, column.rest] = [[], undefined];
    }
    return undefined;
  }

  /** Adds at least one more slice, from the row `start`. */
  async function decode(column: Column, group: RowGroup, start: number): Promise<void> {
    signal.throwIfAborted();
    let reached = start;
    const add = (page: Slice): void => {
      if (page.rowEnd <= reached || page.rowStart > reached) return;
      column.pages.push(page);
      reached = page.rowEnd;
    };
    try {
      const rest = (column.rest ??= flatSlices(column, group, start));
      if (rest) for (let slice; reached === start && (slice = (await rest.next()).value);) add(slice);
      else await decodeNested(column, group, start, add);
      if (reached === start) throw new Error("it has fewer values than rows");
    } catch (cause) {
      if (cause instanceof BatchError) throw cause;
      const where = `column ${show(column.name)}, from row ${groupStart + start + 1},`;
      throw unreadableFile(file.path, `${where} cannot be decoded (${messageOf(cause)}).`, { cause });
    }
  }

  /** Undefined for a nested column. */
  function flatSlices({ name, node }: Column, group: RowGroup, start: number): Column["rest"] {
    const { element, children } = node;
    const chunk = group.columns.find(({ meta_data }) => meta_data?.path_in_schema[0] === name);
    if (!chunk?.meta_data || chunk.file_path || children.length > 0 || element.repetition_type === "REPEATED")
      return undefined;
    const { type, codec } = chunk.meta_data;
    const schemaPath = [schema, node];
    const decoder = { pathInSchema: [name], type, codec, element, schemaPath, utf8: false, compressors };
    return slicesOf(chunk.meta_data, decoder, source, start);
  }

  function decodeNested({ name }: Column, group: RowGroup, start: number, add: (page: Slice) => void): Promise<void> {
    const leaves = group.columns.filter(({ meta_data }) => meta_data?.path_in_schema[0] === name);
    const size = leaves.reduce((sum, { meta_data }) => sum + Number(meta_data?.total_uncompressed_size), 0);
    return parquetRead({
      file: source,
      metadata: { ...metadata, row_groups: [group], num_rows: group.num_rows },
      columns: [name],
      rowStart: start,
      rowEnd: Math.min(start + windowOf(group), Number(group.num_rows)),
      useOffsetIndex: true,
      utf8: false,
      parsers: PARSERS,
      compressors,
      onChunk: (page) => add({ ...page, rowBytes: size / Number(group.num_rows) }),
    });
  }

  return {
    async read(limit) {
      const group = findGroup();
      if (!group) return null;
      const first = nextRow;
      const start = first - groupStart;
      let end = Math.min(start + limit, start + windowOf(group), Number(group.num_rows));
      for (const column of columns) {
        // A slice at a time, because only a page's header tells how large its rows are.
        for (let decoded; (decoded = column.pages.at(-1)?.rowEnd ?? start) < end;) {
          await decode(column, group, decoded);
          if (sizeOfRows([column], start, end) >= MAX_BATCH_BYTES)
            end = Math.min(end, column.pages.at(-1)?.rowEnd ?? end);
        }
      }
      let bytes: number;
      while ((bytes = sizeOfRows(columns, start, end)) > MAX_BATCH_BYTES && end > start + 1) {
        end -= Math.floor((end - start) / 2);
      }
      const origin = (index: number): Origin => ({ source: file.path, line: first + index + 1 });
      const items = Array.from({ length: end - start }, () => ({ ...blank }));
      const records: (Item | Unreadable)[] = [...items];
      for (const column of columns) {
        const { name, convert } = column;
        for (const { columnData, rowStart, rowEnd } of column.pages) {
          for (let row = Math.max(start, rowStart); row < Math.min(end, rowEnd); row++) {
            try {
              (items[row - start] as Item)[name] = converted(columnData[row - rowStart], convert);
            } catch (error) {
              if (!(error instanceof BadValue)) throw error;
              const message = messageOf(inColumn(name, error));
              records[row - start] = new Unreadable(new ParseError(message, { origin: origin(row - start) }));
            }
          }
        }
        column.pages = column.pages.filter(({ rowEnd }) => rowEnd > end);
      }
      nextRow += end - start;
      return { records, origin, bytes };
    },
    state: () => ({ row: nextRow }),
    progress: () => nextRow / (Number(metadata.num_rows) || 1),
  };
}

/** Of the rows from `start` up to `end`, as far as they are decoded. */
function sizeOfRows(columns: readonly Column[], start: number, end: number): number {
  let size = 0;
  for (const { pages } of columns) {
    for (const { rowStart, rowEnd, rowBytes } of pages) {
      size += rowBytes * Math.max(0, Math.min(end, rowEnd) - Math.max(start, rowStart));
    }
  }
  return size;
}

function windowOf({ columns, num_rows, total_byte_size }: RowGroup): number {
  const values = columns.reduce((sum, { meta_data }) => sum + Number(meta_data?.num_values ?? 0), 0);
  const parts = Math.ceil(Math.max(values / WINDOW_VALUES, Number(total_byte_size) / WINDOW_BYTES, 1));
  return Math.ceil(Number(num_rows) / parts);
}

async function readFooter(source: AsyncBuffer, path: string): Promise<{ metadata: FileMetaData; schema: SchemaTree }> {
  try {
    const metadata = await parquetMetadataAsync(source, { geoparquet: false });
    return { metadata, schema: parquetSchema(metadata) };
  } catch (cause) {
    throw unreadableFile(path, `it is cut short, encrypted or not Parquet (${messageOf(cause)}).`, { cause });
  }
}

function bytesOf(file: InputFile): AsyncBuffer {
  const { size } = file.bytes;
  return {
    byteLength: size,
    async slice(start, end = size) {
      if (end > size) throw new Error("it refers to bytes past its end");
      const bytes = new Uint8Array(end - start);
      const bytesRead = await file.bytes.read(bytes, start);
      if (bytesRead < bytes.length) throw new Error("it has shrunk since it was opened");
      return bytes.buffer;
    },
  };
}

const MAX_PAGE_SIZE = 256 * 1024 * 1024;

const BUILT_IN: Compressors = {
  SNAPPY(input, size) {
    const output = new Uint8Array(size);
    snappyUncompress(input, output);
    return output;
  },
  GZIP: (input, size) => gunzipSync(input, { maxOutputLength: size || 1 }),
  BROTLI: (input, size) => brotliDecompressSync(input, { maxOutputLength: size || 1 }),
};

/** What decompresses a file with these codecs. Each refuses a page that would grow past `limit`, before it does. */
async function decompressors(
  path: string,
  codecs: ReadonlySet<CompressionCodec>,
  limit = MAX_PAGE_SIZE,
): Promise<Compressors> {
  const limited: Compressors = {};
  for (const codec of codecs) {
    if (codec === "UNCOMPRESSED") continue;
    const load = async (): Promise<Compressors> => (await import("hyparquet-compressors")).compressors;
    const decompress = BUILT_IN[codec] ?? (await withPeers(`Reading ${codec}`, "hyparquet-compressors", load))[codec];
    if (!decompress) continue;
    limited[codec] = (input, size) => {
      if (size <= limit) return decompress(input, size);
      const message = `${path}: a page would grow to ${size} bytes, more than the limit of ${limit}.`;
      throw new BatchError("EXPANSION_TOO_LARGE", `${message} If it is meant to, raise \`maxPageSize\`.`);
    };
  }
  return limited;
}
