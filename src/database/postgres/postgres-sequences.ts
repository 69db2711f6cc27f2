import { sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { frequent, type Statement } from "../driver.ts";
import { highestIds } from "../values.ts";

/** A sequence that has given no value yet does not say where it starts, so one is drawn. It keeps to its increment. */
const ADVANCE = `
  select setval(seqrelid, last + (least($2::numeric, seqmax)::bigint - last) / seqincrement * seqincrement)
  from pg_sequence, lateral (select coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid)) as last offset 0) drawn
  where seqrelid = $1::regclass and seqincrement > 0 and last < $2::numeric`;

const LOCK = "select pg_advisory_xact_lock(hashtext('batchwright sequence'), $1::regclass::oid::int)";

const BEGIN = frequent("savepoint batchwright_sequence");
const END = ["rollback to savepoint batchwright_sequence", "release savepoint batchwright_sequence"].map(frequent);

/**
 * Moves the columns' sequences past the ids in the rows, and never back. The lock keeps two loads from doing that at
 * once. Rolling back to the savepoint frees it long before the commit, and does not undo `setval`.
 */
export function advanceSequences(columns: readonly Column[], values: readonly unknown[]): Statement[] {
  return highestIds(columns, values, (column) => !column.hidesSequence).flatMap(({ sequence, id }) => [
    BEGIN,
    { text: LOCK, values: [sequence], frequent: true },
    { text: ADVANCE, values: [sequence, String(id)], frequent: true },
    ...END,
  ]);
}

/**
 * Has the server refuse ids whose sequence this account may not read, since that might be left behind them. An upsert
 * may read the table, and passes if it goes past no id that is there. So this must come before the rows are written.
 */
export function checkSequences(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  isUpsert: boolean,
): Statement[] {
  return highestIds(columns, values, (column) => column.hidesSequence === true).map(({ name, sequence, id }) => {
    const highest = isUpsert ? `(select max(${sql.id(name).render(String)}) from ${table.name})::numeric` : "0";
    return { text: `select currval($1) where $2::numeric > coalesce(${highest}, 0)`, values: [sequence, String(id)] };
  });
}
