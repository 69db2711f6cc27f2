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
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { BatchError, messageOf, ParseError } from "../../errors/errors.ts";
import type { Origin } from "../../errors/origin.ts";
import { MAX_BATCH_BYTES } from "../../item/batch-size.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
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
export class ParquetRows implements OpenFormat<Item, { readonly row: number }> {
  readonly #file: InputFile;
  readonly #metadata: FileMetaData;
  readonly #columns: readonly Column[];
  readonly #compressors: Compressors;
  readonly #signal: AbortSignal;
  readonly #blank: Item;
  #row = 0;
  #group = 0;
  #groupStart = 0;

  private constructor(
    file: InputFile,
    metadata: FileMetaData,
    columns: Column[],
    compressors: Compressors,
    signal: AbortSignal,
  ) {
    this.#file = file;
    this.#metadata = metadata;
    this.#columns = columns;
    this.#compressors = compressors;
    this.#signal = signal;
    this.#blank = blankItem(columns.map(({ name }) => name));
  }

  static async open(
    file: InputFile,
    row: number,
    options: ParquetReaderOptions,
    signal: AbortSignal,
  ): Promise<ParquetRows> {
    const { metadata, nodes } = await readFooter(file);
    const columns = [...new Set(options.columns ?? nodes.keys())].map((name): Column => {
      const node = nodes.get(name);
      if (node) return { name, node, convert: converterOf(node, options.binaryAsText ?? false), pages: [] };
      throw unreadableFile(file.path, `it has no column ${show(name)}. It has ${listTitles([...nodes.keys()])}.`);
    });
    const chunks = metadata.row_groups.flatMap((group) => group.columns.flatMap(({ meta_data }) => meta_data ?? []));
    for (const chunk of chunks) if (chunk.type === "INT96") chunk.type = INT96_AS;
    const codecs = new Set(chunks.map(({ codec }) => codec));
    const open = new ParquetRows(
      file,
      metadata,
      columns,
      await decompressors(file.path, codecs, options.maxPageSize),
      signal,
    );
    open.#row = row;
    return open;
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    const group = this.#findGroup();
    if (!group) return null;
    const first = this.#row;
    const start = first - this.#groupStart;
    let end = Math.min(start + limit, start + windowOf(group), Number(group.num_rows));
    for (const column of this.#columns) {
      // A slice at a time, because only a page's header tells how large its rows are.
      for (let decoded; (decoded = column.pages.at(-1)?.rowEnd ?? start) < end;) {
        await this.#decode(column, group, decoded);
        if (sizeOfRows([column], start, end) >= MAX_BATCH_BYTES)
          end = Math.min(end, column.pages.at(-1)?.rowEnd ?? end);
      }
    }
    let bytes: number;
    while ((bytes = sizeOfRows(this.#columns, start, end)) > MAX_BATCH_BYTES && end > start + 1) {
      end -= Math.floor((end - start) / 2);
    }
    const origin = (index: number): Origin => ({ source: this.#file.path, line: first + index + 1 });
    const items = Array.from({ length: end - start }, () => ({ ...this.#blank }));
    const records: (Item | Unreadable)[] = [...items];
    for (const column of this.#columns) {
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
    this.#row += end - start;
    return { records, origin, bytes };
  }

  state(): { readonly row: number } {
    return { row: this.#row };
  }

  progress(): number {
    return this.#row / (Number(this.#metadata.num_rows) || 1);
  }

  #findGroup(): RowGroup | undefined {
    for (let group; (group = this.#metadata.row_groups[this.#group]); this.#group++) {
      if (this.#row < this.#groupStart + Number(group.num_rows)) return group;
      this.#groupStart += Number(group.num_rows);
      for (const column of this.#columns) [column.pages, column.rest] = [[], undefined];
    }
    return undefined;
  }

  /** Adds at least one more slice, from the row `start`. */
  async #decode(column: Column, group: RowGroup, start: number): Promise<void> {
    this.#signal.throwIfAborted();
    let reached = start;
    const add = (page: Slice): void => {
      if (page.rowEnd <= reached || page.rowStart > reached) return;
      column.pages.push(page);
      reached = page.rowEnd;
    };
    try {
      const rest = (column.rest ??= this.#flatSlices(column, group, start));
      if (rest) for (let slice; reached === start && (slice = (await rest.next()).value);) add(slice);
      else await this.#decodeNested(column, group, start, add);
      if (reached === start) throw new Error("it has fewer values than rows");
    } catch (cause) {
      if (cause instanceof BatchError) throw cause;
      const where = `column ${show(column.name)}, from row ${this.#groupStart + start + 1},`;
      throw unreadableFile(this.#file.path, `${where} cannot be decoded (${messageOf(cause)}).`, { cause });
    }
  }

  /** Undefined for a nested column. */
  #flatSlices({ name, node }: Column, group: RowGroup, start: number): Column["rest"] {
    const { element, children } = node;
    const chunk = group.columns.find(({ meta_data }) => meta_data?.path_in_schema[0] === name);
    if (!chunk?.meta_data || chunk.file_path || children.length > 0 || element.repetition_type === "REPEATED")
      return undefined;
    const { type, codec } = chunk.meta_data;
    const schemaPath = [parquetSchema(this.#metadata), node];
    const options = { utf8: false, parsers: { ...DEFAULT_PARSERS, ...PARSERS }, compressors: this.#compressors };
    const decoder = { pathInSchema: [name], type, codec, element, schemaPath, ...options };
    return slicesOf(chunk.meta_data, decoder, bytesOf(this.#file), start);
  }

  #decodeNested({ name }: Column, group: RowGroup, start: number, add: (page: Slice) => void): Promise<void> {
    const chunks = group.columns.filter(({ meta_data }) => meta_data?.path_in_schema[0] === name);
    const size = chunks.reduce((sum, { meta_data }) => sum + Number(meta_data?.total_uncompressed_size), 0);
    return parquetRead({
      file: bytesOf(this.#file),
      metadata: { ...this.#metadata, row_groups: [group], num_rows: group.num_rows },
      columns: [name],
      rowStart: start,
      rowEnd: Math.min(start + windowOf(group), Number(group.num_rows)),
      useOffsetIndex: true,
      utf8: false,
      parsers: PARSERS,
      compressors: this.#compressors,
      onChunk: (page) => add({ ...page, rowBytes: size / Number(group.num_rows) }),
    });
  }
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

async function readFooter(
  file: InputFile,
): Promise<{ metadata: FileMetaData; nodes: ReadonlyMap<string, ReturnType<typeof parquetSchema>> }> {
  try {
    const metadata = await parquetMetadataAsync(bytesOf(file), { geoparquet: false });
    return { metadata, nodes: new Map(parquetSchema(metadata).children.map((node) => [node.element.name, node])) };
  } catch (cause) {
    throw unreadableFile(file.path, `it is cut short, encrypted or not Parquet (${messageOf(cause)}).`, { cause });
  }
}

function bytesOf({ handle, size }: InputFile): AsyncBuffer {
  return {
    byteLength: size,
    async slice(start, end = size) {
      if (end > size) throw new Error("it refers to bytes past its end");
      const bytes = new Uint8Array(end - start);
      const { bytesRead } = await handle.read(bytes, 0, bytes.length, start);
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
