import { DatabaseError } from "../domain/errors.ts";
import type { Column, Table } from "../domain/transaction.ts";

/** The column of that name or, as in SQL, of that name in another letter case. */
export function findColumn({ name: table, columns }: Table, name: string): Column {
  const column =
    columns.find((each) => each.name === name) ??
    columns.find((each) => each.name.toLowerCase() === name.toLowerCase());
  if (column) return column;
  const known = columns.map((each) => each.name).join(", ");
  throw new DatabaseError("fatal", undefined, `Table ${table} has no column "${name}". Its columns are: ${known}.`);
}
