import { readFileSync } from "node:fs";
import { job, JobLauncher, openRepository, repositorySchema, tasklet } from "batchwright";
import { purge } from "batchwright/operations";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../src/database/database.ts";
import { installSchema, REPOSITORY_SCHEMA, TARGET_SCHEMA, type Schema } from "../../src/repository/schema/schema.ts";
import {
  describeMysql,
  describePostgres,
  onEachDatabase,
  onEachServer,
  testDatabase,
  type Dialect,
  type TestDatabase,
} from "../support/databases.ts";
import { privateServer } from "../support/private-server.ts";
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

const WITHOUT_KEYS = {
  sqlite: `select name from sqlite_schema t where type = 'table' and name like 'BATCH%'
    and not exists (select 1 from pragma_table_info(t.name) where pk)`,
  postgres: `select relname from pg_class c where relnamespace = current_schema()::regnamespace and relkind = 'r'
    and relname like 'batch%' and not exists (select from pg_index where indrelid = c.oid and indisprimary)`,
  mysql: `select table_name from information_schema.tables where table_schema = database() and table_name like 'BATCH%'
    except select table_name from information_schema.statistics where table_schema = database() and index_name = 'PRIMARY'`,
};

const KINDS = [
  ["repository", REPOSITORY_SCHEMA],
  ["business", TARGET_SCHEMA],
] as const;

const SIMPLE = job("simple", { steps: [tasklet("nothing", () => undefined)] });

const statementsIn = (script: string) => script.split(";\n").filter((statement) => statement.trim());

/** A database as release 0.1.0 left it. */
async function releasedDatabase(dialect: Dialect, name = "repository") {
  const database = await testDatabase(dialect);
  const dump = readFileSync(new URL(`../fixtures/0.1.0/${dialect}/${name}.sql`, import.meta.url), "utf8");
  for (const statement of statementsIn(dump)) await database.query(statement);
  return database;
}

async function catalogueOf(dialect: Dialect, { query }: TestDatabase) {
  const parts: unknown[] = [];
  for (const text of CATALOGUE[dialect]) parts.push(await query(text));
  return parts;
}

async function install({ url }: { url: string }, schema: Schema, options = {}) {
  const database = await openDatabase(url, {});
  onTestFinished(() => database.close());
  return installSchema(database, schema, { schema: undefined, prefix: "BATCH_" }, options);
}

onEachDatabase("the schema", (dialect) => {
  test.each(KINDS)("of a new %s database is that of release 0.1.0", async (name, schema) => {
    const [released, fresh] = [await releasedDatabase(dialect, name), await testDatabase(dialect)];

    const { version } = await install(fresh, { ...schema, migrations: schema.migrations.slice(0, 1) });

    expect(version).toBe(2);
    expect(await catalogueOf(dialect, fresh)).toEqual(await catalogueOf(dialect, released));
  });

  test.each(KINDS)(
    "of an upgraded %s database is that of a new one, with a key on each table",
    async (name, schema) => {
      const [released, fresh] = [await releasedDatabase(dialect, name), await testDatabase(dialect)];
      expect(await released.column(WITHOUT_KEYS[dialect])).not.toEqual([]);

      for (const database of [released, fresh]) await install(database, schema);

      expect(await released.column(WITHOUT_KEYS[dialect])).toEqual([]);
      expect(await catalogueOf(dialect, released)).toEqual(await catalogueOf(dialect, fresh));
    },
  );

  test("is upgraded by the printed SQL, which keeps the rows and a user's view of them", async () => {
    const { url, query } = await releasedDatabase(dialect);
    await query("create view watched as select * from batch_job_execution_params");
    const watched = () => query("select * from watched order by 1, 2");
    const before = await watched();
    await expect(openRepository(url, { upgrade: false })).rejects.toThrow(`"batchwright schema ${dialect} --from 2"`);

    const { stdout } = await testProject().cli(`schema ${dialect} --from 2`);
    for (const statement of statementsIn(stdout)) await query(statement);

    await (await openRepository(url, { upgrade: false })).close();
    expect(before).not.toEqual([]);
    expect(await watched()).toEqual(before);
  });

  test("is upgraded by a verb that only reads, which says so", async () => {
    const { url } = await releasedDatabase(dialect);

    const { stdout, stderr } = await testProject({}, { BATCHWRIGHT_DB: url }).cli("status");

    expect(stdout).toMatch(/load +STARTED/);
    expect(stderr).toMatch(/Upgraded .* from schema version 2/);
  });

  test.each(KINDS)("of a %s database shares its tables with the other kind", async (name, first) => {
    const second = first === TARGET_SCHEMA ? REPOSITORY_SCHEMA : TARGET_SCHEMA;
    const database = await releasedDatabase(dialect, name);

    const versions = [(await install(database, second)).version, (await install(database, first)).version];

    expect(versions).toEqual([3, 3]);
    expect(await database.column(WITHOUT_KEYS[dialect])).toEqual([]);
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

onEachServer("an upgrade", (dialect) => {
  test("keeps a primary key that an administrator has added", async () => {
    const database = await releasedDatabase(dialect, "business");
    await database.query("alter table batch_target_schema add primary key (version)");

    expect(await install(database, TARGET_SCHEMA)).toMatchObject({ version: 3 });
  });
});

describePostgres("a database that publishes all its tables", () => {
  test("lets a repository be purged", async () => {
    const { url, column } = await testDatabase("postgres");
    expect(await column("select puballtables from pg_publication")).toEqual([true]);
    await using repository = await openRepository(url);
    for (const day of ["mon", "tue"]) await new JobLauncher(repository).run(SIMPLE, { day });

    expect(await purge(repository, { olderThan: "0s" })).toMatchObject({ instances: 2 });

    expect(await column("select parameter_value from batch_job_execution_params")).toEqual([]);
  });
});

describeMysql("where each change of the schema commits by itself", () => {
  test("an upgrade that was cut short, halfway or before its last statement, is finished", async () => {
    const [released, fresh] = [await releasedDatabase("mysql"), await testDatabase("mysql")];
    await install(fresh, REPOSITORY_SCHEMA);
    const upgrade = statementsIn(repositorySchema("mysql", { from: 2 }));
    for (const statement of upgrade.slice(0, upgrade.length >> 1)) await released.query(statement);

    await install(released, REPOSITORY_SCHEMA);
    await released.query("update batch_schema set version = 2");
    await install(released, REPOSITORY_SCHEMA);

    expect(await catalogueOf("mysql", released)).toEqual(await catalogueOf("mysql", fresh));
  });

  test("a server that demands primary keys takes both kinds of tables", async () => {
    const server = await privateServer("mysql", ["--innodb-force-primary-key"]);
    await expect(server.query("create table keyless (n integer)")).rejects.toThrow(/requires a primary key/);

    for (const [, schema] of KINDS) expect(await install(server, schema)).toMatchObject({ version: 3 });
  });
});
