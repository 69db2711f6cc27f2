import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stepAt } from "../definition/step-address.ts";
import { databasesOf } from "../definition/step.ts";
import { CRASHED } from "../domain/exit-status.ts";
import type { StepRun } from "../engine/step-run.ts";
import { packError, redactError, unpackError, type PackedError } from "../engine/threads/crossing.ts";
import { serveRequest, type ProcessAnswer, type ProcessRequest, type Transport } from "../engine/threads/transport.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { createLog } from "../secrets/log.ts";
import { decode, encode } from "../values/codec.ts";
import { MAX_LOSSES, type Queues } from "./queues.ts";
import type { WorkerWatch } from "./worker-watch.ts";
import type { WorkerContext } from "./worker.ts";

export interface ChunkMessage {
  readonly executionId: number;
  readonly version: string;
  /** The name of the step, or of the partitioned step around it. */
  readonly step: string;
  /** The request, encoded: it holds a partition's values, and users' text that a queue's JSON may not take. */
  readonly request: string;
}

/** JSON text, or null from a worker that refuses. */
type ChunkReply = string | null;

type ChunkOutcome = { readonly answer: ProcessAnswer } | { readonly error: PackedError };

const [FIRST_POLL_MS, LAST_POLL_MS] = [5, 200];
/** An answer that nobody has fetched, because the job's process has died, is dropped after so many seconds. */
const ANSWER_AGE = 600;

/**
 * Has workers process a step's items. They commit nothing, so a request whose message or worker is lost is simply
 * made again.
 */
export async function remoteChunking(run: StepRun, queues: Queues, watch: WorkerWatch): Promise<Transport> {
  const queue = await queues.queue<ChunkMessage, ChunkReply>("chunks");
  let inFlight = 0;
  /** A quarter of what the last answer took. Asking sooner would only take a core from the workers. */
  let firstPollMs = FIRST_POLL_MS;
  return { lanes: 8, requestMs: 500, process, close: () => queues.close() };

  function process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer> {
    const { executionId } = request.step;
    const message = { executionId, version: watch.version, step: run.address.step, request: encode(request) };
    if (inFlight++ === 0) watch.served();
    return askUntilAnswered(message, signal).finally(() => inFlight--);
  }

  async function askUntilAnswered(message: ChunkMessage, signal: AbortSignal): Promise<ProcessAnswer> {
    for (;;) {
      const reply = await untilAborted(ask(message, signal), signal);
      if (reply !== null) {
        watch.served();
        const outcome = JSON.parse(reply) as ChunkOutcome;
        if ("error" in outcome) throw unpackError(outcome.error);
        return outcome.answer;
      }
      await waiting();
      await sleep(LAST_POLL_MS);
    }
  }

  /** Called while no worker has the request. It throws if the job is stopping, or has waited too long. */
  function waiting(): Promise<void> {
    run.windingDown.throwIfAborted();
    return watch.unserved();
  }

  /** Resolves to null if the request must be made again. */
  async function ask(message: ChunkMessage, signal: AbortSignal): Promise<ChunkReply> {
    const kept = { age: ANSWER_AGE };
    const sent = await queues.attempt(
      queue.add("chunk", message, { jobId: randomUUID(), removeOnComplete: kept, removeOnFail: kept }),
    );
    const id = sent?.id;
    if (id === undefined) return null;
    try {
      const sentAt = performance.now();
      for (let wait = firstPollMs; !signal.aborted; wait *= 1.25) {
        await sleep(Math.min(wait, LAST_POLL_MS));
        const state = await queues.attempt(queue.getJobState(id));
        if (state === "completed") {
          firstPollMs = Math.max((performance.now() - sentAt) / 4, FIRST_POLL_MS);
          return (await queues.attempt(queue.getJob(id)))?.returnvalue ?? null;
        }
        // A processor's error comes back as an answer. A message fails only when too many workers died with it.
        if (state === "failed") throw tooManyLosses();
        if (state !== "waiting" && state !== "active") break;
        if (state === "waiting" || !(await watch.hasLiveWorker())) await waiting();
      }
      return null;
    } finally {
      void settled(queue.remove(id));
    }
  }
}

function tooManyLosses(): Error {
  const message = `${MAX_LOSSES} workers in a row were lost with the same items in hand, so one of those may end a worker, or block it for longer than its --lease.`;
  return new BatchError(CRASHED, message);
}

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
  const step = stepAt(job, { params, step: message.step, partition });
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
