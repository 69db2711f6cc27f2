import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { sql } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import { BatchError, DatabaseError, messageOf } from "../../errors/errors.ts";
import { ddlOf, DEFAULT_TABLE_PREFIX, parsePrefix, qualify, type Ddl, type Namespace } from "./tables.ts";
import { repositoryTables, targetTables } from "./version-2.ts";

/** Tables that are versioned together. */
export interface Schema {
  /** The table whose one row holds the version, which also stands for the format of what is stored. */
  readonly versionTable: string;
  /** The first makes {@link FIRST_VERSION}, and each other the next version. A released one never changes: add another. */
  readonly migrations: readonly ((ddl: Ddl) => string[])[];
}

/** The version of release 0.1.0. Version 1 was never released. */
const FIRST_VERSION = 2;

export const REPOSITORY_SCHEMA: Schema = { versionTable: "SCHEMA", migrations: [repositoryTables] };

/** The tables in a business database that steps write to. */
export const TARGET_SCHEMA: Schema = { versionTable: "TARGET_SCHEMA", migrations: [targetTables] };

function latestVersion({ migrations }: Schema): number {
  return FIRST_VERSION + migrations.length - 1;
}

/** The statements from one version to another, where 0 means no tables. Each migration ends by recording its version. */
function migrate(schema: Schema, ddl: Ddl, from = 0, to = latestVersion(schema)): string[] {
  const { versionTable, migrations } = schema;
  return migrations.flatMap((migration, index) => {
    const version = FIRST_VERSION + index;
    if (version <= from || version > to) return [];
    const name = ddl.qualified(versionTable);
    if (index > 0) return [...migration(ddl), `UPDATE ${name} SET VERSION = ${version}`];
    return [
      ...migration(ddl),
      ddl.table(versionTable, ddl.number("VERSION"), ddl.hex("REPOSITORY_ID")),
      `INSERT INTO ${name} (VERSION, REPOSITORY_ID) VALUES (${version}, ${ddl.types.randomId})`,
    ];
  });
}

interface SchemaOptions {
  readonly tablePrefix?: string | undefined;
  /** Gives the tables of a business database that steps write to, in place of the repository's. */
  readonly target?: boolean | undefined;
}

/** The SQL that creates the repository's tables, for an administrator to run where the job's account may not. */
export function repositorySchema(dialect: DialectName, options: SchemaOptions = {}): string {
  const ddl = ddlOf(dialectOf({ dialect }), parsePrefix(options.tablePrefix ?? DEFAULT_TABLE_PREFIX));
  const statements = migrate(options.target ? TARGET_SCHEMA : REPOSITORY_SCHEMA, ddl);
  const script = dialectOf({ dialect }).hasTransactionalDdl ? ["BEGIN", ...statements, "COMMIT"] : statements;
  return script.map((statement) => `${statement};\n`).join("\n");
}

interface Installation {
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
  { create = true, upgrade = true }: Partial<Record<"create" | "upgrade", boolean | undefined>> = {},
): Promise<Installation> {
  const found = await inspect(database, schema, wanted);
  if (found.version === latestVersion(schema)) return found;
  if (found.version === 0 && !create) {
    throw new BatchError("NO_REPOSITORY", `There are no ${wanted.prefix} tables in ${database.driver.location}.`);
  }
  if (found.version > 0 && !upgrade) {
    throw new BatchError(
      "SCHEMA_NOT_INSTALLED",
      `The tables in ${database.driver.location} have schema version ${found.version}, and this Batchwright needs ` +
        `${latestVersion(schema)}. They were opened only for reading. Running a job there upgrades them.`,
    );
  }
  try {
    return await database.transaction(async (tx) => {
      const dialect = dialectOf(database);
      await dialect.schema.lock?.(tx, wanted.schema);
      const { namespace, version } = await inspect(tx, schema, wanted);
      const isDone = await alreadyDone(tx, schema, namespace);
      for (const statement of migrate(schema, ddlOf(dialect, namespace), version)) {
        if (!isDone(statement)) tx.defer(sql.raw(statement));
      }
      return inspect(tx, schema, wanted);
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

/**
 * Tells which statements need not run. One database may hold a repository and be another's business database, and the two
 * have some tables in common. Where each statement commits by itself, a killed process may also have left part of its work.
 */
async function alreadyDone(
  tx: DatabaseTransaction,
  schema: Schema,
  namespace: Namespace,
): Promise<(statement: string) => boolean> {
  const dialect = dialectOf(tx.driver);
  if (dialect.schema.madeBefore) {
    const made = await tx.query(dialect.schema.madeBefore(namespace.schema));
    const names = new Set(made.map(({ name }) => String(name).toLowerCase()));
    return (statement) => names.has(/^create (?:table|index) (?:\S+\.)?(\w+)/.exec(statement.toLowerCase())?.[1] ?? "");
  }
  const other = schema === TARGET_SCHEMA ? REPOSITORY_SCHEMA : TARGET_SCHEMA;
  const { version } = await inspect(tx, other, namespace);
  const done = migrate(other, ddlOf(dialect, namespace), 0, version);
  return (statement) => done.includes(statement);
}

/** Where the tables are and at which version, which is 0 if they are not there. */
export async function inspect(
  source: Pick<DatabaseTransaction, "driver" | "query">,
  schema: Schema,
  wanted: Namespace,
): Promise<Installation> {
  const { driver } = source;
  const [place] = await source.query(
    dialectOf(driver).schema.locate(wanted.schema, wanted.prefix + schema.versionTable),
  );
  const namespace = { ...wanted, schema: typeof place?.schema === "string" ? place.schema : undefined };
  if (!place?.found) return { namespace, version: 0, id: "" };

  const [row] = await source.query(
    sql`select version as version, repository_id as id from ${qualify(namespace, schema.versionTable)}`,
  );
  const version = Number(row?.version ?? 0);
  const found = `The tables in ${driver.location} have schema version ${version}`;
  if (version > latestVersion(schema)) {
    throw new BatchError(
      "SCHEMA_TOO_NEW",
      `${found}, and this Batchwright knows up to ${latestVersion(schema)}. Upgrade it.`,
    );
  }
  if (version > 0 && version < FIRST_VERSION) {
    throw new BatchError(
      "SCHEMA_NOT_INSTALLED",
      `${found}, which is older than the first release. Run a job there with Batchwright 0.1.0, which upgrades them.`,
    );
  }
  return { namespace, version, id: String(row?.id) };
}
