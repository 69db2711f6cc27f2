import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Transaction } from "../../domain/transaction.ts";
import { DatabaseError } from "../../errors/errors.ts";
import { namesOf } from "../columns.ts";
import { rowsBetween, sizeOf, valuesIn, type Run } from "../item-rows.ts";
import { hasValues, matching } from "../matching.ts";
import type { RowImages } from "./row-images.ts";

const ROWS_PER_BATCH = 1000;
/** The database may have to sort all that is left for each page, so a page is much longer than a batch. */
const KEYS_PER_PAGE = 20_000;

/** The items of an update or a delete, and the columns by which their rows are found. */
export interface Batch {
  readonly by: readonly Column[];
  readonly run: Run;
}

/**
 * Divides a write whose items may each stand for any number of rows, as a delete by day does, so that the old values
 * of only a few are in memory at a time. Each batch must be written before the next is asked for. `written` are the
 * columns that the write needs besides `by`, and none of them may be part of the table's key.
 */
export async function* batchesOfRows(
  tx: Transaction,
  images: RowImages,
  { by, run }: Batch,
  written: readonly Column[],
): AsyncGenerator<Batch> {
  const { dialect, table, key } = images;
  const [values, size] = [valuesIn(run, by), sizeOf(run)];
  let total = 0;
  for (const isOne of matching(dialect, by, values)) {
    const [rows] = await tx.sql`select count(*) as count from ${sql.raw(table.name)} where ${isOne}`;
    total += Number(rows?.count);
  }
  if (total <= ROWS_PER_BATCH) return yield { by, run };
  if (size > 1) {
    yield* batchesOfRows(tx, images, { by, run: rowsBetween(run, 0, size >>> 1) }, written);
    return yield* batchesOfRows(tx, images, { by, run: rowsBetween(run, size >>> 1, size) }, written);
  }

  const [given = []] = valuesIn(run, written);
  let seen = 0;
  for await (const keys of lockedKeys(tx, images, hasValues(dialect, by, values[0] ?? []))) {
    if ((seen += keys.length) > total) break;
    const rows = keys.flatMap((each) => [...images.keyValues(each), ...given]);
    yield { by: key, run: { columns: [...key, ...written], values: rows, first: run.first } };
  }
  // The chunk is then written again.
  if (seen !== total)
    throw new DatabaseError("conflict", undefined, `Rows of ${table.name} came or went while it was being written.`);
}

/** The keys of the rows of which `condition` is true. The highest come first, since a row tends to refer to lower ones. */
async function* lockedKeys(tx: Transaction, images: RowImages, condition: Sql): AsyncGenerator<string[]> {
  const { dialect, table, key } = images;
  const order = sql.join(key.map(({ name }) => sql`${sql.id(name)} desc`));
  for (let isLeft = sql``; ;) {
    const rows = await tx.sql`select ${images.textsOf(key)} from ${sql.raw(table.name)} where ${condition} ${isLeft}
      order by ${order} limit ${sql.raw(String(KEYS_PER_PAGE))} ${dialect.forUpdate}`;
    const keys = rows.splice(0).map((row) => images.keyIn(row));
    for (let at = 0; at < keys.length; at += ROWS_PER_BATCH) yield keys.slice(at, at + ROWS_PER_BATCH);
    const last = keys[KEYS_PER_PAGE - 1];
    if (last === undefined) return;
    const values = images.keyValues(last);
    isLeft = sql`and (${namesOf(key)}) < (${sql.join(key.map((column, at) => dialect.operandFor(column)(values[at])))})`;
  }
}
