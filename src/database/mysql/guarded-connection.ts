import { EventEmitter } from "node:events";
import type { ConnectionOptions, QueryOptions } from "mysql2";
import { isDecimal, isPlainObject } from "../../values/value-kinds.ts";
import { callBack, splitCallback, type Callback } from "../callbacks.ts";
import type { Guard } from "../driver.ts";
import { objectToText } from "../values.ts";
import type { MysqlConnection } from "./mysql-connection.ts";
import { toUtc } from "../times.ts";
import type { Answer } from "./session.ts";

export type Method = "query" | "execute";

/**
 * A mysql2 connection whose statements run in the chunk's transaction, and cannot end it. Errors and rows are the
 * library's own. A call returns a promise, as in mysql2/promise, or takes a callback.
 */
export function guardedConnection(guard: Guard): object {
  const method =
    (name: Method) =>
    (...args: unknown[]): unknown => {
      const { options, callback } = statementOf(args);
      const values = toParameter(options.values);
      const run = (): Promise<Answer> => callUnder(guard, name, { ...options, values, timezone: "Z" } as QueryOptions);
      return callback ? answering(run, callback) : run();
    };
  const query = method("query");
  const connection = Object.assign(new EventEmitter(), {
    query,
    execute: method("execute"),
    ...transactionMethods(query),
    release: () => undefined,
    promise: (): object => connection,
  });
  return connection;
}

export function transactionMethods(query: (...args: unknown[]) => unknown): object {
  return {
    beginTransaction: (callback?: unknown) => query("begin", callback),
    commit: (callback?: unknown) => query("commit", callback),
    rollback: (callback?: unknown) => query("rollback", callback),
  };
}

/** The arguments of `query` or `execute`, in any of their forms. */
export function statementOf(args: readonly unknown[]): { options: QueryOptions; callback: Callback | undefined } {
  const [[given, values], callback] = splitCallback(args);
  const options = typeof given === "string" ? { sql: given } : (given as QueryOptions);
  return { options: { ...options, values: values ?? options.values } as QueryOptions, callback };
}

/** Tells `callback` the answer. Like the library it returns an emitter, on which Sequelize calls a method. */
export function answering(run: () => Promise<Answer>, callback: Callback): EventEmitter {
  callBack(run, callback);
  return new EventEmitter();
}

/** Runs statements in the guard's transaction. Values and rows are converted as `config` says, if that is given. */
export function callUnder(
  guard: Guard,
  method: Method,
  options: QueryOptions,
  config?: ConnectionOptions,
): Promise<Answer> {
  const statements = guard.vet(options.sql);
  if (statements.length > 1 && Object.keys(options.values ?? []).length > 0) {
    throw guard.refuse("A chunk's connection takes several statements at once only if they have no values.");
  }
  return guard.lend(async (native) => {
    let answer: Answer | undefined;
    for (const { text } of statements) {
      answer = await (native as MysqlConnection).call(
        method,
        text === options.sql ? options : { ...options, sql: text },
        config,
      );
    }
    return answer as Answer;
  }, statements[0]?.recovers ?? false);
}

/** The library would write a Date in its pool's zone, where the session is in UTC, and a decimal as an object. */
function toParameter(value: unknown): unknown {
  if (value instanceof Date) return toUtc(objectToText(value));
  if (isDecimal(value)) return value.toFixed();
  if (Array.isArray(value)) return value.map(toParameter);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [
      key,
      each instanceof Date || isDecimal(each) ? toParameter(each) : each,
    ]),
  );
}
