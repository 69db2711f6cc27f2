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
import { shareOf } from "./handshake.ts";
import { PARCEL_LIFE_MS, type Parcels } from "./parcels.ts";
import { MAX_LOSSES, type Queues } from "./queues.ts";
import type { Summons, WorkerWatch } from "./worker-watch.ts";
import type { WorkerContext } from "./worker-context.ts";

/** All requests of a step are under the same terms. */
export const CHUNKS_SHARE = 0;

export interface ChunkMessage extends Summons {
  /** The name of the step, or of the partitioned step around it. */
  readonly step: string;
  /** A parcel of the request, encoded: it holds a partition's values, and users' text that a queue's JSON may not take. */
  readonly request: string;
}

/** A parcel of JSON text, or null from a worker that refuses. */
type ChunkReply = string | null;

type ChunkOutcome = { readonly answer: ProcessAnswer } | { readonly error: PackedError };

const [FIRST_POLL_MS, LAST_POLL_MS] = [5, 200];
/** A worker that refuses a request has it in hand for less than this. */
const REFUSAL_MS = 1000;

/**
 * Has workers process a step's items. They commit nothing, so a request whose message or worker is lost is simply
 * made again.
 */
export async function remoteChunking(run: StepRun, queues: Queues, watch: WorkerWatch): Promise<Transport> {
  const queue = await queues.queue<ChunkMessage, ChunkReply>("chunks");
  const parcels = queues.parcels(queue);
  let inFlight = 0;
  /** A quarter of what the last answer took. Asking sooner would only take a core from the workers. */
  let firstPollMs = FIRST_POLL_MS;
  return { lanes: 8, requestMs: 500, process, close: () => queues.close() };

  function process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer> {
    if (inFlight++ === 0) watch.served();
    return askUntilAnswered(encode(request), signal).finally(() => inFlight--);
  }

  async function askUntilAnswered(request: string, signal: AbortSignal): Promise<ProcessAnswer> {
    for (;;) {
      const reply = await untilAborted(ask(request, signal), signal);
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
  async function ask(request: string, signal: AbortSignal): Promise<string | null> {
    const parcel = await queues.attempt(parcels.wrap(request));
    if (parcel === undefined) return null;
    let message = { ...watch.summons, step: run.address.step, request: parcel };
    const kept = { age: PARCEL_LIFE_MS / 1000 };
    let reply: ChunkReply = null;
    const sent = await queues.attempt(
      queue.add("chunk", message, { jobId: randomUUID(), removeOnComplete: kept, removeOnFail: kept }),
    );
    if (sent?.id === undefined) return null;
    const { id } = sent;
    try {
      const sentAt = performance.now();
      for (let wait = firstPollMs; !signal.aborted; wait *= 1.25) {
        await sleep(Math.min(wait, LAST_POLL_MS));
        const state = await queues.attempt(queue.getJobState(id));
        if (state === "completed") {
          firstPollMs = Math.max((performance.now() - sentAt) / 4, FIRST_POLL_MS);
          reply = (await queues.attempt(queue.getJob(id)))?.returnvalue ?? null;
          return (reply && (await queues.attempt(parcels.unwrap(reply)))) ?? null;
        }
        // A processor's error comes back as an answer. A message fails only when too many workers died with it.
        if (state === "failed") throw tooManyLosses();
        if (state !== "waiting" && state !== "active") break;
        // A copy of the repository that was made while the message waits has the mark with which that was sent.
        if (state === "waiting" && message.mark !== watch.summons.mark) {
          message = { ...message, ...watch.summons };
          await queues.attempt(sent.updateData(message));
        }
        if (state === "waiting" || !(await watch.hasLiveWorker())) await waiting();
        else if (performance.now() - sentAt > REFUSAL_MS) watch.served();
      }
      return null;
    } finally {
      void settled(Promise.all([queue.remove(id), parcels.discard(reply ? [parcel, reply] : [parcel])]));
    }
  }
}

function tooManyLosses(): Error {
  const message = `${MAX_LOSSES} workers in a row were lost with the same items in hand, so one of those may end a worker, or block it for longer than its --lease.`;
  return new BatchError(CRASHED, message);
}

/** Processes the items that a step has sent, and answers with the results. */
export async function serveChunk(context: WorkerContext, parcels: Parcels, message: ChunkMessage): Promise<ChunkReply> {
  const request = await parcels.unwrap(message.request);
  if (!request) return null;
  let outcome: ChunkOutcome | undefined;
  try {
    const answer = await answerTo(context, message, decode(request) as ProcessRequest);
    outcome = answer && { answer };
  } catch (error) {
    outcome = { error: redactError(packError(error)) };
  }
  // Whatever went wrong while the worker was being ended is no fault of the items.
  return outcome && !context.controls.abort.signal.aborted ? parcels.wrap(JSON.stringify(outcome)) : null;
}

async function answerTo(
  context: WorkerContext,
  message: ChunkMessage,
  request: ProcessRequest,
): Promise<ProcessAnswer | undefined> {
  const { executionId } = message;
  const assignment = await context.assignment(message);
  if (!assignment) return undefined;
  const { job, params } = assignment;
  const { name, partition } = request.step;
  const step = stepAt(job, { params, step: message.step, partition });
  if (step.type !== "chunk") throw new JobDefinitionError(`On a worker, "${name}" is no longer a chunk step.`);
  if (!(await context.meetsTerms(message, CHUNKS_SHARE, shareOf(job, step, false)))) return undefined;

  const { store, executionLogs } = context.environment;
  const { usual, target } = databasesOf(step);
  const database = await store.business.open(usual);
  const answer = await serveRequest(step, request, {
    params,
    signal: context.controls.abort.signal,
    log: createLog(executionLogs.of(executionId), {
      job: job.name,
      executionId,
      step: name,
      ...(partition && { partition: partition.name }),
    }),
    database,
    target: await store.business.open(target),
    connect: async (named) => (named ? store.business.open(named) : database),
  });
  const outcomes = answer.outcomes.map((each) =>
    typeof each === "string" ? each : { ...each, error: redactError(each.error) },
  );
  return { ...answer, outcomes };
}
