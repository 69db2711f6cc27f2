import type { Database } from "../database/database.ts";
import { BatchError, DatabaseError, messageOf } from "../domain/errors.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { DialectName } from "../domain/transaction.ts";
import { MIGRATIONS } from "./migrations.ts";
import { DEFAULT_TABLE_PREFIX, parsePrefix, tablesIn, type Namespace } from "./tables.ts";

/** The SQL that creates the repository's tables, for an administrator to run where the job's account may not. */
export function repositorySchema(dialect: DialectName, options: { readonly tablePrefix?: string } = {}): string {
  const namespace = parsePrefix(options.tablePrefix ?? DEFAULT_TABLE_PREFIX);
  const statements = MIGRATIONS.flatMap((migration) => migration(dialect, namespace));
  return ["BEGIN", ...statements, "COMMIT"].map((statement) => `${statement};\n`).join("\n");
}

export interface Installation {
  readonly namespace: Namespace;
  readonly version: number;
  /** Tells this repository from any other, even one with the same ids in it. */
  readonly id: string;
}

/** Finds the tables, and creates or upgrades them if need be. Many processes may do so at once. */
export async function installSchema(database: Database, wanted: Namespace, create: boolean): Promise<Installation> {
  const found = await inspect(database, database.dialect, wanted);
  if (found.version === MIGRATIONS.length) return found;
  if (found.version === 0 && !create) {
    throw new BatchError("NO_REPOSITORY", `There are no ${wanted.prefix} tables in ${database.driver.location}.`);
  }
  try {
    return await database.transaction(async (tx) => {
      // On SQLite, the transaction itself is the lock.
      if (database.dialect === "postgres") await tx.query(sql`select pg_advisory_xact_lock(hashtext('batchwright'))`);
      const { namespace, version } = await inspect(tx, database.dialect, wanted);
      for (const migration of MIGRATIONS.slice(version)) {
        for (const statement of migration(database.dialect, namespace)) tx.defer(sql.raw(statement));
      }
      return inspect(tx, database.dialect, wanted);
    });
  } catch (cause) {
    if (!(cause instanceof DatabaseError) || cause.kind !== "fatal") throw cause;
    const advice = /already exists/.test(cause.message)
      ? "If those tables are another program's, such as Spring Batch's, choose a different table prefix."
      : `Have an administrator run the SQL that "batchwright schema ${database.dialect}" prints.`;
    const message = `Cannot set up the repository in ${database.driver.location}: ${messageOf(cause)}. ${advice}`;
    throw new BatchError("SCHEMA_NOT_INSTALLED", message, { cause });
  }
}

interface Queryable {
  query(query: Sql): Promise<Row[]>;
}

async function inspect(source: Queryable, dialect: DialectName, wanted: Namespace): Promise<Installation> {
  const [place] = await source.query(locate(dialect, wanted));
  const namespace = { ...wanted, schema: typeof place?.schema === "string" ? place.schema : undefined };
  if (!place?.found) return { namespace, version: 0, id: "" };

  const [row] = await source.query(
    sql`select version as version, repository_id as id from ${tablesIn(namespace).schema}`,
  );
  const version = Number(row?.version);
  if (version <= MIGRATIONS.length) return { namespace, version, id: String(row?.id) };
  throw new BatchError(
    "SCHEMA_TOO_NEW",
    `The repository has schema version ${version}, and this Batchwright knows up to ${MIGRATIONS.length}. Upgrade it.`,
  );
}

/** Asks for the schema in which the tables are, or would be made, and whether they are there. */
function locate(dialect: DialectName, { schema, prefix }: Namespace): Sql {
  const name = `${prefix}schema`.toLowerCase();
  if (dialect === "sqlite") return sql`select count(*) as found from sqlite_schema where lower(name) = ${name}`;
  // This reads the catalogue as a table. The cached look-ups could miss what was created while we waited for the lock.
  const path = schema === undefined ? sql`current_schemas(false)` : sql`array[${schema}::name]`;
  return sql`
    select path.name as schema, c.oid is not null as found
    from unnest(${path}) with ordinality as path (name, rank)
    left join pg_namespace n on n.nspname = path.name
    left join pg_class c on c.relnamespace = n.oid and c.relname = ${name}
    order by found desc, path.rank limit 1`;
}
