import { JobDefinitionError } from "../errors/errors.ts";
import type { DatabaseRef, DialectName, Transaction } from "../domain/transaction.ts";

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

/**
 * `tx.connection` with the type of its driver, as in `connectionOf<PoolClient>(tx, "postgres")`. It throws if the
 * transaction is on another kind of database. The caller names the type, because the drivers are optional.
 */
// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
export function connectionOf<Connection extends object>(tx: Transaction, dialect: DialectName): Connection {
  if (tx.dialect === dialect) return tx.connection as Connection;
  throw new JobDefinitionError(`This code is written for ${dialect}, and the step's transaction is on ${tx.dialect}.`);
}
