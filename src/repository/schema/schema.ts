import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { sql } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import { BatchError, DatabaseError, messageOf } from "../../errors/errors.ts";
import { statementsOf, type Migration } from "./changes.ts";
import { ddlOf, DEFAULT_TABLE_PREFIX, parsePrefix, qualify, versionTable, type Ddl, type Namespace } from "./tables.ts";
import { repositoryTables, targetTables } from "./version-2.ts";
import { REPOSITORY_SUBJECTS, TARGET_SUBJECTS } from "./version-3/index.ts";
import { withPrimaryKeys } from "./version-3/primary-keys.ts";

/** Tables that are versioned together. */
export interface Schema {
  /** The table whose one row holds the version, which also stands for the format of what is stored. */
  readonly versionTable: string;
  /** The first makes {@link FIRST_VERSION}, and each other the next version. A released one never changes: add another. */
  readonly migrations: readonly Migration[];
}

/** The version of release 0.1.0. Version 1 was never released. */
const FIRST_VERSION = 2;

export const REPOSITORY_SCHEMA: Schema = {
  versionTable: "SCHEMA",
  migrations: [repositoryTables, inTurn(REPOSITORY_SUBJECTS)],
};

/** The tables in a business database that steps write to. */
export const TARGET_SCHEMA: Schema = {
  versionTable: "TARGET_SCHEMA",
  migrations: [targetTables, inTurn(TARGET_SUBJECTS)],
};

function inTurn(subjects: readonly Migration[]): Migration {
  return (ddl) => subjects.flatMap((subject) => subject(ddl));
}

export function latestVersion({ migrations }: Schema): number {
  return FIRST_VERSION + migrations.length - 1;
}

/** The changes from one version to another, where 0 means no tables. Each migration ends by recording its version. */
function migrate(schema: Schema, plain: Ddl, from: number, to = latestVersion(schema)): ReturnType<Migration> {
  const ddl = to > FIRST_VERSION ? withPrimaryKeys(plain) : plain;
  const name = ddl.qualified(schema.versionTable);
  return schema.migrations.flatMap((migration, index) => {
    const version = FIRST_VERSION + index;
    if (version <= from || version > to) return [];
    if (index > 0) return [...migration(ddl), `UPDATE ${name} SET VERSION = ${version}`];
    return [
      ...migration(ddl),
      versionTable(ddl, schema.versionTable),
      `INSERT INTO ${name} (VERSION, REPOSITORY_ID) VALUES (${version}, ${ddl.types.randomId})`,
    ];
  });
}

interface SchemaOptions {
  readonly tablePrefix?: string | undefined;
  /** Gives the tables of a business database that steps write to, in place of the repository's. */
  readonly target?: boolean | undefined;
  /** Gives the upgrade of tables that have this schema version. */
  readonly from?: number | undefined;
}

/** The SQL that creates or upgrades the repository's tables, for an administrator to run where the job's account may not. */
export function repositorySchema(dialect: DialectName, options: SchemaOptions = {}): string {
  const ddl = ddlOf(dialectOf({ dialect }), parsePrefix(options.tablePrefix ?? DEFAULT_TABLE_PREFIX));
  const schema = options.target ? TARGET_SCHEMA : REPOSITORY_SCHEMA;
  const { from } = options;
  if (from !== undefined && !schema.migrations[from - FIRST_VERSION]) {
    throw new RangeError(
      `The schema versions are ${FIRST_VERSION} to ${latestVersion(schema)}, and ${from} is none of them.`,
    );
  }
  const statements = statementsOf(migrate(schema, ddl, from ?? 0));
  const script = dialectOf({ dialect }).hasTransactionalDdl ? ["BEGIN", ...statements, "COMMIT"] : statements;
  return script.map((statement) => `${statement};\n`).join("\n");
}

export interface Installation {
  readonly namespace: Namespace;
  readonly version: number;
  /** Tells this repository from any other, even one with the same ids in it. */
  readonly id: string;
  /** The earlier version that the tables had when they were found. */
  readonly upgradedFrom?: number | undefined;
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
        `${latestVersion(schema)}. They were opened only for reading. Running a job there upgrades them, and so ` +
        `does the SQL that "${schemaCommand(database, schema, wanted, found.version)}" prints.`,
    );
  }
  try {
    return await database.transaction(async (tx) => {
      const dialect = dialectOf(database);
      await dialect.schema.lock?.(tx, wanted.schema);
      const { namespace, version } = await inspect(tx, schema, wanted);
      const changes = migrate(schema, ddlOf(dialect, namespace), version);
      for (const statement of statementsOf(changes, await alreadyMade(tx, schema, namespace))) {
        tx.defer(sql.raw(statement));
      }
      return { ...(await inspect(tx, schema, wanted)), upgradedFrom: found.version || undefined };
    });
  } catch (cause) {
    if (!(cause instanceof DatabaseError) || cause.kind !== "fatal") throw cause;
    const advice = /already exists/.test(cause.message)
      ? "If those tables are another program's, such as Spring Batch's, choose a different table prefix."
      : `Have an administrator run the SQL that "${schemaCommand(database, schema, wanted, found.version)}" prints.`;
    const verb = found.version === 0 ? "set up" : "upgrade";
    const message = `Cannot ${verb} Batchwright's tables in ${database.driver.location}: ${messageOf(cause)}. ${advice}`;
    throw new BatchError("SCHEMA_NOT_INSTALLED", message, { cause });
  }
}

function schemaCommand({ dialect }: Database, schema: Schema, namespace: Namespace, from: number): string {
  const prefix = (namespace.schema === undefined ? "" : `${namespace.schema}.`) + namespace.prefix;
  return [
    `batchwright schema ${dialect}`,
    schema === TARGET_SCHEMA ? " --target" : "",
    prefix === DEFAULT_TABLE_PREFIX ? "" : ` --table-prefix ${prefix}`,
    from === 0 ? "" : ` --from ${from}`,
  ].join("");
}

/**
 * What a migration need not make. One database may hold a repository and be another's business database, and the two
 * have some tables in common. An administrator, or a process that was killed, may also have done part of the work.
 */
async function alreadyMade(tx: DatabaseTransaction, schema: Schema, namespace: Namespace): Promise<Set<string>> {
  const dialect = dialectOf(tx.driver);
  const found = dialect.schema.madeBefore ? await tx.query(dialect.schema.madeBefore(namespace.schema)) : [];
  const made = new Set(found.map(({ name }) => String(name).toLowerCase()));
  const other = schema === TARGET_SCHEMA ? REPOSITORY_SCHEMA : TARGET_SCHEMA;
  const { version } = await inspect(tx, other, namespace);
  statementsOf(migrate(other, ddlOf(dialect, namespace), 0, version), made);
  return made;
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
