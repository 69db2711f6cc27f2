import { DatabaseError } from "../../errors/errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { statement, type Connection, type Statement } from "../driver.ts";

const NAME = "batchwright_rows";

/** The server would otherwise plan for the first tenth of the rows, and all of them are read. */
const PLAN_FOR_ALL = statement("set local cursor_tuple_fraction = 1");

/** Declares a cursor for a query, or calls a procedure that opens one. It takes over `connection`, a new transaction. */
export async function openCursor(connection: Connection, query: Statement): Promise<Cursor> {
  try {
    const name = sql.id(await declare(connection, query)).render(String);
    return {
      fetch: (limit) => connection.run([{ ...statement(`fetch ${limit} from ${name}`), long: true }]),
      // A fetch that is under way may never end.
      close: () => connection.rollback(true),
    };
  } catch (error) {
    await connection.rollback(false);
    throw error;
  }
}

async function declare(connection: Connection, query: Statement): Promise<string> {
  if (!/^\s*call\b/i.test(query.text)) {
    await connection.run([PLAN_FOR_ALL, { ...query, text: `declare ${NAME} no scroll cursor for ${query.text}` }]);
    return NAME;
  }
  const [results = {}] = await connection.run([PLAN_FOR_ALL, query]);
  const open = await connection.run([statement("select name from pg_cursors where name <> ''")]);
  const name = Object.values(results).find((value) => open.some((cursor) => cursor.name === value));
  if (typeof name === "string") return name;
  throw new DatabaseError(
    "fatal",
    undefined,
    "The procedure gave no rows: it needs a refcursor that it opens, as an OUT parameter.",
  );
}
