import { sql, Sql } from "../../domain/sql.ts";
import type { DatabaseReader, Table } from "../../domain/transaction.ts";
import type { Dialect, SchemaDialect } from "../dialect.ts";
import { seconds, standardSql } from "../standard-sql.ts";
import { toSqliteColumn } from "./sqlite-values.ts";

const sqliteSchema: SchemaDialect = {
  bigint: "INTEGER",
  time: "TEXT",
  text: "TEXT",
  bytes: "BLOB",
  keyText: "TEXT",
  flag: "TEXT",
  varchar: () => "TEXT",
  textPrefix: (column) => column,
  generatedKey: () => "INTEGER PRIMARY KEY AUTOINCREMENT",
  cannotAddPrimaryKey: true,
  tableOptions: " STRICT",
  randomId: "lower(hex(randomblob(16)))",
  locate: (_schema, table) =>
    sql`select count(*) as found from sqlite_schema where lower(name) = ${table.toLowerCase()}`,
};

/** SQLite has no hash function, so each of our connections is given one under this name. */
export const HASH_FUNCTION = "batchwright_hash";

export const sqliteDialect: Dialect = {
  ...standardSql,
  schema: sqliteSchema,
  deleteLimited: (table, from) => sql`delete from ${table} where rowid in (select rowid ${from})`,
  isEmbedded: true,
  forUpdate: sql``,
  skipLocked: sql``,
  nullSafeEquals: sql`is`,
  kinds: [
    [/^(unsigned )?((tiny|small|medium|big) ?)?int(eger|\d)?\b/i, "integer"],
    [/char|clob|text/i, "text"],
    [/blob|binary|bytea/i, "bytes"],
    [/real|floa|doub/i, "float"],
    [/^(numeric|decimal)/i, "decimal"],
    [/^bool/i, "boolean"],
    [/^date$/i, "date"],
    [/^(datetime|timestamp)/i, "timestamp"],
    [/^(var)?bit\b/i, "bits"],
  ],
  isLooselyTyped: true,
  operandFor: (column) => (value) => (value instanceof Sql ? value : toSqliteColumn(value, column)),

  // Any column may hold any type, so the text begins with that.
  exactText: (
    _column,
    name,
  ) => sql`case typeof(${name}) when 'integer' then 'i' || ${name} when 'text' then 't' || ${name}
    when 'real' then 'r' || quote(${name}) when 'blob' then 'b' || hex(${name}) end`,
  fromExactText(_column, typed) {
    const [type, text] = [typed[0], typed.slice(1)];
    // A whole number would otherwise be bound as an integer.
    if (type === "r") return Number.isSafeInteger(Number(text)) ? sql`cast(${Number(text)} as real)` : Number(text);
    return type === "i" ? BigInt(text) : type === "b" ? Buffer.from(text, "hex") : text;
  },

  shownText: (typed) => typed.slice(1),

  foreignKeysTo: (_table, name) => sql`
    select f.id as name, t.name as child, f."from" as own, f.on_delete not in ('RESTRICT', 'NO ACTION') as cascades,
      f.on_update like 'SET%' as clears, coalesce(f."to", (select name from pragma_table_info(${name}) where pk = f.seq + 1)) as referred
    from sqlite_schema t, pragma_foreign_key_list(t.name) f where t.type = 'table' and f."table" = ${name} collate nocase`,

  async replacesRows(database, name) {
    const [table] = await database.sql`select sql as text from sqlite_schema where name = ${name} collate nocase`;
    const clause = /\bon\s+conflict\s+(replace|ignore)\b/i.exec(String(table?.text))?.[0];
    return clause && `its "${clause}" would replace or drop rows unseen. Remove that, and use mode: "upsert"`;
  },

  castTo({ type }, operand) {
    if (/char|clob|text/i.test(type)) return sql`cast(${operand} as text)`;
    const isNumber =
      type !== "" && typeof operand === "string" && operand.trim() !== "" && Number.isFinite(Number(operand));
    return isNumber ? sql`cast(${operand} as numeric)` : operand;
  },

  hashOf: (columns) => sql`${sql.raw(HASH_FUNCTION)}(${columns})`,
  clock: (_column, ago) => sql`strftime('%Y-%m-%d %H:%M:%f', 'now', '-${seconds(ago)} seconds')`,
  // The column may hold text in any of several layouts.
  timeIn: ({ name }, later) => sql`strftime('%Y-%m-%d %H:%M:%f', ${sql.id(name)}, '+${seconds(later)} seconds')`,
  definitions: (names) => sql`
    select lower(tbl_name) as name, type as kind, sql as text, substr(sql, 1, instr(lower(sql), 'begin')) as events
    from sqlite_schema where type in ('view', 'trigger') and lower(tbl_name) in (${names})`,
  openTransactions: async (database, watched) =>
    (await import("./sqlite-open-transactions.ts")).openTransactions(database, watched),
  lastDrawn: async (...given) => (await import("./sqlite-open-transactions.ts")).lastDrawn(...given),
  identity: sql`select file from pragma_database_list where name = 'main'`,
  tableNames: sql`select name as name from sqlite_schema where type = 'table' and name not like 'sqlite_%'`,

  async indexedColumns(database, table) {
    const name = table.name.slice(1, -1).replaceAll('""', '"');
    // A primary key that is the row id has no index.
    const parts = await database.sql<{ index: string; column: string | null; collation: string | null }>`
      select 'PRIMARY' as "index", name as "column", pk as place, null as collation
      from pragma_table_info(${name})
      where pk > 0 and not exists (select 1 from pragma_index_list(${name}) where origin = 'pk')
      union all
      select iif(i.origin = 'pk', 'PRIMARY', 'index ' || i.name), c.name, c.seqno, upper(c.coll)
      from pragma_index_list(${name}) i, pragma_index_xinfo(i.name) c
      where i."unique" and not i.partial and c."key"
      order by place`;
    return Promise.all(
      parts.map(async ({ index, column, collation }) => {
        // A column that compares byte by byte is unique under any index.
        const own = column === null || collation === null ? "BINARY" : await collationOf(database, table, column);
        return { index, column, admitsTies: own !== "BINARY" && own !== collation };
      }),
    );
  },
};

/** No pragma names a column's collation, but in a union with an empty query of the column, a value takes it on. */
async function collationOf(database: DatabaseReader, table: Table, column: string): Promise<unknown> {
  const [row] = await database.sql`
    select case when v = 'A' then 'NOCASE' when v = 'a ' then 'RTRIM' else 'BINARY' end as name
    from (select ${sql.id(column)} as v from ${sql.raw(table.name)} where 0 union all select 'a')`;
  return row?.name;
}
