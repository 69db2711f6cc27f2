import { primaryKeyOf, type Change } from "../changes.ts";
import { versionTable, type Ddl } from "../tables.ts";
import { repositoryTables } from "../version-2.ts";

// Logical replication, and many managed servers, need a primary key on every table. Version 2 has three without one.

const KEYS: Readonly<Record<string, string>> = {
  JOB_EXECUTION_PARAMS: "PRIMARY KEY (JOB_EXECUTION_ID, PARAMETER_NAME)",
  SCHEMA: "PRIMARY KEY (REPOSITORY_ID)",
  TARGET_SCHEMA: "PRIMARY KEY (REPOSITORY_ID)",
};

/** Makes those tables with their keys, for a server that would refuse them as version 2 has them. */
export function withPrimaryKeys(ddl: Ddl): Ddl {
  return { ...ddl, table: (table, ...columns) => ddl.table(table, ...columns, KEYS[table] ?? []) };
}

export function repositoryKeys(ddl: Ddl): Change[] {
  const params = ddl.qualified("JOB_EXECUTION_PARAMS");
  const definition = repositoryTables(ddl).filter((statement) => statement.includes(` ${params} (`));
  return [addKey(ddl, "JOB_EXECUTION_PARAMS", definition), addKey(ddl, "SCHEMA", [versionTable(ddl, "SCHEMA")])];
}

export function targetKeys(ddl: Ddl): Change[] {
  return [addKey(ddl, "TARGET_SCHEMA", [versionTable(ddl, "TARGET_SCHEMA")])];
}

/** `definition` makes the table, with its key, and its indexes. */
function addKey({ qualified, types }: Ddl, table: string, definition: readonly string[]): Change {
  const [name, copy] = [qualified(table), qualified(`${table}_COPY`)];
  // A table that is built anew is copied back, since renaming one fails while a user's view refers to the missing name.
  const statements = types.cannotAddPrimaryKey
    ? [
        `CREATE TABLE ${copy} AS SELECT * FROM ${name}`,
        `DROP TABLE ${name}`,
        ...definition,
        `INSERT INTO ${name} SELECT * FROM ${copy}`,
        `DROP TABLE ${copy}`,
      ]
    : [`ALTER TABLE ${name} ADD ${KEYS[table]}`];
  return { makes: [primaryKeyOf(name)], statements };
}
