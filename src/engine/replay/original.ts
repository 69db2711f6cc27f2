import type { ChunkStep } from "../../definition/chunk-step.ts";
import { allSteps, planJob, type FlowGraph } from "../../definition/flow-graph.ts";
import { declaredSecrets, type Job } from "../../definition/job.ts";
import { stepOf } from "../../definition/partitioned.ts";
import type { Step } from "../../definition/step.ts";
import { fromStoredParameters, type JobParameters } from "../../domain/job-parameters.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { asPlanned, type PlannedPartition } from "../../domain/partition.ts";
import { lastCheckpoint } from "../../repository/checkpoints/checkpoint.ts";
import { loadExecutionState } from "../../repository/history/execution-state.ts";
import { loadParameters } from "../../repository/history/executions.ts";
import { loadOuters } from "../../repository/history/nesting.ts";
import type { Store } from "../../repository/job-repository.ts";
import { loadPlan, type StoredPartition } from "../../repository/partitions/partitions.ts";
import { completedExecution, replayIn } from "../../repository/replays.ts";

/** A completed instance, with its job's steps built from its parameters. */
export interface Original {
  readonly instanceId: number;
  /** Its last execution. */
  readonly executionId: number;
  readonly job: Job;
  readonly params: JobParameters;
  readonly graph: FlowGraph;
  /** For a nested job: the instance around it, and the step that ran it. */
  readonly outer?: { readonly original: Original; readonly step: string };
}

/** The instance whose rejects an execution has. For a replay, that is the one which it replays. */
export async function originalIdOf(store: Store, executionId: number): Promise<number> {
  const { instanceId } = await loadExecutionState(store, executionId);
  return (await replayIn(store, store.database, instanceId))?.originalId ?? instanceId;
}

/** The last execution of the job that was launched, which is the one around a nested job. */
export async function outermostExecution(store: Store, instanceId: number): Promise<number> {
  const executionId = await completedExecution(store, store.database, instanceId);
  const outer = (await loadOuters(store, [executionId])).get(executionId);
  return outer ? outermostExecution(store, (await loadExecutionState(store, outer.latestId)).instanceId) : executionId;
}

/** `given` is the instance's job, or one that has it nested. */
export async function loadOriginal(store: Store, given: Job, instanceId: number): Promise<Original> {
  const executionId = await completedExecution(store, store.database, instanceId);
  const { job: name } = await loadExecutionState(store, executionId);
  const around = name === given.name ? undefined : (await loadOuters(store, [executionId])).get(executionId);
  const outer = around && {
    original: await loadOriginal(store, given, (await loadExecutionState(store, around.latestId)).instanceId),
    step: around.step,
  };
  const step = outer && allSteps(outer.original.graph).find((each) => each.name === outer.step);
  const own = step?.type === "job" ? step.job : given;
  if (own.name !== name)
    throw new JobOperationError(`Execution ${executionId} is of job "${name}", not of "${own.name}".`);

  const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
  // A nested job may have been handed a secret that it does not declare.
  const handed = Object.fromEntries(stored.flatMap((each) => (each.type === "secret" ? [[each.name, each.text]] : [])));
  const job = { module: given.module, ...own, secrets: { ...handed, ...own.secrets } };
  const variables = declaredSecrets(job);
  const params = fromStoredParameters(
    stored.map((each) => (each.type === "secret" ? { ...each, text: variables[each.name] ?? each.text } : each)),
  );
  return { instanceId, executionId, job, params, graph: planJob(job, params), ...(outer && { outer }) };
}

/** A step or a partition that has rejects. */
export interface RejectingStep {
  readonly name: string;
  readonly step: ChunkStep;
  /** The step that the job's flow has: this one, or the partitioned one. */
  readonly inFlow: Step;
  readonly partition?: PlannedPartition;
}

/** Finds the step that stored its rejects under a name. */
export async function stepFinder(
  store: Store,
  { instanceId, graph, job }: Original,
): Promise<(name: string) => RejectingStep> {
  const steps = allSteps(graph);
  const partitions = new Map<string, StoredPartition>();
  for (const { name } of steps.filter(({ type }) => type === "partitioned")) {
    const plan = await lastCheckpoint(store, store.database, instanceId, name);
    for (const each of plan ? await loadPlan(store, plan.key) : []) partitions.set(each.stepName, each);
  }
  return (name) => {
    const stored = partitions.get(name);
    const inFlow = steps.find((each) => each.name === (stored?.step ?? name));
    const partition = stored && asPlanned(stored);
    const step = inFlow?.type === "partitioned" && partition ? stepOf(inFlow, partition) : inFlow;
    if (inFlow && step?.type === "chunk") return { name, step, inFlow, ...(partition && { partition }) };
    throw new JobOperationError(
      `Job "${job.name}" no longer has the chunk step "${name}". Put it back to replay its rejects.`,
    );
  };
}

/** The flow steps and splits that hold a step, from the outside in. */
export function stepsAround(graph: FlowGraph, name: string): Step[] {
  const holds = (inner: FlowGraph): boolean => allSteps(inner).some((each) => each.name === name);
  const node = [...graph.steps.values()].find(({ inner }) => inner.some(holds));
  return node ? [node.step, ...node.inner.flatMap((inner) => stepsAround(inner, name))] : [];
}
