import { dialectOf } from "../database/dialect.ts";
import type { Column, DatabaseReader, Table } from "../domain/transaction.ts";

/** Columns whose values the database keeps unique among all of a table's rows. */
export interface UniqueKey {
  readonly columns: readonly Column[];
  readonly isPrimary: boolean;
  /** Whether its index has another collation, under which two values may differ that are equal in a query. */
  readonly admitsTies: boolean;
}

/** A table's primary key and unique indexes, without those that are partial or on expressions. A view has none. */
export async function uniqueKeys(database: DatabaseReader, table: Table): Promise<UniqueKey[]> {
  const parts = await dialectOf(database).indexedColumns(database, table);
  return [...new Set(parts.map(({ index }) => index))].flatMap((index) => {
    const own = parts.filter((part) => part.index === index);
    const columns = own.map(({ column }) => table.columns.find(({ name }) => name === column));
    if (!columns.every((column) => column !== undefined)) return [];
    return [{ columns, isPrimary: index === "PRIMARY", admitsTies: own.some((part) => part.admitsTies) }];
  });
}

/** Whether no two rows can have the same values in `columns`, nulls aside. */
export function isUnique(columns: readonly Column[], keys: readonly UniqueKey[]): boolean {
  return keys.some((key) => !key.admitsTies && key.columns.every((column) => columns.includes(column)));
}

export function primaryKey(keys: readonly UniqueKey[]): readonly Column[] | undefined {
  return keys.find((key) => key.isPrimary)?.columns;
}
