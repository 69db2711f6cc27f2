import { readFileSync } from "node:fs";
import { openRepository } from "batchwright";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../src/database/database.ts";
import { installSchema, REPOSITORY_SCHEMA, TARGET_SCHEMA, type Schema } from "../../src/repository/schema/schema.ts";
import { onEachDatabase, testDatabase, type TestDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

/** Queries of all that the catalogue says of our tables, without the name of the schema that they are in. */
const CATALOGUE = {
  sqlite: ["select sql from sqlite_schema where upper(name) like 'BATCH%' order by name"],
  postgres: [
    `select table_name, column_name, data_type, character_maximum_length, is_nullable, column_default
      from information_schema.columns where table_schema = current_schema() and table_name like 'batch%'
      order by table_name, ordinal_position`,
    `select replace(indexdef, schemaname || '.', '') as def from pg_indexes
      where schemaname = current_schema() and tablename like 'batch%' order by indexname`,
    `select conname, pg_get_constraintdef(oid) as def from pg_constraint
      where connamespace = current_schema()::regnamespace and conname like 'batch%' order by conname`,
  ],
  mysql: [
    `select table_name, column_name, column_type, collation_name, is_nullable, column_default, extra
      from information_schema.columns where table_schema = database() and table_name like 'BATCH%'
      order by table_name, ordinal_position`,
    `select table_name, index_name, column_name, sub_part, non_unique from information_schema.statistics
      where table_schema = database() and table_name like 'BATCH%' order by table_name, index_name, seq_in_index`,
    `select table_name, referenced_table_name from information_schema.referential_constraints
      where constraint_schema = database() order by table_name`,
  ],
};

async function install({ url }: TestDatabase, schema: Schema, options = {}) {
  const database = await openDatabase(url, {});
  onTestFinished(() => database.close());
  return installSchema(database, schema, { schema: undefined, prefix: "BATCH_" }, options);
}

onEachDatabase("the schema", (dialect) => {
  test.each([
    ["repository", REPOSITORY_SCHEMA],
    ["business", TARGET_SCHEMA],
  ])("of a new %s database is that of release 0.1.0", async (name, schema) => {
    const [released, fresh] = [await testDatabase(dialect), await testDatabase(dialect)];
    const dump = readFileSync(new URL(`../fixtures/0.1.0/${dialect}/${name}.sql`, import.meta.url), "utf8");
    for (const statement of dump.split(";\n")) if (statement.trim()) await released.query(statement);

    const { version } = await install(fresh, { ...schema, migrations: schema.migrations.slice(0, 1) });

    expect(version).toBe(2);
    for (const query of CATALOGUE[dialect]) expect(await fresh.query(query)).toEqual(await released.query(query));
  });

  test("is upgraded once by a later migration, unless it is opened only for reading", async () => {
    const database = await testDatabase(dialect);
    const { id, version } = await install(database, TARGET_SCHEMA);
    const later: Schema = {
      ...TARGET_SCHEMA,
      migrations: [...TARGET_SCHEMA.migrations, ({ table, optional }) => [table("LATER", optional.number("N"))]],
    };

    await expect(install(database, later, { upgrade: false })).rejects.toThrow(/opened only for reading/);
    expect(await database.column("select version from batch_target_schema")).toEqual([version]);
    for (const _ of [1, 2]) expect(await install(database, later)).toMatchObject({ id, version: version + 1 });
    expect(await database.column("select n from batch_later")).toEqual([]);
  });

  test("is not created by a read-only server, and is refused at version 1, which no release wrote", async () => {
    const { url, query, column } = await testDatabase(dialect);
    const project = testProject({}, { BATCHWRIGHT_DB: url });
    await expect(project.start("serve --read-only --port 0").printed(/http:/)).rejects.toThrow(/No job has run there/);
    await query("create table BATCH_SCHEMA (version integer, repository_id text)");
    await query("insert into BATCH_SCHEMA values (1, 'id')");

    await expect(openRepository(url)).rejects.toThrow(/schema version 1, .* Run a job there with Batchwright 0\.1\.0/);
    expect(await column("select version from BATCH_SCHEMA")).toEqual([1]);
  });
});
