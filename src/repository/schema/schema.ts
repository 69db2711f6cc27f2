import type { Database } from "../../database/database.ts";
import { BatchError, DatabaseError, messageOf } from "../../errors/errors.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import { OUR_MARK } from "./ddl.ts";
import { REPOSITORY_SCHEMA, TARGET_SCHEMA, type Schema } from "./migrations.ts";
import { DEFAULT_TABLE_PREFIX, parsePrefix, qualify, type Namespace } from "./tables.ts";

export interface SchemaOptions {
  readonly tablePrefix?: string | undefined;
  /** Gives the tables of a business database that steps write to, in place of the repository's. */
  readonly target?: boolean | undefined;
}

/** The SQL that creates the repository's tables, for an administrator to run where the job's account may not. */
export function repositorySchema(dialect: DialectName, options: SchemaOptions = {}): string {
  const namespace = parsePrefix(options.tablePrefix ?? DEFAULT_TABLE_PREFIX);
  const { migrations } = options.target ? TARGET_SCHEMA : REPOSITORY_SCHEMA;
  const statements = migrations.flatMap((migration) => migration(dialect, namespace));
  const script = dialect === "mysql" ? statements : ["BEGIN", ...statements, "COMMIT"];
  return script.map((statement) => `${statement};\n`).join("\n");
}

export interface Installation {
  readonly namespace: Namespace;
  readonly version: number;
  /** Tells this repository from any other, even one with the same ids in it. */
  readonly id: string;
}

/** Finds the tables, and creates or upgrades them if need be. Many processes may do so at once. */
export async function installSchema(
  database: Database,
  schema: Schema,
  wanted: Namespace,
  {
    create = true,
    upgrade = true,
  }: { readonly create?: boolean | undefined; readonly upgrade?: boolean | undefined } = {},
): Promise<Installation> {
  const found = await inspect(database, database.dialect, schema, wanted);
  if (found.version === schema.migrations.length) return found;
  if (found.version === 0 && !create) {
    throw new BatchError("NO_REPOSITORY", `There are no ${wanted.prefix} tables in ${database.driver.location}.`);
  }
  if (found.version > 0 && !upgrade) {
    throw new BatchError(
      "SCHEMA_NOT_INSTALLED",
      `The tables in ${database.driver.location} have schema version ${found.version}, and this Batchwright needs ` +
        `${schema.migrations.length}. They were opened only for reading. Running a job there upgrades them.`,
    );
  }
  try {
    return await database.transaction(async (tx) => {
      await lockSchema(tx, database.dialect, wanted);
      const { namespace, version } = await inspect(tx, database.dialect, schema, wanted);
      const statements = schema.migrations
        .slice(version)
        .flatMap((migration) => migration(database.dialect, namespace));
      const isDone = await (database.dialect === "mysql"
        ? doneBefore(tx, namespace)
        : doneByOther(tx, database.dialect, schema, namespace));
      for (const statement of statements) if (!isDone(statement)) tx.defer(sql.raw(statement));
      return inspect(tx, database.dialect, schema, wanted);
    });
  } catch (cause) {
    if (!(cause instanceof DatabaseError) || cause.kind !== "fatal") throw cause;
    const advice = /already exists/.test(cause.message)
      ? "If those tables are another program's, such as Spring Batch's, choose a different table prefix."
      : `Have an administrator run the SQL that "batchwright schema ${database.dialect}${schema === TARGET_SCHEMA ? " --target" : ""}" prints.`;
    const message = `Cannot set up Batchwright's tables in ${database.driver.location}: ${messageOf(cause)}. ${advice}`;
    throw new BatchError("SCHEMA_NOT_INSTALLED", message, { cause });
  }
}

interface Queryable {
  query(query: Sql): Promise<Row[]>;
}

/** Makes all who would change the tables take turns. On SQLite, the transaction itself is the lock. */
async function lockSchema(tx: Queryable, dialect: DialectName, namespace: Namespace): Promise<void> {
  if (dialect === "postgres") await tx.query(sql`select pg_advisory_xact_lock(hashtext('batchwright'))`);
  if (dialect !== "mysql") return;
  const [lock] = await tx.query(sql`select get_lock(concat('batchwright ', crc32(${homeOf(namespace)})), 30) as held`);
  if (lock?.held !== 1) throw new DatabaseError("conflict", undefined, "Another process is creating the tables.");
}

/** On MySQL each statement commits by itself, so a process that was killed may have left a part of a migration. */
async function doneBefore(tx: Queryable, namespace: Namespace): Promise<(statement: string) => boolean> {
  const isHere = sql`table_schema = ${homeOf(namespace)}`;
  const made = await tx.query(sql`
    select table_name as name from information_schema.tables where ${isHere} and table_comment = ${OUR_MARK}
    union all select index_name from information_schema.statistics where ${isHere}`);
  const names = new Set(made.map(({ name }) => String(name).toLowerCase()));
  return (statement) => names.has(/^create (?:table|index) (?:\S+\.)?(\w+)/.exec(statement.toLowerCase())?.[1] ?? "");
}

/** One database may hold a repository and be another's business database. The two have some tables in common. */
async function doneByOther(
  tx: Queryable,
  dialect: DialectName,
  schema: Schema,
  namespace: Namespace,
): Promise<(statement: string) => boolean> {
  const other = schema === TARGET_SCHEMA ? REPOSITORY_SCHEMA : TARGET_SCHEMA;
  const { version } = await inspect(tx, dialect, other, namespace);
  const done = other.migrations.slice(0, version).flatMap((migration) => migration(dialect, namespace));
  return (statement) => done.includes(statement);
}

/** The MySQL database that holds the tables. */
function homeOf({ schema }: Namespace): Sql {
  return schema === undefined ? sql`database()` : sql`${schema}`;
}

/** Where the tables are and at which version, which is 0 if they are not there. */
export async function inspect(
  source: Queryable,
  dialect: DialectName,
  schema: Schema,
  wanted: Namespace,
): Promise<Installation> {
  const [place] = await source.query(locate(dialect, wanted, schema.versionTable));
  const namespace = { ...wanted, schema: typeof place?.schema === "string" ? place.schema : undefined };
  if (!place?.found) return { namespace, version: 0, id: "" };

  const [row] = await source.query(
    sql`select version as version, repository_id as id from ${qualify(namespace, schema.versionTable)}`,
  );
  const version = Number(row?.version ?? 0);
  if (version <= schema.migrations.length) return { namespace, version, id: String(row?.id) };
  throw new BatchError(
    "SCHEMA_TOO_NEW",
    `The repository has schema version ${version}, and this Batchwright knows up to ${schema.migrations.length}. Upgrade it.`,
  );
}

/** Asks for the schema in which the tables are, or would be made, and whether they are there. */
function locate(dialect: DialectName, { schema, prefix }: Namespace, table: string): Sql {
  const name = (prefix + table).toLowerCase();
  if (dialect === "sqlite") return sql`select count(*) as found from sqlite_schema where lower(name) = ${name}`;
  if (dialect === "mysql") {
    return sql`
      select ${schema ?? null} as "schema", count(*) as found from information_schema.tables
      where table_schema = ${homeOf({ schema, prefix })} and table_name = ${prefix + table}`;
  }
  // This reads the catalogue as a table. The cached look-ups could miss what was created while we waited for the lock.
  const path = schema === undefined ? sql`current_schemas(false)` : sql`array[${schema}::name]`;
  return sql`
    select path.name as schema, c.oid is not null as found
    from unnest(${path}) with ordinality as path (name, rank)
    left join pg_namespace n on n.nspname = path.name
    left join pg_class c on c.relnamespace = n.oid and c.relname = ${name}
    order by found desc, path.rank limit 1`;
}
