import { sql, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader, Table } from "../../domain/transaction.ts";
import { DatabaseError } from "../../errors/errors.ts";
import type { Dialect, SchemaDialect } from "../dialect.ts";
import { seconds } from "../standard-sql.ts";
import { adapterFor, literal } from "./mysql-encoding.ts";

/** The comment by which a migration that was interrupted knows its own tables from another program's. */
const OUR_MARK = "Batchwright";

const databaseOf = (schema: string | undefined): Sql => (schema === undefined ? sql`database()` : sql`${schema}`);

const mysqlSchema: SchemaDialect = {
  bigint: "BIGINT",
  time: "DATETIME(6)",
  text: "LONGTEXT",
  bytes: "LONGBLOB",
  // An InnoDB key holds 3072 bytes.
  keyText: "VARCHAR(760)",
  flag: "CHAR(1)",
  varchar: (length) => `VARCHAR(${length})`,
  textPrefix: (column, length) => `${column}(${length})`,
  generatedKey: () => "BIGINT PRIMARY KEY AUTO_INCREMENT",
  ignoresInlineReferences: true,
  // Names compare byte by byte, trailing spaces too. MariaDB reads the first collation, and MySQL the second.
  tableOptions:
    ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '${OUR_MARK}'` +
    " CHARACTER SET utf8mb4 COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */",
  randomId: "replace(uuid(), '-', '')",
  locate: (schema, table) => sql`
    select ${schema ?? null} as "schema", count(*) as found from information_schema.tables
    where table_schema = ${databaseOf(schema)} and table_name = ${table}`,
  async lock(tx, schema) {
    const [lock] = await tx.query(
      sql`select get_lock(concat('batchwright ', crc32(${databaseOf(schema)})), 30) as held`,
    );
    if (lock?.held !== 1) throw new DatabaseError("conflict", undefined, "Another process is creating the tables.");
  },
  madeBefore: (schema) => sql`
    select table_name as name from information_schema.tables
    where table_schema = ${databaseOf(schema)} and table_comment = ${OUR_MARK}
    union all select concat(table_name, '.', column_name) from information_schema.columns
    where table_schema = ${databaseOf(schema)}
    union all select concat(table_name, '.', index_name) from information_schema.statistics
    where table_schema = ${databaseOf(schema)}`,
};

const CASTS = [
  [/^(date|datetime|timestamp)$/, "datetime(6)"],
  [/^time$/, "time(6)"],
  [/int$|^(decimal|year)$/, "decimal(65, 25)"],
  [/^double$/, "double"],
] as const;

const BYTES = /binary$|blob$|^geom|point$|linestring$|polygon$|^vector$/;

/** The server sorts these in one order and compares them in another, or gives back less than it stores. */
const UNORDERED = /^(enum|set|float|bit)\b/i;

/** Times, decimals, UUIDs and addresses. They arrive as text, but the server may refuse to add a number to them. */
const NOT_TEXT = /^[\da-f]*[-:.][\da-fTZ:.-]*$/i;

const MAY_SEE = sql`privilege_type = 'TRIGGER' and grantee = concat('''', replace(current_user(), '@', '''@'''), '''')`;

/** Whether the catalogue is known to show the triggers of table `t`. It hides them from an account without that privilege. */
const SEES_TRIGGERS = sql`(
  exists (select 1 from information_schema.user_privileges where ${MAY_SEE})
  or exists (select 1 from information_schema.schema_privileges p where ${MAY_SEE} and database() like p.table_schema)
  or exists (
    select 1 from information_schema.table_privileges p
    where ${MAY_SEE} and p.table_schema = database() and cast(p.table_name as binary) = cast(t.table_name as binary)))`;

export const mysqlDialect: Dialect = {
  schema: mysqlSchema,
  insertIgnore: (into) => sql`insert ignore ${into}`,
  deleteLimited: (_table, from) => sql`delete ${from}`,
  hasLooseIndexScan: true,
  isEmbedded: false,
  hasReturning: false,
  hasTransactionalDdl: false,
  forUpdate: sql`for update`,
  skipLocked: sql`skip locked`,
  textOf: ({ backticked }) => backticked.join(""),

  // There is no DO NOTHING, so a column of the key is set to itself.
  onConflict: ([first], updated) =>
    sql`on duplicate key update ${updated.length > 0 ? sql.join(updated.map(isNew)) : sql`${first} = ${first}`}`,

  // No expression raises an error, so a cast of text that is no number refuses to overwrite a row with another key.
  onKeyConflict(key, updated) {
    const [first] = key;
    const refusal = sql`cast(concat('a row with another key has one of these unique values', left(hex(${first}), 0)) as signed)`;
    const check = sql`${first} = if(if(${sql.join(key.map(isNew), " and ")}, 1, ${refusal}), ${first}, ${first})`;
    return sql`on duplicate key update ${sql.join([check, ...updated.map(isNew)])}`;
  },

  nullSafeEquals: sql`<=>`,

  kinds: [
    [/char$|text$/, "text"],
    [/^((tiny|small|medium|big)?int|year)$/, "integer"],
    [/^decimal$/, "decimal"],
    [/^(float|double)$/, "float"],
    [/^date$/, "date"],
    [/^time$/, "time"],
    // A TIMESTAMP too is given without a zone, since sessions are in UTC.
    [/^(datetime|timestamp)$/, "timestamp"],
    [/^json$/, "json"],
    [BYTES, "bytes"],
    [/^bit$/, "bits"],
  ],
  hasZeroDates: true,
  roundsToInteger: true,

  // Text and a number are compared as doubles: 1 would match '01', and decimals would lose their last digits.
  operandFor(column) {
    const adapt = adapterFor(column);
    if (!/int$|decimal/.test(column.type)) return (value) => sql.raw(literal(adapt(value)));
    const exact = column.type === "decimal" ? /^-?\d+(\.\d+)?$/ : /^-?\d+(\.0+)?$/;
    return (value) => {
      if (typeof value === "string" && exact.test(value)) return sql.raw(value);
      // One number with an exponent would make doubles of all the values that a CASE chooses among.
      const hasExponent = typeof value === "number" && String(value).includes("e");
      return sql.raw(literal(hasExponent ? String(adapt(value)) : adapt(value)));
    };
  },

  // IN, CASE and = disagree on whether a YEAR is 26 or a FLOAT(7, 2) is 1.1. A row that only IN finds would be set to null.
  comparesInList: ({ type }) => /int$|decimal|char|binary|date|time|uuid/.test(type),

  castTo({ type }, operand) {
    const cast = CASTS.find(([pattern]) => pattern.test(type))?.[1];
    return cast ? sql`cast(${operand} as ${sql.raw(cast)})` : operand;
  },

  hashOf: (columns) => sql`crc32(concat_ws(',', ${columns}))`,
  clock: (_column, ago) => sql`(utc_timestamp(6) - interval ${seconds(ago)} second)`,
  timeIn: ({ name }, later) =>
    later === 0 ? sql.id(name) : sql`(${sql.id(name)} + interval ${seconds(later)} second)`,

  exactText({ type }, name) {
    if (type === "bit" || BYTES.test(type)) return sql`hex(${name})`;
    return type === "float" ? sql`cast(cast(${name} as double) as char)` : sql`cast(${name} as char)`;
  },
  fromExactText: ({ type }, text) =>
    type === "bit" ? BigInt(`0x${text}`) : BYTES.test(type) ? Buffer.from(text, "hex") : text,

  foreignKeysTo(_table, name) {
    const [table, schema = sql`database()`] = name.split(".").toReversed();
    return sql`
      select k.constraint_name as name, k.column_name as own, k.referenced_column_name as referred,
        if(k.table_schema = database(), k.table_name, concat(k.table_schema, '.', k.table_name)) as child,
        r.delete_rule not in ('RESTRICT', 'NO ACTION') as cascades, r.update_rule like 'SET%' as clears
      from information_schema.key_column_usage k join information_schema.referential_constraints r
        on r.constraint_schema = k.constraint_schema and r.table_name = k.table_name and r.constraint_name = k.constraint_name
      where k.referenced_table_schema = ${schema} and k.referenced_table_name = ${table}`;
  },

  indexesRowComparison: false,
  shortensFloats: true,

  async orderFlaw(database, from, name, column) {
    const type = column ? UNORDERED.exec(column.type)?.[0] : await unorderedTypeOf(database, from, name);
    return type && `MySQL does not compare ${type} as it sorts it`;
  },

  definitions: (names) => sql`
    select lower(table_name) as name, 'view' as kind, nullif(view_definition, '') as text, '' as events
    from information_schema.views where table_schema = database() and lower(table_name) in (${names})
    union all select lower(routine_name), 'routine', routine_definition, ''
    from information_schema.routines where routine_schema = database() and lower(routine_name) in (${names})
    union all select lower(event_object_table), 'trigger', action_statement, event_manipulation
    from information_schema.triggers where event_object_schema = database() and lower(event_object_table) in (${names})
    union all select lower(table_name), 'trigger', null, 'insert update delete'
    from information_schema.tables t
    where table_schema = database() and table_type = 'BASE TABLE' and lower(table_name) in (${names}) and not ${SEES_TRIGGERS}`,
  openTransactions: async (database, watched) =>
    (await import("./mysql-open-transactions.ts")).openTransactions(database, watched),
  numbering(table) {
    const { name, schema } = placeOf(table);
    const asFile = (text: Sql): Sql => sql`cast(convert(${text} using filename) as binary)`;
    return sql`
      select concat(table_id) as id from information_schema.innodb_sys_tables
      where name = concat(${asFile(schema)}, '/', ${asFile(sql`${name}`)})`;
  },
  async lastDrawn(_, table, column) {
    const { name, schema } = placeOf(table);
    const isOurs = sql`table_schema = ${schema} and table_name = ${name}`;
    return sql`
      select concat(auto_increment - 1) as "last" from information_schema.tables where ${isOurs} and exists (
        select 1 from information_schema.columns where ${isOurs} and column_name = ${column.name} and extra like '%auto_increment%')`;
  },
  identity: sql`select @@hostname, @@port, @@datadir, database()`,
  tableNames: sql`
    select table_name as name from information_schema.tables where table_schema = database() and table_type = 'BASE TABLE'`,

  // An index always has its column's collation.
  async indexedColumns(database, table) {
    const parts = await database.sql<{ Key_name: string; Column_name: string | null }>`
      show index from ${sql.raw(table.name)} where Non_unique = 0`;
    return parts.map((part) => ({ index: part.Key_name, column: part.Column_name, admitsTies: false }));
  },

  async rangePartitions(database, table, givenName, filter) {
    const [tableName, schema = sql`database()`] = givenName.split(".").toReversed();
    const children = await database.sql<{ name: string }>`
      select partition_name as name from information_schema.partitions
      where table_schema = ${schema} and table_name = ${tableName} and partition_method like 'RANGE%'
      group by partition_name order by min(partition_ordinal_position)`;
    return children.map(({ name }) => ({
      name,
      from: sql`${sql.raw(table.name)} partition (${sql.id(name)}) ${filter}`,
      isDefault: false,
    }));
  },

  whyNotDurable: ({ name }) =>
    `Table ${name} has an engine without transactions. It would keep the rows of a chunk that is rolled back, ` +
    `and a restart would repeat them. Run: ALTER TABLE ${name} ENGINE = InnoDB`,

  useSchema(url, schema) {
    url.pathname = schema;
    return { drop: sql`drop schema ${sql.id(schema)}` };
  },
};

/** That a column has the value of the row being inserted, as a condition or as an assignment. */
function isNew(name: Sql): Sql {
  return sql`${name} = values(${name})`;
}

/** A query's types are in no catalogue. But a float or bit differs from its own text, and an enum adds as its position. */
async function unorderedTypeOf(database: DatabaseReader, from: Sql, column: Sql): Promise<string | undefined> {
  const [row] = await database.sql`select ${column} as value from ${from} and ${column} is not null limit 1`;
  if (!row) return undefined;
  const [type, isUnlike] =
    typeof row.value === "string" && !NOT_TEXT.test(row.value)
      ? ["enum or set", sql`${column} + 0 <> concat(${column}) + 0`]
      : ["float or bit", sql`${column} <> concat(${column})`];
  return (await database.sql`select 1 from ${from} and ${isUnlike} limit 1`).length > 0 ? type : undefined;
}

function placeOf(table: Table): { name: string | undefined; schema: Sql } {
  const [name, schema] = table.name.slice(1, -1).split("`.`").reverse();
  return { name, schema: databaseOf(schema) };
}
