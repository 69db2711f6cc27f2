import type { Transaction } from "batchwright";
import { connectionOf } from "batchwright/sql";
import type { Database } from "better-sqlite3";
import { drizzle as drizzleSqlite } from "drizzle-orm/better-sqlite3";
import { int, mysqlTable } from "drizzle-orm/mysql-core";
import { drizzle as drizzleMysql } from "drizzle-orm/mysql2";
import { drizzle as drizzlePostgres } from "drizzle-orm/node-postgres";
import { integer, pgTable } from "drizzle-orm/pg-core";
import { integer as sqliteInteger, sqliteTable } from "drizzle-orm/sqlite-core";
import { Kysely, MysqlDialect, PostgresDialect, SqliteDialect, type MysqlPoolConnection } from "kysely";
import type { Connection } from "mysql2/promise";
import type { PoolClient } from "pg";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { withTable } from "./tables.ts";

type Rows = { n: number }[];

const kyselyDialects = {
  sqlite: (tx: Transaction) => new SqliteDialect({ database: connectionOf<Database>(tx, "sqlite") }),
  postgres: (tx: Transaction) =>
    new PostgresDialect({
      pool: { connect: async () => connectionOf<PoolClient>(tx, "postgres"), end: async () => {} },
    }),
  mysql: (tx: Transaction) =>
    new MysqlDialect({
      pool: {
        getConnection: (give) => give(null, connectionOf<MysqlPoolConnection>(tx, "mysql")),
        end: (done) => done(null),
      },
    }),
};

const drizzleInserts = {
  sqlite: (tx: Transaction, rows: Rows) =>
    drizzleSqlite(connectionOf<Database>(tx, "sqlite"))
      .insert(sqliteTable("t", { n: sqliteInteger() }))
      .values(rows),
  postgres: (tx: Transaction, rows: Rows) =>
    drizzlePostgres(connectionOf<PoolClient>(tx, "postgres"))
      .insert(pgTable("t", { n: integer() }))
      .values(rows),
  mysql: (tx: Transaction, rows: Rows) =>
    drizzleMysql(connectionOf<Connection>(tx, "mysql"))
      .insert(mysqlTable("t", { n: int() }))
      .values(rows),
};

onEachDatabase("query builders", (dialect) => {
  const kyselyInsert = (tx: Transaction, rows: Rows) =>
    new Kysely<{ t: Rows[0] }>({ dialect: kyselyDialects[dialect](tx) }).insertInto("t").values(rows).execute();

  test.each([
    ["Kysely", kyselyInsert],
    ["Drizzle", drizzleInserts[dialect]],
  ])("%s writes in the chunk's transaction, and a bad row is skipped", async (_, insert) => {
    const { write, column } = await withTable(dialect, "n integer check (n <> 3)");
    const writeChunk = async (numbers: readonly number[], { tx }) => {
      await insert(
        tx,
        numbers.map((n) => ({ n })),
      );
      if (numbers.includes(8)) throw new Error("after the insert");
    };

    await expect(
      write(range(1, 10), { open: () => ({ write: writeChunk }) }, { chunkSize: 5, skip: { limit: 1 } }),
    ).rejects.toThrow(/after the insert/);

    expect(await column("select n from t order by n")).toEqual([1, 2, 4, 5]);
  });
});
