import { setTimeout as sleep } from "node:timers/promises";
import { checkJob } from "../definition/checks/job-checks.ts";
import type { Job } from "../definition/job.ts";
import type { JobInstance } from "../domain/job-instance.ts";
import { fromStoredParameters, type JobParameters } from "../domain/job-parameters.ts";
import { sql } from "../domain/sql.ts";
import { Abort, Cancellation } from "../engine/abort.ts";
import type { LauncherOptions } from "../engine/job-launcher.ts";
import { environmentOf, type Controls, type Environment } from "../engine/launch.ts";
import {
  failToStart,
  partitionedStepOf,
  runPartition,
  type PartitionHost,
} from "../engine/partitions/partition-run.ts";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { findExecutions, loadParameters } from "../repository/history/executions.ts";
import type { JobRepository } from "../repository/job-repository.ts";
import { WORKER_HEARTBEAT_MS, WorkerRegistration } from "../repository/launches/workers.ts";
import {
  nextOffer,
  takePartition,
  type OfferedPartition,
  type PartitionMessage,
} from "../repository/partitions/partition-offers.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import { createLog, type Log } from "../secrets/log.ts";
import { checkWhole } from "../values/option-checks.ts";
import { versionOf } from "./job-version.ts";
import { LaunchService, notifyOfLaunch, type LaunchMessage } from "./launch-queue.ts";
import { Queues, type Queue, type QueueOptions, type WorkKind } from "./queues.ts";
import { serveChunk, type ChunkMessage } from "./remote-chunking.ts";

export interface WorkerOptions extends QueueOptions, Omit<LauncherOptions, "handleSignals"> {
  /** How many partitions it runs at once. It takes as many queued jobs and as many chunks beside them. Default 1. */
  readonly slots?: number | undefined;
}

/** A worker that runs in this process. */
export interface RunningWorker extends AsyncDisposable {
  /** Where its queue is, without a password. */
  readonly queue: string;
  /** Takes no more work, lets the chunks in hand commit, and hands the rest back for other workers. */
  drain(): Promise<void>;
  /** Like `drain`, but the chunks in hand roll back. With an `error`, their partitions and jobs fail with it. */
  abort(error?: unknown): Promise<void>;
}

/** Serves the partitions, whole steps, chunks and queued launches of `jobs`. Resolves once it listens. */
export async function startWorker(
  repository: JobRepository,
  jobs: readonly Job[],
  options: WorkerOptions = {},
): Promise<RunningWorker> {
  jobs.forEach(checkJob);
  checkWhole(options.slots ?? 1, 1, 1000, "A worker's slots");
  const controls = { stop: new Abort(), abort: new Abort() };
  const worker = new Worker(new WorkerContext(environmentOf(repository, options), controls, jobs), options);
  await closeOnError({ close: () => worker.drain() }, () => worker.start());
  return worker;
}

class Worker implements RunningWorker {
  readonly queue: string;
  readonly #context: WorkerContext;
  readonly #queues: Queues;
  readonly #slots: number;
  readonly #registration: WorkerRegistration;
  readonly #launches: LaunchService;
  readonly #inFlight = new Map<Promise<unknown>, WorkKind>();
  readonly #drained = new Abort();
  readonly #releaseConnections: () => void;
  #heartbeat: Promise<void> | undefined;
  #draining: Promise<void> | undefined;

  constructor(context: WorkerContext, options: WorkerOptions) {
    const { store } = context.environment;
    this.#context = context;
    this.#queues = new Queues(store, options, context.log);
    this.queue = this.#queues.location;
    this.#slots = options.slots ?? 1;
    this.#registration = new WorkerRegistration(store);
    this.#launches = new LaunchService(context, this.#queues.pool);
    this.#releaseConnections = store.business.budget.reserve({ steps: 2 * this.#slots });
  }

  async start(): Promise<void> {
    const context = this.#context;
    await context.environment.store.business.open(undefined);
    const launches = await this.#queues.queue<LaunchMessage>("launches");
    await this.#registration.forgetTheDead();
    await this.#report();
    await Promise.all([
      this.#serve("partitions", (message: PartitionMessage) => servePartitions(context, message)),
      this.#serve("chunks", (message: ChunkMessage) => serveChunk(context, message)),
      this.#serve("launches", ({ id }: LaunchMessage) => this.#launches.serve(id)),
    ]);
    this.#heartbeat = this.#keepBeating(launches);
  }

  drain(): Promise<void> {
    return (this.#draining ??= this.#drain());
  }

  abort(error: unknown = new Cancellation("The worker is shutting down.")): Promise<void> {
    const draining = this.drain();
    this.#context.controls.abort.abort(error);
    return draining;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.drain();
  }

  async #drain(): Promise<void> {
    this.#context.controls.stop.abort(new Cancellation("The worker is shutting down."));
    await this.#queues.pause();
    while (this.#inFlight.size > 0) await Promise.allSettled(this.#inFlight.keys());
    this.#drained.abort(undefined);
    await Promise.all([this.#queues.close(), this.#heartbeat]);
    this.#releaseConnections();
    await this.#registration.remove();
  }

  #serve<Message>(kind: WorkKind, handle: (message: Message) => Promise<unknown>): Promise<void> {
    const { environment, controls, log } = this.#context;
    return this.#queues.serve(kind, { slots: this.#slots, lease: environment.leaseDuration }, (message: Message) => {
      // A draining worker drops the message. Its sender sees that the work was not taken, and sends another.
      if (controls.stop.signal.aborted) return Promise.resolve(null);
      const work = handle(message).catch((error: unknown) => log.error(messageOf(error)));
      this.#inFlight.set(work, kind);
      return work.finally(() => this.#inFlight.delete(work));
    });
  }

  async #keepBeating(queue: Queue<LaunchMessage>): Promise<void> {
    const { signal } = this.#drained;
    const beat = async (): Promise<void> => {
      await this.#report();
      if (this.#draining || this.#busyWith("launches") >= this.#slots) return;
      for (const launch of await this.#launches.unowned()) void this.#queues.attempt(notifyOfLaunch(queue, launch));
    };
    do await beat().catch((error: unknown) => this.#context.log.warn(messageOf(error)));
    while (await sleep(WORKER_HEARTBEAT_MS, true, { signal }).catch(() => false));
  }

  #report(): Promise<void> {
    return this.#registration.renew({
      versions: this.#context.versions,
      queue: this.queue,
      pool: this.#queues.pool,
      slots: this.#slots,
      busy: Math.max(this.#busyWith("partitions"), this.#busyWith("chunks")),
      status: this.#draining ? "draining" : "working",
    });
  }

  #busyWith(kind: WorkKind): number {
    return [...this.#inFlight.values()].filter((each) => each === kind).length;
  }
}

/** An execution of one of a worker's jobs. */
export interface Assignment {
  readonly job: Job;
  readonly params: JobParameters;
  readonly instance: JobInstance;
}

/** What a worker's three kinds of work share: its repository, its jobs, and the signals that end it. */
export class WorkerContext {
  readonly environment: Environment;
  readonly controls: Controls;
  readonly log: Log;
  /** By the job's name. They are taken at the start, since a deployment may change the files under a running worker. */
  readonly versions: Readonly<Record<string, string>>;
  readonly #jobs: ReadonlyMap<string, Job>;
  readonly #warnings = new Set<string>();

  constructor(environment: Environment, controls: Controls, jobs: readonly Job[]) {
    this.environment = environment;
    this.controls = controls;
    this.log = createLog(environment.log, {});
    this.#jobs = new Map(jobs.map((job) => [job.name, job]));
    this.versions = Object.fromEntries(jobs.map((job) => [job.name, versionOf(job)]));
    const twin = jobs.find((job) => this.#jobs.get(job.name) !== job);
    if (twin) throw new JobDefinitionError(`A worker cannot serve two jobs that are both named "${twin.name}".`);
  }

  /** The job, if this worker has that very version of it. Work that is refused stays there for another worker. */
  job(name: string, version: string | undefined): Job | undefined {
    const [job, own] = [this.#jobs.get(name), this.versions[name]];
    if (job && own === version) return job;
    this.warnOnce(
      `Refusing work of job "${name}", version ${version}: this worker has ${job ? `version ${own}` : "no such job"}.`,
    );
    return undefined;
  }

  /** Logs each message once, since refused work is offered again and again. */
  warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.log.warn(message);
    this.#warnings.add(message);
  }

  /** An execution's job, parameters and instance. Undefined if it has ended, or this worker lacks that version. */
  async assignment(executionId: number, version: string | undefined): Promise<Assignment | undefined> {
    const { store } = this.environment;
    const [execution] = await findExecutions(store, sql`e.job_execution_id = ${executionId}`, 1);
    const job = execution?.endTime === null ? this.job(execution.instance.jobName, version) : undefined;
    if (!job || !execution) return undefined;
    const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
    return { job, params: fromStoredParameters(stored), instance: execution.instance };
  }
}

/** For how long one message keeps a worker taking partitions, before the work of other steps has its turn. */
const TURN_MS = 1000;

/** Runs the first partition that waits in the plan which a message names, and more of them if they are short. */
async function servePartitions(context: WorkerContext, message: PartitionMessage): Promise<void> {
  const { store } = context.environment;
  const turnEnds = performance.now() + TURN_MS;
  let host: PartitionHost | undefined;
  for (let offer = await nextOffer(store, message, 0); offer; offer = await nextOffer(store, message, offer.number)) {
    host ??= await hostOrFail(context, offer);
    if (!host || host.stopping.aborted) return;
    const wasTaken = await serve(host, offer);
    if (wasTaken && performance.now() > turnEnds) return;
  }
}

function hostOrFail(context: WorkerContext, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { store } = context.environment;
  return hostFor(context, offer).catch(async (error: unknown) => {
    // The job cannot be built here, as when a secret is not set. Failing the partition tells the manager why.
    const ownership = await takePartition(store, offer);
    if (ownership) await failToStart(ownership, error);
    throw error;
  });
}

/** Resolves to false if another worker was first. */
async function serve(host: PartitionHost, offer: OfferedPartition): Promise<boolean> {
  const { stepName: step, executionId, partition } = offer;
  const log = createLog(host.log, { job: host.job.name, executionId, step, partition: partition.name });
  try {
    const result = await runPartition(host, offer);
    if (!result) return false;
    log[result.status === "FAILED" ? "error" : "info"](`${result.status}. ${result.description ?? ""}`.trim());
  } catch (error) {
    log.warn(messageOf(error));
  }
  return true;
}

async function hostFor(context: WorkerContext, offer: OfferedPartition): Promise<PartitionHost | undefined> {
  const { environment, controls } = context;
  const assignment = await context.assignment(offer.executionId, offer.settings.version);
  if (!assignment) return undefined;
  const { job, params } = assignment;
  return {
    ...assignment,
    store: environment.store,
    step: partitionedStepOf(job, params, offer.step),
    listeners: [...environment.listeners, ...(job.listeners ?? [])],
    log: environment.log,
    stopping: controls.stop.signal,
    signal: controls.abort.signal,
  };
}
