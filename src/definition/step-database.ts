import { JobDefinitionError } from "../errors/errors.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import type { Step } from "./step.ts";

/** A step's databases. Undefined stands for the repository's. */
export interface StepDatabases {
  /** What its readers, writers and look-ups use unless they name another. */
  readonly usual: DatabaseRef | undefined;
  /** Where its transactions run, and its checkpoint is kept. */
  readonly target: DatabaseRef | undefined;
}

/** Refuses a step that would write to two databases, since one checkpoint cannot commit together with both. */
export function databasesOf(step: Step): StepDatabases {
  const usual = step.type === "chunk" || step.type === "tasklet" ? step.options.database : undefined;
  const needed = step.type === "chunk" ? (step.writer.databases ?? []).map((each) => each ?? usual) : [];
  const all = usual ? [usual, ...needed] : needed;
  if (all.some((each) => each !== undefined && !each.source)) {
    throw new JobDefinitionError(`Step "${step.name}" names a database that was not made with database(url).`);
  }
  if (new Set(all.map((each) => each?.source)).size <= 1) return { usual, target: all[0] };
  throw new JobDefinitionError(
    `Step "${step.name}" writes to two databases, and a chunk can commit exactly once in only one. ` +
      "Use a step for each, or wrap the writers of one database in atLeastOnce().",
  );
}
