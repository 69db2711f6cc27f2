import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table, Transaction } from "../../domain/transaction.ts";
import { namesOf } from "../columns.ts";
import { withDistinctKeys } from "./distinct-keys.ts";
import { requireColumns, type Run } from "./item-rows.ts";

/** Queues an insert of the rows that, where one's key is taken, sets that row's other columns. */
export function upsert(tx: Transaction, table: Table, key: readonly Column[], run: Run): void {
  requireColumns(run, key, table);
  const others = run.columns.filter((column) => !key.includes(column));
  const clause = tx.dialect === "mysql" ? onDuplicateKey(key, others) : onConflict(key, others);
  // The others take a statement's rows one by one.
  for (const { columns, values } of tx.dialect === "postgres" ? withDistinctKeys(run, key) : [run]) {
    tx.insert(table, columns, values, clause);
  }
}

function onConflict(key: readonly Column[], others: readonly Column[]): Sql {
  const changes = others.map(({ name }) => sql`${sql.id(name)} = excluded.${sql.id(name)}`);
  return sql`on conflict (${namesOf(key)}) do ${others.length > 0 ? sql`update set ${sql.join(changes)}` : sql`nothing`}`;
}

/**
 * MySQL takes this path on a clash in any unique index, and would then overwrite a row that has another key. It has no
 * expression that raises an error, so text that is no number stands in for one.
 */
function onDuplicateKey(key: readonly Column[], others: readonly Column[]): Sql {
  const [first] = key.map(({ name }) => sql.id(name));
  const isSameRow = sql.join(
    key.map(({ name }) => sql`${sql.id(name)} = values(${sql.id(name)})`),
    " and ",
  );
  const refusal = sql`cast(concat('a row with another key has one of these unique values', left(hex(${first}), 0)) as signed)`;
  const changes = others.map(({ name }) => sql`${sql.id(name)} = values(${sql.id(name)})`);
  return sql`on duplicate key update ${sql.join([sql`${first} = if(if(${isSameRow}, 1, ${refusal}), ${first}, ${first})`, ...changes])}`;
}
