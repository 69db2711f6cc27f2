import type { AsyncBuffer, ColumnMetaData, DecodedArray } from "hyparquet";
import { parquetHeader, readPage } from "hyparquet/src/column.js";
import { convert, DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { readRleBitPackedHybrid } from "hyparquet/src/encoding.js";
import { readPlain } from "hyparquet/src/plain.js";
import { PARSERS } from "./exact-values.ts";

// hyparquet's own entry points load a row group's column whole and decode its pages whole, and some tools write
// millions of rows to a page. Its decoders are called here for a few thousand values at a time. No other module may import
// them: they are outside its documented interface, which is why package.json admits only one minor version.

/** Some rows of a column. They count from the start of the row group. */
export interface Slice {
  readonly columnData: ArrayLike<unknown>;
  readonly rowStart: number;
  readonly rowEnd: number;
  /** The mean size of a value. */
  readonly rowBytes: number;
}

type Decoder = Parameters<typeof convert>[1];
type PageHeader = ReturnType<typeof parquetHeader>;

const SLICE_ROWS = 4096;

/** Room for most pages' headers. Their statistics hold two values, which may be of any size. */
const HEADER_SIZE = 4096;

/** The values of a column that is neither a list nor a struct, from the page that has the row `start`. */
export async function* slicesOf(
  meta: ColumnMetaData,
  column: Omit<Decoder, "parsers">,
  file: AsyncBuffer,
  start: number,
): AsyncGenerator<Slice, void> {
  const decoder = { ...column, parsers: { ...DEFAULT_PARSERS, ...PARSERS } };
  let offset = Number(meta.dictionary_page_offset || meta.data_page_offset);
  const end = offset + Number(meta.total_compressed_size);
  let dictionary: DecodedArray | undefined;
  let entryBytes = 0;
  for (let row = 0; offset < end;) {
    const [header, from] = await headerAt(file, offset, end);
    offset = from + header.compressed_page_size;
    if (!(offset >= from)) throw new Error("a page has no size");
    const rows = header.data_page_header?.num_values ?? header.data_page_header_v2?.num_rows;
    const whole = async (): Promise<DecodedArray> =>
      readPage({ view: new DataView(await file.slice(from, offset)), offset: 0 }, header, decoder, dictionary, 0)
        .data ?? [];
    if (rows === undefined) {
      dictionary = convert(await whole(), decoder);
      entryBytes = header.uncompressed_page_size / (dictionary.length || 1);
    } else if (row + rows <= start) row += rows;
    else {
      const isPlain = header.data_page_header?.encoding === "PLAIN" && decoder.type !== "BOOLEAN";
      const parts = isPlain ? plainValues(await inflated(file, from, header, decoder), rows, decoder) : [await whole()];
      const { encoding = "" } = header.data_page_header ?? header.data_page_header_v2 ?? {};
      const rowBytes = encoding.endsWith("DICTIONARY") ? entryBytes : header.uncompressed_page_size / (rows || 1);
      for (const columnData of parts) yield { columnData, rowBytes, rowStart: row, rowEnd: (row += columnData.length) };
    }
  }
}

/** The header, and where its page's bytes start. */
async function headerAt(file: AsyncBuffer, offset: number, end: number): Promise<[PageHeader, number]> {
  for (let size = HEADER_SIZE; ; size *= 16) {
    const reader = { view: new DataView(await file.slice(offset, Math.min(offset + size, end))), offset: 0 };
    const isAll = offset + size >= end;
    try {
      const header = parquetHeader(reader);
      if (reader.offset < size || isAll) return [header, offset + reader.offset];
    } catch (error) {
      if (isAll) throw error;
    }
  }
}

/** Decompresses a page. It is a function of its own so that the compressed bytes can be collected when it returns. */
async function inflated(
  file: AsyncBuffer,
  from: number,
  header: PageHeader,
  { codec, compressors }: Decoder,
): Promise<DataView> {
  const stored = new Uint8Array(await file.slice(from, from + header.compressed_page_size));
  const page = codec === "UNCOMPRESSED" ? stored : compressors?.[codec]?.(stored, header.uncompressed_page_size);
  if (!page) throw new Error(`its compression, ${codec}, is not supported`);
  if (page.length !== header.uncompressed_page_size) throw new Error("a page is not of the size that its header gives");
  return new DataView(page.buffer, page.byteOffset, page.byteLength);
}

/** Decodes a page of version 1: for an optional column a bit for each row that has a value, and then those values. */
function* plainValues(view: DataView, rows: number, decoder: Decoder): Generator<ArrayLike<unknown>> {
  const { type, element } = decoder;
  const reader = { view, offset: 0 };
  const present = element.repetition_type === "REQUIRED" ? undefined : new Uint8Array(rows);
  if (present) readRleBitPackedHybrid(reader, 1, present);
  for (let row = 0; row < rows; row += SLICE_ROWS) {
    const length = Math.min(SLICE_ROWS, rows - row);
    const bits = present?.subarray(row, row + length);
    const count = bits?.reduce((sum, bit) => sum + bit, 0) ?? length;
    const values = convert(readPlain(reader, type, count, element.type_length), decoder);
    let next = 0;
    yield bits && count < length ? Array.from(bits, (bit): unknown => (bit ? values[next++] : null)) : values;
  }
}
