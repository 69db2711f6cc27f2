import { databaseErrorKind } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { sql, type Sql } from "../domain/sql.ts";
import { BatchError } from "../errors/errors.ts";

const ADOPTS = Symbol.for("batchwright.adopts");

/** The part of a scope that says whether the launch has `onMismatch: "adopt"`. */
export function adoptionScope(isAdopting: boolean): object {
  return { [ADOPTS]: isAdopting };
}

export function adopts(scope: StepScope): boolean {
  return ADOPTS in scope && scope[ADOPTS] === true;
}

/** Refuses to resume a step whose source or target is not what it was, unless the launch says to go on regardless. */
export function refuseResume(scope: StepScope, code: string, problem: string, remedy: string): void {
  if (adopts(scope)) return scope.log.warn(`${problem} The step goes on, as it was told to.`);
  throw new BatchError(
    code,
    `${problem} ${remedy}, or run the job anew with a different identifying parameter. ` +
      "If it is right to go on from the last commit, launch with --on-mismatch adopt.",
  );
}

/** Refuses to resume a step that has committed rows to a table which is now empty: the rest would pass for all. */
export async function refuseEmptied(scope: StepScope, table: string, name = table): Promise<void> {
  if (!(await isEmptyTable(table, (query) => scope.target.sql`${query}`))) return;
  const problem =
    `This step has committed rows to ${name}, which is now empty, so a resume would load only the rest. ` +
    "A step with allowStartIfComplete that empties it does so again at each restart.";
  refuseResume(scope, "OUTPUT_EMPTIED", problem, "Put the rows back");
}

/** `table` is spelt as in SQL. The answer is undefined for one that is gone, or that the account may not read. */
export async function isEmptyTable(
  table: string,
  run: (query: Sql) => Promise<unknown[]>,
): Promise<boolean | undefined> {
  try {
    return (await run(sql`select 1 from ${sql.raw(table)} limit 1`)).length === 0;
  } catch (error) {
    if (databaseErrorKind(error) !== "fatal") throw error;
    return undefined;
  }
}
