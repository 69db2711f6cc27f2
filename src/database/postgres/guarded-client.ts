import { EventEmitter } from "node:events";
import type { PoolClient, QueryConfig, QueryResult } from "pg";
import { callBack, splitCallback, type Callback } from "../callbacks.ts";
import type { Guard } from "../driver.ts";
import { reasonFor } from "./pg.ts";

/** A pg client whose queries run in the chunk's transaction, and cannot end it. Errors and rows are pg's own. */
export function guardedClient(guard: Guard): object {
  const query = (...args: unknown[]): unknown => {
    const { config, callback } = queryOf(args);
    const run = (): Promise<QueryResult | undefined> => queryUnder(guard, config, (results) => results.at(-1));
    return callback ? callBack(async () => [await run()], callback) : run();
  };
  return Object.assign(new EventEmitter(), { query, release: () => undefined });
}

/** The arguments of `query`, in any of its forms. `config` is a copy, unless it is a cursor or a stream. */
export function queryOf(args: readonly unknown[]): { config: QueryConfig; callback: Callback | undefined } {
  const [[given, values], last] = splitCallback(args) as [[string | QueryConfig, unknown[]?], Callback | undefined];
  if (typeof given === "object" && "submit" in given) return { config: given, callback: last };
  const own: QueryConfig & { callback?: Callback } =
    typeof given === "string" ? { text: given } : Object.assign({}, given);
  const callback = last ?? own.callback;
  if (own.callback) delete own.callback;
  if (values) own.values = values;
  return { config: own, callback };
}

/** Runs the statements of `config`, which it may change, in the guard's transaction, and resolves to what `pick` makes of their results. */
export function queryUnder<T>(guard: Guard, config: QueryConfig, pick: (results: QueryResult[]) => T): Promise<T> {
  if ("submit" in config) {
    throw guard.refuse("A cursor or a stream cannot run in a chunk's transaction. Read it in the step's reader.");
  }
  const statements = guard.vet(config.text);
  return guard.lend(async (native) => {
    const client = native as PoolClient;
    const results: QueryResult[] = [];
    try {
      for (const { text } of statements) {
        // The extended protocol takes one statement only, so none can hide behind another.
        results.push(await client.query(Object.assign(config, { text, queryMode: "extended" })));
      }
    } catch (error) {
      throw reasonFor(client, error);
    }
    return pick(results);
  }, statements[0]?.recovers ?? false);
}
