import { allSteps, type FlowGraph } from "../definition/flow-graph.ts";
import { stepOf } from "../definition/partitioned.ts";
import type { Step } from "../definition/step.ts";
import { databasesOf } from "../definition/step-database.ts";
import { decode } from "../values/codec.ts";
import { messageOf } from "../errors/errors.ts";
import { decodeContext, WorkingContext } from "../domain/execution-context.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { Log } from "../secrets/log.ts";
import { asPlanned, type PlannedPartition } from "../domain/partition.ts";
import { ELSEWHERE, lastCheckpoint } from "../repository/checkpoints/checkpoint.ts";
import type { Store } from "../repository/job-repository.ts";
import { listPartitions } from "../repository/partitions/partitions.ts";
import { kindOf } from "./chunk/chunk-loop.ts";
import { databaseScope } from "./database-scope.ts";

/**
 * The inputs that differ from what a completed instance read. Tomorrow's file under today's name looks like a command
 * that was merely run twice, and must not be passed over as one.
 */
export async function changedInputs(
  store: Store,
  graph: FlowGraph,
  completed: JobExecution,
  { params, log }: { readonly params: JobParameters; readonly log: Log },
): Promise<string[]> {
  const { id: executionId, instance } = completed;
  const changed = new Set<string>();
  for (const { step, name, partition } of await withPartitions(store, instance.id, allSteps(graph))) {
    if (step.type !== "chunk" || !step.reader.changedInput) continue;
    const checkpoint = await lastCheckpoint(store, store.database, instance.id, name);
    if (checkpoint?.phase !== "completed" || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(step)) continue;
    const { key, epoch } = checkpoint;
    try {
      const input = await step.reader.changedInput(decode(checkpoint.position), {
        params,
        context: new WorkingContext(decodeContext(checkpoint.context)),
        jobContext: new WorkingContext(completed.context),
        signal: new AbortController().signal,
        log,
        step: { job: instance.jobName, name, instanceId: instance.id, executionId, key, epoch, partition },
        ...databaseScope({ store, executionId }, await store.business.open(databasesOf(step).usual)),
      });
      if (input !== undefined) changed.add(input);
    } catch (error) {
      changed.add(`The input of step "${name}", which could not be checked (${messageOf(error)}),`);
    }
  }
  return [...changed];
}

interface Checkpointed {
  readonly step: Step;
  readonly name: string;
  readonly partition?: PlannedPartition;
}

/** Each step under the name of its checkpoint, with a partitioned one replaced by its partitions. */
async function withPartitions(store: Store, instanceId: number, steps: readonly Step[]): Promise<Checkpointed[]> {
  const partitions = await listPartitions(store, instanceId);
  return steps.flatMap((step): Checkpointed[] => {
    if (step.type !== "partitioned") return [{ step, name: step.name }];
    const own = partitions.filter((each) => each.step === step.name);
    return own.map((each) => ({
      step: stepOf(step, each),
      name: each.stepName,
      partition: asPlanned(each),
    }));
  });
}
