import type { PartitionedStep, PartitionResult } from "../../definition/partitioned.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { ExecutionContextError } from "../../errors/errors.ts";
import { decodeContext, EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { asPlanned } from "../../domain/partition.ts";
import type { StoredPartition } from "../../repository/partitions/partitions.ts";
import { conflictsAmong, WROTE } from "../context-conflicts.ts";
import type { StepRun } from "../step-run.ts";
import { sameOutput } from "./planning.ts";

/** Merges the partitions' changes to the job's context. A key that two have changed must be set by `aggregate`. */
export async function aggregate(
  { scope }: StepRun,
  step: PartitionedStep,
  partitions: readonly StoredPartition[],
): Promise<void> {
  const { jobContext } = scope;
  const results = partitions.map(toResult);
  const changes = results.flatMap(({ name, jobContextChanges }) =>
    [...jobContextChanges].map(([key, value]) => ({ name, key, value })),
  );
  const conflicts = conflictsAmong(changes.map(({ name, key }) => [`"${name}"`, key]));
  for (const { key, value } of changes) {
    if (conflicts.has(key) || value === undefined) jobContext.delete(key);
    else jobContext.set(key, value);
  }
  await untilAborted(step.options.aggregate?.(results, scope), scope.signal);
  for (const [key, names] of conflicts) {
    if (key.startsWith(WROTE)) throw sameOutput(names, key.slice(WROTE.length));
    if (jobContext.has(key)) continue;
    throw new ExecutionContextError(
      key,
      `Partitions ${names} have both set "${key}" in the job's context, so a value would be lost. ` +
        "Have the step's aggregate function set it from their jobContextChanges, and run the job again.",
    );
  }
}

export function toResult(partition: StoredPartition): PartitionResult {
  const { context = EMPTY_CONTEXT, jobContextChanges = EMPTY_CONTEXT } = partition.checkpoint ?? {};
  const changes = decodeContext(jobContextChanges) as Map<string, unknown[]>;
  return {
    ...asPlanned(partition),
    exitCode: partition.exitCode ?? "COMPLETED",
    counts: partition.totals,
    context: new Map(decodeContext(context)),
    jobContextChanges: new Map([...changes].map(([key, [value]]) => [key, value])),
  };
}
