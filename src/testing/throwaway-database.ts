import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { openDatabase } from "../database/database.ts";
import { dialectOf, type Dialect } from "../database/dialect.ts";
import { BatchError } from "../errors/errors.ts";
import { sql, type Sql } from "../domain/sql.ts";

export interface ThrowawayDatabase {
  readonly url: string;
  remove(): Promise<void>;
}

/** A new schema on a PostgreSQL server, a new database on a MySQL one or, without a server, a SQLite file in `directory`. */
export async function throwawayDatabase(server: string | undefined, directory: string): Promise<ThrowawayDatabase> {
  if (server === undefined) return { url: `sqlite:${join(directory, "test.db")}`, remove: () => Promise.resolve() };
  if (!/^(postgres(ql)?|mysql|mariadb):\/\//.test(server) || !URL.canParse(server)) {
    throw new BatchError(
      "INVALID_DATABASE_URL",
      "A test's server is a postgres:// or mysql:// URL. Give none for SQLite.",
    );
  }
  const name = `batchwright_test_${randomBytes(6).toString("hex")}`;
  const url = new URL(server);
  const dialect = await execute(server, sql`create schema ${sql.raw(name)}`);
  const drop = dialect.useSchema?.(url, name).drop;
  return {
    url: url.href,
    async remove() {
      if (drop) await execute(server, drop);
    },
  };
}

async function execute(server: string, statement: Sql): Promise<Dialect> {
  const database = await openDatabase(server);
  await database.transactionOnce((tx) => tx.defer(statement), {}).finally(() => database.close());
  return dialectOf(database);
}

/** A server's messages may name the schema, which is another in each run. */
export function withoutSchemaName(text: string): string {
  return text.replace(/batchwright_test_[\da-f]{12}/g, "batchwright_test");
}
