import { sql, type Sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, DialectName, Table } from "../domain/transaction.ts";

/** Columns whose values the database keeps unique among all of a table's rows. */
export interface UniqueKey {
  readonly columns: readonly Column[];
  readonly isPrimary: boolean;
}

/** A table's primary key and unique indexes, without those that are partial or on expressions. A view has none. */
export async function uniqueKeys(database: DatabaseReader, table: Table): Promise<UniqueKey[]> {
  const keys = new Map<unknown, (Column | undefined)[]>();
  for (const part of await database.sql`${keyParts(database.dialect, table)}`) {
    const column = table.columns.find(({ name }) => name === part.Column_name);
    keys.set(part.Key_name, [...(keys.get(part.Key_name) ?? []), column]);
  }
  return [...keys].flatMap(([name, columns]) =>
    columns.every((column) => column !== undefined) ? [{ columns, isPrimary: name === "PRIMARY" }] : [],
  );
}

/** Whether no two rows can have the same values in `columns`, nulls aside. */
export function isUnique(columns: readonly Column[], keys: readonly UniqueKey[]): boolean {
  return keys.some((key) => key.columns.every((column) => columns.includes(column)));
}

export function primaryKey(keys: readonly UniqueKey[]): readonly Column[] | undefined {
  return keys.find((key) => key.isPrimary)?.columns;
}

/** A row for each column of each key, in order, named as MySQL names them. */
function keyParts(dialect: DialectName, table: Table): Sql {
  if (dialect === "mysql") return sql`show index from ${sql.raw(table.name)} where Non_unique = 0`;
  if (dialect === "sqlite") {
    const name = table.name.slice(1, -1).replaceAll('""', '"');
    return sql`
      select 'PRIMARY' as Key_name, name as Column_name, pk as place from pragma_table_info(${name}) where pk > 0
      union all
      select 'index ' || i.name, c.name, c.seqno from pragma_index_list(${name}) i, pragma_index_info(i.name) c
      where i."unique" and not i.partial and i.origin <> 'pk'
      order by place`;
  }
  // An index of a table that others inherit from does not cover their rows, which a query of it returns too.
  return sql`
    select case when i.indisprimary then 'PRIMARY' else i.indexrelid::text end as "Key_name", a.attname as "Column_name"
    from pg_index i join pg_class c on c.oid = i.indrelid
      cross join unnest(i.indkey) with ordinality k(attnum, place)
      left join pg_attribute a on a.attrelid = c.oid and a.attnum = k.attnum
    where c.oid = ${table.name}::regclass and i.indisunique and i.indisvalid and i.indpred is null
      and k.place <= i.indnkeyatts and not (c.relkind = 'r' and c.relhassubclass)
    order by k.place`;
}
