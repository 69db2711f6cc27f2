import { JobDefinitionError } from "../errors/errors.ts";
import type { DatabaseRef } from "../domain/transaction.ts";

export interface DatabaseOption {
  /** The database to use in place of the step's, which by default is the repository's. */
  readonly database?: DatabaseRef | undefined;
}

/**
 * Names a database by its URL, or by the application's own pool, for a reader, a writer or a step. It is opened on first
 * use and closed with the repository. A pool is left open.
 */
export function database(source: string | object): DatabaseRef {
  if (!source)
    throw new JobDefinitionError(`database() needs a URL or a pool, and was given ${JSON.stringify(source)}.`);
  // Not enumerable, so that a definition which is logged shows no password.
  return Object.defineProperty({ source }, "source", { enumerable: false });
}
