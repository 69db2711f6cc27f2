import type { Ddl } from "./ddl.ts";
import { repositoryTables, targetTables } from "./version-2.ts";

/** Tables that are versioned together. */
export interface Schema {
  /** The table whose one row holds the version, which also stands for the format of what is stored. */
  readonly versionTable: string;
  /** The first makes {@link FIRST_VERSION}, and each other the next version. A released one never changes: add another. */
  readonly migrations: readonly ((ddl: Ddl) => string[])[];
}

/** The version of release 0.1.0. Version 1 was never released. */
export const FIRST_VERSION = 2;

export const REPOSITORY_SCHEMA: Schema = { versionTable: "SCHEMA", migrations: [repositoryTables] };

/** The tables in a business database that steps write to. */
export const TARGET_SCHEMA: Schema = { versionTable: "TARGET_SCHEMA", migrations: [targetTables] };

export function latestVersion({ migrations }: Schema): number {
  return FIRST_VERSION + migrations.length - 1;
}

/** The statements from one version to another, where 0 means no tables. Each migration ends by recording its version. */
export function migrate(schema: Schema, ddl: Ddl, from = 0, to = latestVersion(schema)): string[] {
  const { versionTable, migrations } = schema;
  return migrations.flatMap((migration, index) => {
    const version = FIRST_VERSION + index;
    if (version <= from || version > to) return [];
    const name = ddl.name(versionTable);
    if (index > 0) return [...migration(ddl), `UPDATE ${name} SET VERSION = ${version}`];
    return [
      ...migration(ddl),
      ddl.table(versionTable, `VERSION ${ddl.bigint} NOT NULL`, `REPOSITORY_ID ${ddl.varchar(32)} NOT NULL`),
      `INSERT INTO ${name} (VERSION, REPOSITORY_ID) VALUES (${version}, ${ddl.randomId})`,
    ];
  });
}
