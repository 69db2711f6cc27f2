import type { PoolClient, QueryConfig, QueryResult } from "pg";
import type { Guard } from "../driver.ts";
import { reasonFor } from "./postgres-errors.ts";

/** A pg client whose queries run in the chunk's transaction, and cannot end it. Errors and rows are pg's own. */
export function guardedClient(guard: Guard): object {
  const query = (given: string | QueryConfig, values?: unknown[], callback?: unknown): Promise<QueryResult> => {
    const config = typeof given === "string" ? { text: given } : given;
    if ("submit" in config || typeof values === "function" || callback !== undefined) {
      throw guard.refuse("tx.connection.query takes no callback, cursor or stream. Await its result.");
    }
    const statements = guard.vet(config.text);
    return guard.lend(async (native) => {
      const client = native as PoolClient;
      let result: QueryResult | undefined;
      for (const { text } of statements) {
        // The extended protocol takes one statement only, so none can hide behind another.
        const single = { ...config, text, queryMode: "extended" };
        result = await client.query(single, values).catch((error: unknown) => Promise.reject(reasonFor(client, error)));
      }
      return result as QueryResult;
    }, statements[0]?.recovers ?? false);
  };
  return { query, release: () => undefined };
}
