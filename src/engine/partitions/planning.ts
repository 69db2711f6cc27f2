import { checkStep } from "../../definition/checks/job-checks.ts";
import { allSteps, planJob } from "../../definition/flow-graph.ts";
import { stepOf, type PartitionedStep } from "../../definition/partitioned.ts";
import type { Step } from "../../definition/step.ts";
import type { PlannedPartition } from "../../domain/partition.ts";
import { NO_COUNTS } from "../../domain/step-execution.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { isGrouping } from "../../item/group-reader.ts";
import { MAX_PARTITIONS } from "../../item/partitioner.ts";
import { encodePart } from "../../repository/checkpoints/checkpoint.ts";
import { namesOfOtherPartitions, storePlan } from "../../repository/partitions/partitions.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { hideCredentials } from "../../secrets/credentials.ts";
import { placeOf } from "../../stores/paths.ts";
import { checkName, MAX_NAME_LENGTH } from "../../values/option-checks.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import type { StepRun } from "../step-run.ts";
import { checkNotEmpty } from "../step-totals.ts";

/** Asks the step's strategy for its plan, checks each partition's step, and commits the plan as the step's first work. */
export async function planPartitions(run: StepRun, step: PartitionedStep, workers: number): Promise<void> {
  const { by } = step.options;
  const { job, params, ownership } = run.job;
  const scope = { ...run.scope, signal: run.windingDown, workers };
  const plan = await untilAborted(typeof by === "function" ? by(scope) : by.plan(scope), scope.signal);
  const outputs = new Map<string, string>();
  const planned = entriesOf(plan, step).map(([name, values], index, { length: count }) => {
    const inner = checkedStepOf(step, { name, values, number: index + 1, count });
    if (inner.type === "chunk" && inner.writer.path !== undefined)
      claimOutput(placeOf(inner.writer.path), name, outputs);
    return { name, values: encodePart(values, `The values of partition "${name}"`), stepName: `${inner.name}:${name}` };
  });
  // An empty plan is not stored, so that a restart plans again.
  if (step.options.failIfEmpty && planned.length === 0) checkNotEmpty(step.name, NO_COUNTS);

  const { key, visit } = run.claim.checkpoint;
  const identity = {
    key,
    visit,
    instanceId: ownership.instanceId,
    executionId: ownership.executionId,
    step: step.name,
  };
  await run.target.transact(async (tx) => {
    // This locks the lease's row, so parallel steps plan in turn and each sees the names that the others took.
    tx.queue([ownership.renewal]);
    const taken = new Set(await namesOfOtherPartitions(ownership.store, tx, identity));
    for (const { name } of allSteps(planJob(job, params))) taken.add(name);
    const prefix = planned.some(({ stepName }) => taken.has(stepName)) ? `${step.name}:` : "";
    const named = planned.map((each) => ({ ...each, stepName: prefix + each.stepName }));
    for (const { stepName } of named) claimName(stepName, taken, step);
    storePlan(ownership.store, tx, identity, named);
    await run.target.commit(tx, { ...run.contexts.toStore(), counts: NO_COUNTS });
  });
}

/** Builds a partition's step, and refuses one that could not run. */
export function checkedStepOf(step: PartitionedStep, partition: PlannedPartition): ReturnType<typeof stepOf> {
  const what = `Partition "${partition.name}" of step "${step.name}"`;
  const inner: Step = stepOf(step, partition);
  checkStep(inner, what);
  if (inner.type !== "chunk" && inner.type !== "tasklet") {
    throw new JobDefinitionError(`${what} must be a chunk step or a tasklet.`);
  }
  const { by } = step.options;
  if (inner.type === "chunk" && isGrouping(inner.reader) && (typeof by === "function" || !by.keepsGroups)) {
    throw new JobDefinitionError(
      `${what} uses groupBy, and a group that lies across two partitions would become two. Divide the input by the ` +
        'key of the groups and say so, as in by: { ...evenSplit("lines", { key: ["order_id"] }), keepsGroups: true }, ' +
        "or group it in a step that is not partitioned.",
    );
  }
  const misplaced = (["on", "locks", "allowStartIfComplete", "failIfEmpty"] as const).find(
    (option) => Reflect.get(inner.options, option) !== undefined,
  );
  if (misplaced === undefined) return inner;
  throw new JobDefinitionError(`${what} cannot have "${misplaced}". Give that to the partitioned step.`);
}

function entriesOf(plan: unknown, { name }: PartitionedStep): [string, unknown][] {
  if (!(plan instanceof Map) && !isPlainObject(plan)) {
    throw new JobDefinitionError(
      `Step "${name}": by must give each partition's values by its name, as in { north: {…} }.`,
    );
  }
  const entries: [string, unknown][] = plan instanceof Map ? [...plan] : Object.entries(plan);
  if (entries.length > MAX_PARTITIONS) {
    throw new JobDefinitionError(
      `Step "${name}" has ${entries.length} partitions, and the limit is ${MAX_PARTITIONS}.`,
    );
  }
  for (const [partition] of entries) {
    checkName(partition, `Step "${name}": a partition`);
    if (hideCredentials(partition) === partition) continue;
    throw new JobDefinitionError(`Step "${name}": a partition's name holds a credential. Put that in its values.`);
  }
  return entries;
}

function claimName(stepName: string, taken: Set<string>, { name }: PartitionedStep): void {
  const flaw = taken.has(stepName) ? "another step has that name" : `that is longer than ${MAX_NAME_LENGTH} characters`;
  if (taken.has(stepName) || stepName.length > MAX_NAME_LENGTH) {
    throw new JobDefinitionError(`A partition of step "${name}" would run as "${stepName}", and ${flaw}.`);
  }
  taken.add(stepName);
}

function claimOutput(path: string, partition: string, outputs: Map<string, string>): void {
  if (outputs.has(path)) throw sameOutput(`"${outputs.get(path)}" and "${partition}"`, path);
  outputs.set(path, partition);
}

export function sameOutput(partitions: string, path: string): Error {
  return new JobDefinitionError(
    `Partitions ${partitions} both write ${path}. Put the partition's name in the path, or use mergedOutput().`,
  );
}
