import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import mysql from "mysql2/promise";
import pg from "pg";
import { describe, onTestFinished } from "vitest";
import { describeWith } from "./servers.ts";

export type Dialect = "sqlite" | "postgres" | "mysql";

const postgresUrl = process.env.BATCHWRIGHT_TEST_POSTGRES;
const mysqlUrl = process.env.BATCHWRIGHT_TEST_MYSQL;

export const SERVER_URLS = { sqlite: undefined, postgres: postgresUrl, mysql: mysqlUrl };

/** Each database's names for the types that keep a long decimal, a day and a time with microseconds. */
export const EXACT_TYPES = {
  sqlite: { decimal: () => "text", day: "text", time: "text" },
  postgres: { decimal: () => "numeric", day: "date", time: "timestamp" },
  mysql: { decimal: (scale: number) => `decimal(30, ${scale})`, day: "date", time: "datetime(6)" },
};

/** Declares a suite that needs PostgreSQL, and is skipped without it. */
export const describePostgres = describeWith(postgresUrl);

/** Declares a suite that needs MariaDB or MySQL, and is skipped without it. */
export const describeMysql = describeWith(mysqlUrl);

/** Declares the same suite once for each database. */
export function onEachDatabase(name: string, suite: (dialect: Dialect) => void) {
  describe(`${name} on SQLite`, () => suite("sqlite"));
  onEachServer(name, suite);
}

/** Declares the same suite once for each database that is a server. */
export function onEachServer(name: string, suite: (dialect: Exclude<Dialect, "sqlite">) => void) {
  describePostgres(`${name} on PostgreSQL`, () => suite("postgres"));
  describeMysql(`${name} on MySQL`, () => suite("mysql"));
}

/** A directory that is removed after the test. */
export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "batchwright-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export interface TestDatabase {
  /** On MySQL, its account has the grants of this database alone. On PostgreSQL, all tables there are published. */
  readonly url: string;
  /** Runs one statement on the test's own connection, which is an administrator's, straight through the driver. */
  readonly query: (text: string) => Promise<Record<string, unknown>[]>;
  /** The first column of each row. */
  readonly column: (text: string) => Promise<unknown[]>;
}

/** An empty database that is removed after the test. */
export async function testDatabase(dialect: Dialect): Promise<TestDatabase> {
  const { url, query } = await { sqlite: sqliteFile, postgres: postgresSchema, mysql: mysqlDatabase }[dialect]();
  return { url, query, column: async (text) => (await query(text)).map((row) => Object.values(row)[0]) };
}

/** Gives a MySQL test's account the right that a watermark needs. */
export async function letSeeTransactions(database: TestDatabase) {
  const { protocol, username } = new URL(database.url);
  if (protocol === "mysql:") await database.query(`grant process on *.* to ${username}@'%', ${username}@localhost`);
  return database;
}

function sqliteFile() {
  const path = join(scratchDirectory(), "test.db");
  const db = new Sqlite(path);
  onTestFinished(() => void db.close());
  const query = async (text: string) => {
    const statement = db.prepare<[], Record<string, unknown>>(text);
    return statement.reader ? statement.all() : (statement.run(), []);
  };
  return { url: `sqlite:${path}`, query };
}

async function postgresSchema() {
  const schema = `test_${randomBytes(6).toString("hex")}`;
  const url = new URL(postgresUrl ?? "");
  url.searchParams.set("options", `-csearch_path=${schema}`);
  const client = new pg.Client(url.href);
  client.setTypeParser(pg.types.builtins.INT8, Number);
  await client.connect();
  await client.query(`create schema ${schema}`);
  onTestFinished(async () => {
    await client.query(`drop schema ${schema} cascade`);
    await client.end();
  });
  return { url: url.href, query: async (text: string) => (await client.query(text)).rows };
}

async function mysqlDatabase() {
  const name = `test_${randomBytes(6).toString("hex")}`;
  const connection = await mysql.createConnection({ uri: mysqlUrl ?? "", dateStrings: true, decimalNumbers: true });
  await connection.query(`create database ${name} character set utf8mb4 collate utf8mb4_bin`);
  await connection.query(`use ${name}`);
  const url = new URL(`/${name}`, mysqlUrl);
  url.username = name;
  // A server's anonymous account for localhost would be chosen ahead of one for any host.
  const accounts = [`${name}@'%'`, `${name}@localhost`];
  const password = mysql.escape(decodeURIComponent(url.password));
  await connection.query(`create user ${accounts.map((each) => `${each} identified by ${password}`).join()}`);
  await connection.query(`grant all on ${name}.* to ${accounts.join()}`);
  await connection.query("set sql_mode = concat(@@sql_mode, ',ANSI_QUOTES,PIPES_AS_CONCAT'), time_zone = '+00:00'");
  onTestFinished(async () => {
    await connection.query("rollback");
    await connection.query(`drop database ${name}`);
    await connection.query(`drop user ${accounts.join()}`);
    await connection.end();
  });
  const query = async (text: string) => {
    // The repository's tables have Spring Batch's names, and here their letter case counts.
    const [result] = await connection.query(text.replace(/\bbatch_\w+/g, (table) => table.toUpperCase()));
    return Array.isArray(result) ? (result as Record<string, unknown>[]) : [];
  };
  return { url: url.href, query };
}
