import { JobDefinitionError } from "../errors/errors.ts";
import type { DialectName, Transaction } from "../domain/transaction.ts";

/**
 * `tx.connection` with the type of its driver, as in `connectionOf<PoolClient>(tx, "postgres")`. It throws if the
 * transaction is on another kind of database. The caller names the type, because the drivers are optional.
 */
// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
export function connectionOf<Connection extends object>(tx: Transaction, dialect: DialectName): Connection {
  if (tx.dialect === dialect) return tx.connection as Connection;
  throw new JobDefinitionError(`This code is written for ${dialect}, and the step's transaction is on ${tx.dialect}.`);
}
