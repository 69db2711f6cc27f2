import { allSteps, type FlowGraph } from "../definition/flow-graph.ts";
import { databasesOf } from "../definition/step-database.ts";
import { decode } from "../domain/codec.ts";
import { messageOf } from "../domain/errors.ts";
import { decodeContext, WorkingContext } from "../domain/execution-context.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { Log } from "../domain/log.ts";
import { ELSEWHERE, lastCheckpoint } from "../repository/checkpoint.ts";
import type { Store } from "../repository/job-repository.ts";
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
  for (const step of allSteps(graph)) {
    if (step.type !== "chunk" || !step.reader.changedInput) continue;
    const checkpoint = await lastCheckpoint(store, store.database, instance.id, step.name);
    if (checkpoint?.phase !== "completed" || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(step)) continue;
    const { key, epoch } = checkpoint;
    try {
      const input = await step.reader.changedInput(decode(checkpoint.position), {
        params,
        context: new WorkingContext(decodeContext(checkpoint.context)),
        jobContext: new WorkingContext(completed.context),
        signal: new AbortController().signal,
        log,
        step: { job: instance.jobName, name: step.name, instanceId: instance.id, executionId, key, epoch },
        ...databaseScope(store, await store.business.open(databasesOf(step).usual)),
      });
      if (input !== undefined) changed.add(input);
    } catch (error) {
      changed.add(`The input of step "${step.name}", which could not be checked (${messageOf(error)}),`);
    }
  }
  return [...changed];
}
