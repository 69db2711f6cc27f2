import { stepAt } from "../definition/step-address.ts";
import { databasesOf } from "../definition/step-database.ts";
import { packError, redactError } from "../engine/threads/crossing-errors.ts";
import { serveRequest } from "../engine/threads/serve-request.ts";
import type { ProcessAnswer, ProcessRequest } from "../engine/threads/transport.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { createLog } from "../secrets/log.ts";
import { decode } from "../values/codec.ts";
import type { ChunkMessage, ChunkOutcome, ChunkReply } from "./remote-chunking.ts";
import type { WorkerContext } from "./worker-context.ts";

/** Processes the items that a step has sent, and answers with the results. */
export async function serveChunk(context: WorkerContext, message: ChunkMessage): Promise<ChunkReply> {
  let outcome: ChunkOutcome | undefined;
  try {
    const answer = await answerTo(context, message);
    outcome = answer && { answer };
  } catch (error) {
    outcome = { error: redactError(packError(error)) };
  }
  // Whatever went wrong while the worker was being ended is no fault of the items.
  return outcome && !context.controls.abort.signal.aborted ? JSON.stringify(outcome) : null;
}

async function answerTo(context: WorkerContext, message: ChunkMessage): Promise<ProcessAnswer | undefined> {
  const { executionId } = message;
  const assignment = await context.assignment(executionId, message.version);
  if (!assignment) return undefined;
  const { job, params } = assignment;
  const request = decode(message.request) as ProcessRequest;
  const { name, partition } = request.step;
  const step = stepAt(job, { module: job.module, job: job.name, params, step: message.step, partition });
  if (step.type !== "chunk") throw new JobDefinitionError(`On a worker, "${name}" is no longer a chunk step.`);

  const { store, log } = context.environment;
  const { usual, target } = databasesOf(step);
  const database = await store.business.open(usual);
  const answer = await serveRequest(step, request, {
    params,
    signal: context.controls.abort.signal,
    log: createLog(log, { job: job.name, executionId, step: name, ...(partition && { partition: partition.name }) }),
    database,
    target: await store.business.open(target),
    connect: async (named) => (named ? store.business.open(named) : database),
  });
  const outcomes = answer.outcomes.map((each) =>
    typeof each === "string" ? each : { ...each, error: redactError(each.error) },
  );
  return { ...answer, outcomes };
}
