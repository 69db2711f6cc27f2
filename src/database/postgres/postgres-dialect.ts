import { sql } from "../../domain/sql.ts";
import type { Dialect, IndexedColumn, SchemaDialect } from "../dialect.ts";
import { seconds, standardSql } from "../standard-sql.ts";
import { unnested } from "./postgres-encoding.ts";

const postgresSchema: SchemaDialect = {
  bigint: "BIGINT",
  time: "TIMESTAMP",
  text: "TEXT",
  bytes: "BYTEA",
  uncompressed: (table, column) => `ALTER TABLE ${table} ALTER COLUMN ${column} SET STORAGE EXTERNAL`,
  keyText: "TEXT",
  flag: "CHAR(1)",
  varchar: (length) => `VARCHAR(${length})`,
  textPrefix: (column, length) => `left(${column}, ${length})`,
  generatedKey: (sequence) => `BIGINT PRIMARY KEY DEFAULT nextval('${sequence}')`,
  usesSequences: true,
  tableOptions: "",
  randomId: "replace(gen_random_uuid()::text, '-', '')",
  // This reads the catalogue as a table. The cached look-ups could miss what was created while we waited for the lock.
  locate: (schema, table) => sql`
    select path.name as schema, c.oid is not null as found
    from unnest(${schema === undefined ? sql`current_schemas(false)` : sql`array[${schema}::name]`})
      with ordinality as path (name, rank)
    left join pg_namespace n on n.nspname = path.name
    left join pg_class c on c.relnamespace = n.oid and c.relname = ${table.toLowerCase()}
    order by found desc, path.rank limit 1`,
  lock: (tx) => tx.query(sql`select pg_advisory_xact_lock(hashtext('batchwright'))`),
  madeBefore: (schema) => sql`
    select c.relname || '.primary' as name
    from pg_index i join pg_class c on c.oid = i.indrelid join pg_namespace n on n.oid = c.relnamespace
    where i.indisprimary and n.nspname = ${schema ?? null}`,
};

export const postgresDialect: Dialect = {
  ...standardSql,
  schema: postgresSchema,
  deleteLimited: (table, from) => sql`delete from ${table} where ctid = any(array(select ctid ${from}))`,
  prefersPrimaryKeyOrder: true,
  indexesTextByExpression: true,
  isEmbedded: false,
  takesPipelines: true,
  forUpdate: sql`for update`,
  skipLocked: sql`skip locked`,
  upsertNeedsDistinctKeys: true,
  nullSafeEquals: sql`is not distinct from`,
  kinds: [
    [/\[]$/, "array"],
    [/^(text|character( varying)?)$/, "text"],
    [/^(smallint|integer|bigint)$/, "integer"],
    [/^numeric$/, "decimal"],
    [/^(real|double precision)$/, "float"],
    [/^boolean$/, "boolean"],
    [/^date$/, "date"],
    [/^time without time zone$/, "time"],
    [/^timestamp without time zone$/, "timestamp"],
    [/^time(stamp)? with time zone$/, "instant"],
    [/^jsonb?$/, "json"],
    [/^bytea$/, "bytes"],
    [/^bit( varying)?$/, "bits"],
  ],
  operandFor: () => (value) => value,
  unnest: unnested,
  // Unlike a hash of the columns' text, it does not depend on the session's time zone.
  hashOf: (columns) => sql`(hash_record(row(${columns})) & 2147483647)`,

  clock({ type }, ago) {
    const instant = sql`(clock_timestamp() - interval '${seconds(ago)} seconds')`;
    return type === "timestamp with time zone" ? instant : sql`(${instant} at time zone 'UTC')`;
  },
  timeIn: ({ name }, later) =>
    later === 0 ? sql.id(name) : sql`(${sql.id(name)} + interval '${seconds(later)} seconds')`,

  exactText: ({ type }, name) =>
    type === "timestamp with time zone"
      ? sql`case when isfinite(${name}) then (${name} at time zone 'UTC')::text || ' UTC' else ${name}::text end`
      : sql`${name}::text`,
  fromExactText: (_column, text) => text,
  rowStamp: sql`xmin::text::bigint`,
  foreignKeysTo: (table) => sql`
    select f.conname::text as name, n.nspname || '.' || c.relname as child, own.attname::text as own,
      referred.attname::text as referred, f.confdeltype not in ('a', 'r') as cascades,
      f.confupdtype in ('n', 'd') as clears
    from pg_constraint f join pg_class c on c.oid = f.conrelid join pg_namespace n on n.oid = c.relnamespace
      cross join unnest(f.conkey, f.confkey) k(own, referred)
      join pg_attribute own on own.attrelid = f.conrelid and own.attnum = k.own
      join pg_attribute referred on referred.attrelid = f.confrelid and referred.attnum = k.referred
    where f.contype = 'f' and f.confrelid = ${table.name}::regclass and not (c.relispartition and f.conparentid <> 0)`,

  prunesBySingleColumn: true,
  // The server would spend minutes compiling the query to machine code.
  beforeLongQuery: sql`set local jit = off`,
  // A partition counts as a view of its parent, and a rule as a trigger.
  definitions: (names) => sql`
    with named as (select oid, lower(relname) as name, relkind from pg_class where lower(relname) in (${names})),
      bodies as not materialized (
        select oid, lower(proname) as name, pronamespace,
          case when prosrc = '' then pg_get_functiondef(oid) else prosrc end as text from pg_proc)
    select name, 'view' as kind, pg_get_viewdef(oid) as text, '' as events from named where relkind = 'v'
    union all select name, 'view', 'from ' || inhparent::regclass::text, '' from named join pg_inherits on inhrelid = named.oid
    union all select name, 'routine', text, '' from bodies
      where name in (${names}) and pronamespace <> 'pg_catalog'::regnamespace
    union all select named.name, 'trigger', bodies.text, pg_get_triggerdef(t.oid)
      from named join pg_trigger t on t.tgrelid = named.oid and not t.tgisinternal join bodies on bodies.oid = t.tgfoid
    union all select name, 'trigger', pg_get_ruledef(r.oid), pg_get_ruledef(r.oid)
      from named join pg_rewrite r on r.ev_class = named.oid and r.rulename <> '_RETURN'`,
  replication: sql`
    select (pg_current_wal_flush_lsn() - '0/0')::text as written, application_name as name,
      (replay_lsn - '0/0')::text as replayed, pid is not null and state is null as "isHidden"
    from (select) as one left join pg_stat_replication on true order by replay_lsn`,
  openTransactions: async (database, watched) =>
    (await import("./postgres-open-transactions.ts")).openTransactions(database, watched),
  numbering: (_, { sequence }) => sql`select pg_relation_filenode(${sequence ?? null}::regclass)::text as id`,
  async lastDrawn(database, _, { sequence }) {
    if (!sequence) return undefined;
    // pg_sequence_last_value() would lock the sequence as a writer does.
    const [may] = await database.sql`select 1 where has_sequence_privilege(${sequence}::regclass, 'select')`;
    return may && sql`select (last_value - (not is_called)::integer)::text as "last" from ${sql.raw(sequence)}`;
  },
  identity: sql`select extract(epoch from pg_postmaster_start_time())::text as started, current_database(), current_schema()`,
  tableNames: sql`select tablename::text as name from pg_tables where schemaname = current_schema()`,

  // An index of a table that others inherit from does not cover their rows, which a query of it returns too.
  indexedColumns: (database, table) => database.sql<IndexedColumn>`
    select case when i.indisprimary then 'PRIMARY' else i.indexrelid::text end as "index", a.attname as "column",
      (not o.collisdeterministic and o.oid <> i.indcollation[k.place - 1]) is true as "admitsTies"
    from pg_index i join pg_class c on c.oid = i.indrelid
      cross join unnest(i.indkey) with ordinality k(attnum, place)
      left join pg_attribute a on a.attrelid = c.oid and a.attnum = k.attnum
      left join pg_collation o on o.oid = a.attcollation
    where c.oid = ${table.name}::regclass and i.indisunique and i.indisvalid and i.indpred is null
      and k.place <= i.indnkeyatts and not (c.relkind = 'r' and exists (select from pg_inherits where inhparent = c.oid))
    order by k.place`,

  // Their rows are read through the parent, since an account may have no rights to a partition itself.
  async rangePartitions(database, table, _name, filter) {
    const children = await database.sql<{ name: string; test: string; other: boolean }>`
      select i.inhrelid::regclass::text as name, i.inhrelid = p.partdefid as other,
        coalesce(pg_get_partition_constraintdef(i.inhrelid), 'true') as test
      from pg_partitioned_table p join pg_inherits i on i.inhparent = p.partrelid
      where p.partrelid = ${table.name}::regclass and p.partstrat = 'r' order by i.inhrelid`;
    return children.map(({ name, test, other }) => ({
      name,
      from: sql`${sql.raw(table.name)} ${filter} and (${sql.raw(test)})`,
      isDefault: other,
    }));
  },

  whyNotDurable: ({ name }) =>
    `Table ${name}, or a partition of it, is UNLOGGED. A crash of the server would empty that and keep the ` +
    "checkpoint, so rows would be lost. Run: ALTER TABLE … SET LOGGED",

  useSchema({ searchParams }, schema) {
    searchParams.set("options", `${searchParams.get("options") ?? ""} -csearch_path=${schema}`.trim());
    return { drop: sql`drop schema ${sql.id(schema)} cascade` };
  },
};
