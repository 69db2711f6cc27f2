import type { AsyncBuffer, ColumnMetaData, RowGroup, SchemaElement } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { getMaxRepetitionLevel, getSchemaPath } from "hyparquet/src/schema.js";

/** Room for a page's header, whose statistics hold two of its values. */
const HEADER_SIZE = 16 * 1024;

/** A row group, and the bytes that it refers to. */
export interface IndexedGroup {
  readonly group: RowGroup;
  readonly bytes: AsyncBuffer;
}

/**
 * Gives the group the page index that most tools leave out, made from the pages' headers and served as bytes past the
 * end of the file. Without one, hyparquet loads a whole column of the group for every part of it that is asked for.
 */
export async function withPageIndex(
  { group, bytes }: IndexedGroup,
  schema: SchemaElement[],
  names: readonly string[],
): Promise<IndexedGroup> {
  const indexes = new Map<number, ArrayBuffer>();
  const columns: RowGroup["columns"] = [];
  let byteLength = bytes.byteLength;
  for (const chunk of group.columns) {
    const meta = chunk.meta_data;
    const isWanted = meta && !chunk.offset_index_offset && names.includes(meta.path_in_schema[0] ?? "");
    // Whatever is wrong with a column is reported when it is decoded.
    const pages = isWanted && (await pagesOf(meta, schema, Number(group.num_rows), bytes).catch(() => undefined));
    if (!pages) {
      columns.push(chunk);
      continue;
    }
    const index = encode(pages);
    indexes.set(byteLength, index);
    columns.push({ ...chunk, offset_index_offset: BigInt(byteLength), offset_index_length: index.byteLength });
    // With a gap, so that two indexes are never asked for as one range.
    byteLength += index.byteLength + 1;
  }
  return {
    group: { ...group, columns },
    bytes: { byteLength, slice: (start, end) => indexes.get(start) ?? bytes.slice(start, end) },
  };
}

type Page = readonly [offset: number, size: number, firstRow: number];

/** Undefined where the headers do not say how many rows a page has, as in a list column with pages of version 1. */
async function pagesOf(
  meta: ColumnMetaData,
  schema: SchemaElement[],
  rowCount: number,
  bytes: AsyncBuffer,
): Promise<Page[] | undefined> {
  const repeats = getMaxRepetitionLevel(getSchemaPath(schema, meta.path_in_schema)) > 0;
  let offset = Number(meta.dictionary_page_offset || meta.data_page_offset);
  const end = offset + Number(meta.total_compressed_size);
  const pages: Page[] = [];
  for (let row = 0; row < rowCount;) {
    const reader = { view: new DataView(await bytes.slice(offset, Math.min(offset + HEADER_SIZE, end))), offset: 0 };
    const { compressed_page_size: stored, data_page_header: older, data_page_header_v2: newer } = parquetHeader(reader);
    if ((older && repeats) || !(stored >= 0)) return undefined;
    const [size, rows] = [reader.offset + stored, newer?.num_rows ?? older?.num_values ?? 0];
    if (rows > 0) pages.push([offset, size, row]);
    [offset, row] = [offset + size, row + rows];
  }
  return pages;
}

/** Parquet's OffsetIndex, in Thrift's compact protocol. */
function encode(pages: readonly Page[]): ArrayBuffer {
  const [LIST, OF_STRUCTS, I32, I64, STOP] = [0x19, 0xfc, 0x15, 0x16, 0x00];
  const varint = (n: number): number[] => (n < 128 ? [n] : [128 + (n % 128), ...varint(Math.floor(n / 128))]);
  const structs = pages.flatMap(([offset, size, row]) => [
    I64,
    ...varint(2 * offset),
    I32,
    ...varint(2 * size),
    I64,
    ...varint(2 * row),
    STOP,
  ]);
  return Uint8Array.from([LIST, OF_STRUCTS, ...varint(pages.length), ...structs, STOP]).buffer;
}
