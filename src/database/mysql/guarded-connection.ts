import type { QueryOptions } from "mysql2";
import { settled } from "../../runtime/awaitable.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import type { Guard } from "../driver.ts";
import { objectToText } from "../values.ts";
import type { MysqlConnection } from "./mysql-connection.ts";
import { toUtc } from "./mysql-encoding.ts";
import type { Answer } from "./session.ts";

/**
 * A mysql2 connection whose statements run in the chunk's transaction, and cannot end it. Errors and rows are the
 * library's own. A call returns a promise, as in mysql2/promise, and also takes a callback, as Kysely gives it.
 */
export function guardedConnection(guard: Guard): object {
  const run = (method: "query" | "execute", given: string | QueryOptions, values?: unknown): Promise<Answer> => {
    const options = typeof given === "string" ? { sql: given } : given;
    const statements = guard.vet(options.sql);
    const bound = inUtc(values ?? options.values);
    if (statements.length > 1 && Object.keys(bound ?? []).length > 0) {
      throw guard.refuse("tx.connection takes several statements at once only if they have no values.");
    }
    return guard.lend(async (native) => {
      let answer: Answer | undefined;
      for (const { text } of statements) {
        const single = { ...options, sql: text, values: bound, timezone: "Z" } as QueryOptions;
        answer = await (native as MysqlConnection).call(method, single);
      }
      return answer as Answer;
    }, statements[0]?.recovers ?? false);
  };

  const method =
    (name: "query" | "execute") =>
    (given: string | QueryOptions, ...rest: unknown[]): Promise<unknown> => {
      const callback = rest.find((each) => typeof each === "function");
      const answer = run(name, given, rest[0] === callback ? undefined : rest[0]);
      if (!callback) return answer;
      return settled(answer.then((result) => callback(null, ...result), callback as (error: unknown) => void));
    };

  const query = method("query");
  return {
    query,
    execute: method("execute"),
    beginTransaction: (callback?: unknown) => query("begin", callback),
    commit: (callback?: unknown) => query("commit", callback),
    rollback: (callback?: unknown) => query("rollback", callback),
    release: () => undefined,
  };
}

/** The session is in UTC, and the library would write a Date in the zone that its pool was given. */
function inUtc(value: unknown): unknown {
  if (value instanceof Date) return toUtc(objectToText(value));
  if (Array.isArray(value)) return value.map(inUtc);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, each instanceof Date ? inUtc(each) : each]),
  );
}
