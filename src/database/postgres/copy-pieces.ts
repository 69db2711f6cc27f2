import { sql, type Sql } from "../../domain/sql.ts";
import type { Statement } from "../driver.ts";
import { grewFor, itemEncoder, scratch, type ItemLayout, type Put, type PutRow } from "../row-encoder.ts";
import { tabSeparated, type TextField } from "../tab-separated.ts";
import { BINARY_KERNELS, putInt16, putNull } from "./binary-values.ts";

// A COPY sets up a slot for each of its first 1,000 rows, which a chunk would pay for every time. In statements of 60
// rows the server takes a fifth less time, and only then does the binary format pay.

const PIECE_ROWS = 60;
/** The server holds all the rows of a binary piece in memory. */
const PIECE_BYTES = 2 ** 20;

/**
 * Whether pieces are safe and cheap for the table with that id. A trigger may count statements or look at later rows,
 * and so does a foreign key to the table itself. A partitioned table would open its partitions again for each piece.
 */
export function takesPieces(table: Sql): Sql {
  return sql`
    (select relkind from pg_class where oid = ${table}) = 'r' and not exists (
      select from pg_trigger where tgrelid = ${table} and (
        not tgisinternal or tgconstrrelid = tgrelid or tgconstrrelid in (select pg_partition_ancestors(tgrelid))))`;
}

/** A text that changes with the table's triggers and its columns' names and types. A new column only lengthens it. */
export function definitionOf(table: Sql): Sql {
  return sql`
    array(select oid from pg_trigger where tgrelid = ${table} order by oid)::text || array_to_string(array(
      select quote_ident(attname) || ' ' || atttypid || ';' from pg_attribute
      where attrelid = ${table} and attnum > 0 order by attnum), '')`;
}

const CHECK = sql`select 1 / starts_with(${definitionOf(sql`$1::regclass`)}, $2)::int`.render(String);

/** Fails with the error of `onChange` unless the table still has that definition. */
export function definitionCheck(name: string, definition: string, onChange: () => Error): Statement {
  return { text: CHECK, values: [name, definition], frequent: true, asserts: onChange };
}

/** Whether there are enough rows to make up for the check. So an item is only ever skipped for the error of its text. */
export function isWorthPieces(rows: number): boolean {
  return rows > 2 * PIECE_ROWS;
}

/** The COPY of some columns, in text, the ids of their types, and the {@link definitionCheck} of their table. */
export interface Copy {
  readonly text: string;
  readonly types: readonly number[];
  readonly check: Statement;
}

/** The statements that copy the rows. A piece is binary if every value in it has a kernel that takes it. */
export function rowsInPieces(copy: Copy, values: readonly unknown[], fields: readonly TextField[]): Statement[] {
  const width = fields.length;
  const puts = kernelsFor(copy);
  const putRow: PutRow = (bytes, at, index) => {
    if (!puts) return -1;
    for (let column = 0; column < width && at >= 0; column++) {
      const value = values[index * width + column];
      at = value === null ? putNull(bytes, at) : (puts[column] as Put)(bytes, at, value);
    }
    return at;
  };
  const asText = (from: number, to: number): Buffer => tabSeparated(values.slice(from * width, to * width), fields);
  return inPieces(copy, values.length / width, putRow, asText) as Statement[];
}

/** The same straight from items, if all of them can go in binary. */
export function itemsInPieces(copy: Copy, layout: ItemLayout, items: readonly object[]): Statement[] | undefined {
  const puts = kernelsFor(copy);
  const putRow = puts && itemEncoder(layout, () => ({ puts, putNull }), items);
  return putRow && inPieces(copy, items.length, putRow);
}

function kernelsFor({ types }: Copy): Put[] | undefined {
  const puts = types.map((type) => BINARY_KERNELS.get(type));
  return puts.every((put) => put !== undefined) ? puts : undefined;
}

/**
 * Binary values do not say what type they are, so a date would pass for an integer. An empty COPY therefore first takes
 * the lock that keeps the table's definition as it is, with no right but those that the rows need, and then it is checked.
 *
 * It gives nothing if a piece cannot be binary and there is no `asText`.
 */
function inPieces(
  { text, types, check }: Copy,
  count: number,
  putRow: PutRow,
  asText?: (from: number, to: number) => Buffer,
): Statement[] | undefined {
  const binary = `${text} (format binary)`;
  const statements: Statement[] = [{ text, values: [], data: NO_ROWS, frequent: true }, check];
  for (let from = 0; from < count;) {
    const to = Math.min(from + PIECE_ROWS, count);
    const piece = binaryPiece(putRow, types.length, from, to);
    const data = piece?.data ?? asText?.(from, to);
    if (!data) return undefined;
    statements.push({ text: piece ? binary : text, values: [], data, frequent: true });
    from = piece?.end ?? to;
  }
  return statements;
}

const NO_ROWS = Buffer.alloc(0);
/** The signature, and then no flags and no extension. */
const HEADER = Buffer.from("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", "latin1");
const TRAILER = -1;

/** Encodes the rows from `from` up to `to`, or fewer if they are long, and says where it ended. */
function binaryPiece(
  putRow: PutRow,
  width: number,
  from: number,
  to: number,
): { data: Buffer; end: number } | undefined {
  let at = HEADER.length;
  let end = from;
  while (end < to && at < PIECE_BYTES) {
    const { bytes } = scratch;
    const next = putRow(bytes, putInt16(bytes, at, width), end);
    if (next < 0) return undefined;
    if (grewFor(at, next + 2)) continue;
    at = next;
    end++;
  }
  const { bytes } = scratch;
  bytes.set(HEADER);
  return { data: Buffer.from(bytes.subarray(0, putInt16(bytes, at, TRAILER))), end };
}
