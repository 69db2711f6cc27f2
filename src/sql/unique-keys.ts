import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, DialectName, Table } from "../domain/transaction.ts";

/** Columns whose values the database keeps unique among all of a table's rows. */
export interface UniqueKey {
  readonly columns: readonly Column[];
  readonly isPrimary: boolean;
  /** Whether its index has another collation, under which two values may differ that are equal in a query. */
  readonly admitsTies: boolean;
}

/** A table's primary key and unique indexes, without those that are partial or on expressions. A view has none. */
export async function uniqueKeys(database: DatabaseReader, table: Table): Promise<UniqueKey[]> {
  const keys = new Map<unknown, (Column | undefined)[]>();
  const loose = new Set<unknown>();
  for (const part of await database.sql`${keyParts(database.dialect, table)}`) {
    const column = table.columns.find(({ name }) => name === part.Column_name);
    keys.set(part.Key_name, [...(keys.get(part.Key_name) ?? []), column]);
    if (column && (await admitsTies(database, table, column, part))) loose.add(part.Key_name);
  }
  return [...keys].flatMap(([name, columns]) =>
    columns.every((column) => column !== undefined)
      ? [{ columns, isPrimary: name === "PRIMARY", admitsTies: loose.has(name) }]
      : [],
  );
}

/** Whether no two rows can have the same values in `columns`, nulls aside. */
export function isUnique(columns: readonly Column[], keys: readonly UniqueKey[]): boolean {
  return keys.some((key) => !key.admitsTies && key.columns.every((column) => columns.includes(column)));
}

export function primaryKey(keys: readonly UniqueKey[]): readonly Column[] | undefined {
  return keys.find((key) => key.isPrimary)?.columns;
}

/** A column that compares byte by byte is unique under any index. In MySQL, an index has its column's collation. */
async function admitsTies(database: DatabaseReader, table: Table, column: Column, part: Row): Promise<boolean> {
  if (database.dialect !== "sqlite") return part.admits_ties === true;
  if (part.index_collation === null) return false;
  // No pragma names a column's collation, but an empty query of the column lends it to a value.
  const [own] = await database.sql`
    select case when v = 'A' then 'NOCASE' when v = 'a ' then 'RTRIM' else 'BINARY' end as name
    from (select ${sql.id(column.name)} as v from ${sql.raw(table.name)} where 0 union all select 'a')`;
  return own?.name !== "BINARY" && own?.name !== part.index_collation;
}

/** A row for each column of each key, in order, named as MySQL names them. */
function keyParts(dialect: DialectName, table: Table): Sql {
  if (dialect === "mysql") return sql`show index from ${sql.raw(table.name)} where Non_unique = 0`;
  if (dialect === "sqlite") {
    const name = table.name.slice(1, -1).replaceAll('""', '"');
    // A primary key that is the row id has no index.
    return sql`
      select 'PRIMARY' as Key_name, name as Column_name, pk as place, null as index_collation
      from pragma_table_info(${name})
      where pk > 0 and not exists (select 1 from pragma_index_list(${name}) where origin = 'pk')
      union all
      select iif(i.origin = 'pk', 'PRIMARY', 'index ' || i.name), c.name, c.seqno, upper(c.coll)
      from pragma_index_list(${name}) i, pragma_index_xinfo(i.name) c
      where i."unique" and not i.partial and c."key"
      order by place`;
  }
  // An index of a table that others inherit from does not cover their rows, which a query of it returns too.
  return sql`
    select case when i.indisprimary then 'PRIMARY' else i.indexrelid::text end as "Key_name", a.attname as "Column_name",
      not o.collisdeterministic and o.oid <> i.indcollation[k.place - 1] as admits_ties
    from pg_index i join pg_class c on c.oid = i.indrelid
      cross join unnest(i.indkey) with ordinality k(attnum, place)
      left join pg_attribute a on a.attrelid = c.oid and a.attnum = k.attnum
      left join pg_collation o on o.oid = a.attcollation
    where c.oid = ${table.name}::regclass and i.indisunique and i.indisvalid and i.indpred is null
      and k.place <= i.indnkeyatts and not (c.relkind = 'r' and c.relhassubclass)
    order by k.place`;
}
