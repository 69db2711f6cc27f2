import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { PartitionedStep, PartitionResult } from "../../definition/partitioned.ts";
import { databasesOf } from "../../definition/step.ts";
import { decodeContext, EMPTY_CONTEXT, WorkingContext } from "../../domain/execution-context.ts";
import { asPlanned } from "../../domain/partition.ts";
import type { StepScope } from "../../domain/scope.ts";
import { totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import { BatchError, ExecutionContextError, InputChangedError, SkipLimitExceededError } from "../../errors/errors.ts";
import { digestsOf } from "../../item/group-rules.ts";
import { isGrouping, type GroupPosition } from "../../item/group-reader.ts";
import { ELSEWHERE, NOTHING, type Checkpoint } from "../../repository/checkpoints/checkpoint.ts";
import type { StoredPartition } from "../../repository/partitions/partitions.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { decode } from "../../values/codec.ts";
import { kindOf } from "../chunk/chunk-loop.ts";
import { mostSkips } from "../chunk/skipping.ts";
import { checkNotEmpty, checkSkipShare } from "../step-totals.ts";
import { checkWriter } from "../step-writes.ts";
import { conflictsAmong, WROTE } from "../context-conflicts.ts";
import type { StepRun } from "../step-run.ts";
import { checkedStepOf, sameOutput } from "./planning.ts";

export type Partitions = readonly StoredPartition[];

/** Refuses a restart that would join old input to new. A partition that is unfinished checks its own as it resumes. */
export async function verifyRestart(run: StepRun, step: PartitionedStep, partitions: Partitions): Promise<void> {
  for (const partition of partitions) await untilAborted(checkOutput(run, step, partition), run.scope.signal);
  if (await askStrategy(run, step, partitions)) return;
  for (const partition of partitions) {
    const input = await untilAborted(changedInput(run, step, partition), run.scope.signal);
    if (input === undefined) continue;
    throw new InputChangedError(
      `Partition "${partition.name}" has completed, and ${input} is not what it read. Restore that or move it away, ` +
        "or undo what was written and run the job anew with a different identifying parameter.",
    );
  }
}

/** The checks across partitions, which can be made only once all have completed. */
export async function verifyEnd(run: StepRun, step: PartitionedStep, partitions: Partitions): Promise<void> {
  await askStrategy(run, step, partitions);
  const { totals } = run.claim.checkpoint;
  if (step.options.failIfEmpty) checkNotEmpty(step.name, totals);
  checkSkips(step, partitions, totals);
  checkGroups(step, partitions);
}

/** Verifies `keepsGroups`: no group's key may occur in the checkpoints of two partitions. */
function checkGroups({ options: { by } }: PartitionedStep, partitions: Partitions): void {
  if (typeof by === "function" || by.keepsGroups !== true) return;
  const owners = new Map<string, string>();
  for (const { name, checkpoint } of partitions) {
    if (!checkpoint || !isGrouping(checkpoint)) continue;
    const keys = (decode(checkpoint.position) as GroupPosition | undefined)?.keys;
    for (const digest of keys ? digestsOf(keys) : []) {
      const other = owners.get(digest);
      owners.set(digest, name);
      if (other === undefined) continue;
      throw new BatchError(
        "INVALID_PARTITION_PLAN",
        `Partitions "${other}" and "${name}" each have a group with the same key, so the plan has cut a group in two. ` +
          "Undo what was written, divide the input by the key of the groups, and run the job anew with a different " +
          'identifying parameter. If they are different groups, set keepsGroups: "keys repeat" and run it again.',
      );
    }
  }
}

/** Resolves to whether the strategy has a check of its own. */
async function askStrategy({ scope }: StepRun, step: PartitionedStep, stored: Partitions): Promise<boolean> {
  const { by } = step.options;
  if (typeof by === "function" || !by.verify) return false;
  const partitions = stored.map((each) => (each.status === "COMPLETED" ? toResult(each) : asPlanned(each)));
  await untilAborted(by.verify(partitions, scope), scope.signal);
  return true;
}

async function changedInput(run: StepRun, step: PartitionedStep, stored: StoredPartition): Promise<string | undefined> {
  const left = stored.status === "COMPLETED" ? asLeft(run, step, stored) : undefined;
  return left?.inner.reader.changedInput?.(decode(left.checkpoint.position), left.scope);
}

async function checkOutput(run: StepRun, step: PartitionedStep, stored: StoredPartition): Promise<void> {
  const { writerState, filled } = stored.checkpoint ?? {};
  const left = writerState === NOTHING && !filled ? undefined : asLeft(run, step, stored);
  if (!left || !(filled ?? left.inner.writer.checkResume)) return;
  const { inner, checkpoint, scope } = left;
  const { usual, target } = databasesOf(inner);
  await checkWriter(inner, checkpoint, {
    ...scope,
    database: await scope.connect(usual),
    target: await scope.connect(target),
  });
}

/** A partition's chunk step with its checkpoint and scope, if it has begun and is still of the same kind. */
function asLeft(
  { scope }: StepRun,
  step: PartitionedStep,
  stored: StoredPartition,
): { inner: ChunkStep; checkpoint: Checkpoint; scope: StepScope } | undefined {
  const { checkpoint, stepName: name } = stored;
  if (!checkpoint) return undefined;
  const partition = asPlanned(stored);
  const inner = checkedStepOf(step, partition);
  if (inner.type !== "chunk" || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(inner)) return undefined;
  const context = new WorkingContext(decodeContext(checkpoint.context));
  const identity = { ...scope.step, name, key: checkpoint.key, epoch: checkpoint.epoch, partition };
  return { inner, checkpoint, scope: { ...scope, context, step: identity } };
}

/** Checks the skip limit over all partitions. Skips are counted per target database, so none has seen the total. */
function checkSkips(step: PartitionedStep, partitions: Partitions, totals: StepCounts): void {
  const skipping = partitions.filter((each) => totalSkips(each.totals) > 0);
  const policies = skipping
    .map((each) => checkedStepOf(step, each))
    .map((each) => (each.type === "chunk" ? each.options.skip : undefined));
  for (const policy of policies) checkSkipShare(policy, totals);
  if (!skipping.some(({ checkpoint }) => checkpoint?.kind.endsWith(ELSEWHERE))) return;
  const skips = totalSkips(totals);
  const limit = Math.max(...policies.map(mostSkips));
  if (skips <= limit) return;
  throw new SkipLimitExceededError(
    `The partitions have skipped ${skips} records in all their databases, and the skip limit is ${limit}. ` +
      "Their work is committed. To accept it, raise the limit and run the job again.",
  );
}

/** Merges the partitions' changes to the job's context. A key that two have changed must be set by `aggregate`. */
export async function aggregate({ scope }: StepRun, step: PartitionedStep, partitions: Partitions): Promise<void> {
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

function toResult(partition: StoredPartition): PartitionResult {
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
