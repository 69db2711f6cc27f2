import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { stepAt } from "../definition/step-address.ts";
import { databasesOf } from "../definition/step-database.ts";
import { CRASHED } from "../domain/exit-status.ts";
import type { StepRun } from "../engine/step-run.ts";
import { packError, redactError, unpackError, type PackedError } from "../engine/threads/crossing.ts";
import { serveRequest, type ProcessAnswer, type ProcessRequest, type Transport } from "../engine/threads/transport.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { createLog } from "../secrets/log.ts";
import { decode, encode } from "../values/codec.ts";
import type { Duration } from "../values/duration.ts";
import { versionOf } from "./job-version.ts";
import { MAX_LOSSES, type Queue, type Queues } from "./queues.ts";
import { WorkerWatch } from "./worker-watch.ts";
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
export class RemoteChunking implements Transport {
  readonly lanes = 8;
  readonly requestMs = 500;
  readonly #run: StepRun;
  readonly #queues: Queues;
  readonly #queue: Queue<ChunkMessage, ChunkReply>;
  readonly #version: string;
  readonly #watch: WorkerWatch;
  #inFlight = 0;
  /** A quarter of what the last answer took. Asking sooner would only take a core from the workers. */
  #firstPollMs = FIRST_POLL_MS;

  constructor(run: StepRun, queues: Queues, queue: Queue<ChunkMessage, ChunkReply>, waitFor: Duration) {
    this.#run = run;
    this.#queues = queues;
    this.#queue = queue;
    this.#version = versionOf(run.job.job);
    this.#watch = new WorkerWatch(run, queues, this.#version, waitFor);
  }

  process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer> {
    const { executionId } = request.step;
    const message = { executionId, version: this.#version, step: this.#run.address.step, request: encode(request) };
    if (this.#inFlight++ === 0) this.#watch.served();
    return this.#answerTo(message, signal).finally(() => this.#inFlight--);
  }

  async #answerTo(message: ChunkMessage, signal: AbortSignal): Promise<ProcessAnswer> {
    for (;;) {
      const reply = await untilAborted(this.#ask(message, signal), signal);
      if (reply !== null) {
        this.#watch.served();
        const outcome = JSON.parse(reply) as ChunkOutcome;
        if ("error" in outcome) throw unpackError(outcome.error);
        return outcome.answer;
      }
      await this.#waiting();
      await sleep(LAST_POLL_MS);
    }
  }

  /** Called while no worker has the request. It throws if the job is stopping, or has waited too long. */
  #waiting(): Promise<void> {
    this.#run.windingDown.throwIfAborted();
    return this.#watch.unserved();
  }

  close(): Promise<void> {
    return this.#queues.close();
  }

  /** Resolves to null if the request must be made again. */
  async #ask(message: ChunkMessage, signal: AbortSignal): Promise<ChunkReply> {
    const queue = this.#queue;
    const kept = { age: ANSWER_AGE };
    const sent = await this.#queues.attempt(
      queue.add("chunk", message, { jobId: randomUUID(), removeOnComplete: kept, removeOnFail: kept }),
    );
    const id = sent?.id;
    if (id === undefined) return null;
    try {
      const sentAt = performance.now();
      for (let wait = this.#firstPollMs; !signal.aborted; wait *= 1.25) {
        await sleep(Math.min(wait, LAST_POLL_MS));
        const state = await this.#queues.attempt(queue.getJobState(id));
        if (state === "completed") {
          this.#firstPollMs = Math.max((performance.now() - sentAt) / 4, FIRST_POLL_MS);
          return (await this.#queues.attempt(queue.getJob(id)))?.returnvalue ?? null;
        }
        // A processor's error comes back as an answer. A message fails only when too many workers died with it.
        if (state === "failed") throw tooManyLosses();
        if (state !== "waiting" && state !== "active") break;
        if (state === "waiting" || !(await this.#watch.hasLiveWorker())) await this.#waiting();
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
