import { allSteps, type FlowGraph } from "../../definition/flow-graph.ts";
import { storedParameters, type Job } from "../../definition/job.ts";
import { stepOf } from "../../definition/partitioned.ts";
import { databasesOf, type Step } from "../../definition/step.ts";
import { decodeContext, WorkingContext } from "../../domain/execution-context.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { PARENT, type JobParameters } from "../../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError, JobRestartError } from "../../domain/launch-errors.ts";
import { asPlanned, type PlannedPartition } from "../../domain/partition.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { noOrigins } from "../../item/origin-of.ts";
import { ELSEWHERE, lastCheckpoint, type Checkpoint } from "../../repository/checkpoints/checkpoint.ts";
import { findExecution, findPurged, loadExecution, loadLaunch } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { Refusal } from "../../repository/launches/launch.ts";
import { listPartitions } from "../../repository/partitions/partitions.ts";
import type { Log } from "../../secrets/log.ts";
import { storesScope } from "../../stores/store-of.ts";
import { decode } from "../../values/codec.ts";
import { kindOf } from "../chunk/chunk-loop.ts";
import { databaseScope } from "../database-scope.ts";
import { standsFor, type OuterLaunch } from "./recurrence.ts";
import { lastExecutionUnder } from "./same-work.ts";
import { namesakes, workParameters } from "./work-keys.ts";

/** A launch, and the key of the instance that has its work. */
export interface Launch {
  readonly job: Job;
  readonly key: string;
  readonly graph: FlowGraph;
  readonly params: JobParameters;
  readonly log: Log;
}

/** Says why a launch was refused. */
export async function errorFor(
  store: Store,
  { reason, executionId }: Refusal,
  launch: Launch,
  outer: OuterLaunch | undefined,
): Promise<Error> {
  const { job, key, params } = launch;
  const stored = await findExecution(store, executionId);
  const last = stored ?? (await findPurged(store, job.name, key)) ?? (await loadExecution(store, executionId));
  if (reason !== "ALREADY_COMPLETE") return new JobRestartError(last, reason);
  if (
    outer &&
    last.parameters[PARENT] !== outer.key &&
    !standsFor(last, workParameters(storedParameters(job, params)), outer)
  ) {
    return new BatchError(
      "ALREADY_COMPLETE",
      `Another launch has run job "${job.name}" with these parameters (execution ${last.id}), and it cannot be told ` +
        `whether step "${outer.step.name}" means to run it again. Give the step allowStartIfComplete: true if it does, ` +
        "or allowStartIfComplete: false if that run stands for it, and restart.",
    );
  }
  return alreadyComplete(store, last, launch);
}

/** The error with which a tick fails if its work is complete, but was done on other input than is there now. */
export async function unreadInput(store: Store, launch: Launch): Promise<Error | undefined> {
  const last = await lastExecutionUnder(store, launch.job.name, launch.key);
  if (last?.status !== "COMPLETED") return undefined;
  const { mayHaveNewInput, changedInputs: changed } = await alreadyComplete(store, last, launch);
  if (!mayHaveNewInput) return undefined;
  const why =
    changed.length > 0
      ? `${changed.join(", ")} has changed since`
      : "its history has been purged, so its input cannot be checked";
  return new BatchError(
    "ALREADY_COMPLETE",
    `Execution ${last.id} has done this tick's work, but ${why}. ` +
      "Restart this execution to do all the work again on the input as it is now, or abandon it.",
  );
}

export async function alreadyComplete(
  store: Store,
  last: JobExecution,
  launch: Launch,
): Promise<JobInstanceAlreadyCompleteError> {
  const { job, graph, params } = launch;
  // Of a purged execution only the end is known.
  if (last.startTime === null) {
    const hasInput = allSteps(graph).some((step) => step.type === "chunk" && step.reader.changedInput !== undefined);
    return new JobInstanceAlreadyCompleteError(last, [], hasInput);
  }
  const { directory = "" } = (await loadLaunch(store, last.id)) ?? {};
  const others = await namesakes(storedParameters(job, params), directory);
  return new JobInstanceAlreadyCompleteError(
    last,
    others.length > 0 ? others : await changedInputs(store, graph, last, launch),
  );
}

/**
 * The inputs that differ from what a completed instance read. Tomorrow's file under today's name looks like a command
 * that was merely run twice, and must not be passed over as one.
 */
async function changedInputs(
  store: Store,
  graph: FlowGraph,
  completed: JobExecution,
  launch: Launch,
): Promise<string[]> {
  const { instance } = completed;
  const changed = new Set<string>();
  for (const each of await withPartitions(store, instance.id, allSteps(graph))) {
    const { step, name } = each;
    if (step.type !== "chunk" || !step.reader.changedInput) continue;
    const checkpoint = await lastCheckpoint(store, store.database, instance.id, name);
    if (checkpoint?.phase !== "completed" || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(step)) continue;
    try {
      const scope = await readerScope(store, completed, each, checkpoint, launch);
      const input = await step.reader.changedInput(decode(checkpoint.position), scope);
      if (input !== undefined) changed.add(input);
    } catch (error) {
      changed.add(`The input of step "${name}", which could not be checked (${messageOf(error)}),`);
    }
  }
  return [...changed];
}

/** The scope in which to ask a step's reader about its checkpoint, outside any run. */
export async function readerScope(
  store: Store,
  execution: JobExecution,
  { step, name, partition }: Checkpointed,
  checkpoint: Checkpoint,
  { job, params, log }: Omit<Launch, "key">,
): Promise<StepScope> {
  const { id: executionId, instance } = execution;
  const { key, epoch } = checkpoint;
  return {
    params,
    dryRun: false,
    context: new WorkingContext(decodeContext(checkpoint.context)),
    jobContext: new WorkingContext(execution.context),
    signal: new AbortController().signal,
    log,
    step: { job: instance.jobName, name, instanceId: instance.id, executionId, key, epoch, partition },
    originOf: noOrigins,
    ...storesScope(job.stores),
    ...databaseScope({ store, executionId }, await store.business.open(databasesOf(step).usual)),
  };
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
    return own.map((each) => ({ step: stepOf(step, each), name: each.stepName, partition: asPlanned(each) }));
  });
}
