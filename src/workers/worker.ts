import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { checkJob } from "../definition/checks/job-checks.ts";
import type { Job } from "../definition/job.ts";
import { fromStoredParameters } from "../domain/job-parameters.ts";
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
import type { JobRepository, Store } from "../repository/job-repository.ts";
import { forgetDeadWorkers, removeWorkers, renewWorker, WORKER_HEARTBEAT_MS } from "../repository/launches/workers.ts";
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
import { notifyOfLaunch, serveLaunch, unownedLaunches, type LaunchMessage } from "./launch-queue.ts";
import { Queues, type Queue, type QueueOptions, type WorkKind } from "./queues.ts";
import { serveChunk } from "./remote-chunking.ts";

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
  const slots = options.slots ?? 1;
  checkWhole(slots, 1, 1000, "A worker's slots");
  const context = new WorkerContext(environmentOf(repository, options), jobs, options);
  const { store, queues, controls, log } = context;
  const id = randomBytes(16).toString("hex");
  const releaseConnections = store.business.budget.reserve({ steps: 2 * slots });
  const inFlight = new Map<Promise<unknown>, WorkKind>();
  const busyWith = (kind: WorkKind): number => [...inFlight.values()].filter((each) => each === kind).length;
  const drained = new Abort();
  let heartbeat: Promise<void> | undefined;
  let draining: Promise<void> | undefined;
  const drain = (): Promise<void> => (draining ??= windDown());

  await closeOnError({ close: drain }, async () => {
    await store.business.open(undefined);
    const launches = await queues.queue<LaunchMessage>("launches");
    await forgetDeadWorkers(store);
    await report();
    await Promise.all([
      serve("partitions", servePartitions),
      serve("chunks", serveChunk),
      serve("launches", serveLaunch),
    ]);
    heartbeat = keepBeating(launches);
  });
  return { queue: queues.location, drain, abort, [Symbol.asyncDispose]: drain };

  function abort(error: unknown = new Cancellation("The worker is shutting down.")): Promise<void> {
    const ending = drain();
    controls.abort.abort(error);
    return ending;
  }

  async function windDown(): Promise<void> {
    controls.stop.abort(new Cancellation("The worker is shutting down."));
    await queues.pause();
    while (inFlight.size > 0) await Promise.allSettled(inFlight.keys());
    drained.abort(undefined);
    await Promise.all([queues.close(), heartbeat]);
    releaseConnections();
    await removeWorkers(store, [id]);
  }

  function serve<M>(kind: WorkKind, handle: (context: WorkerContext, message: M) => Promise<unknown>): Promise<void> {
    return queues.serve(kind, { slots, lease: context.environment.leaseDuration }, (message: M) => {
      // A draining worker drops the message. Its sender sees that the work was not taken, and sends another.
      if (controls.stop.signal.aborted) return Promise.resolve(null);
      const work = handle(context, message).catch((error: unknown) => log.error(messageOf(error)));
      inFlight.set(work, kind);
      return work.finally(() => inFlight.delete(work));
    });
  }

  async function keepBeating(queue: Queue<LaunchMessage>): Promise<void> {
    const beat = async (): Promise<void> => {
      await report();
      if (draining || busyWith("launches") >= slots) return;
      for (const launch of await unownedLaunches(context)) void queues.attempt(notifyOfLaunch(queue, launch));
    };
    do await beat().catch((error: unknown) => log.warn(messageOf(error)));
    while (await sleep(WORKER_HEARTBEAT_MS, true, { signal: drained.signal }).catch(() => false));
  }

  function report(): Promise<void> {
    return renewWorker(store, {
      id,
      versions: context.versions,
      queue: queues.location,
      pool: queues.pool,
      slots,
      busy: Math.max(busyWith("partitions"), busyWith("chunks")),
      status: draining ? "draining" : "working",
    });
  }
}

/** An execution of one of a worker's jobs. */
type Assignment = Pick<PartitionHost, "job" | "params" | "instance">;

/** What a worker's three kinds of work share: its repository, its jobs, and the signals that end it. */
export class WorkerContext {
  readonly environment: Environment;
  readonly store: Store;
  readonly queues: Queues;
  readonly controls: Controls = { stop: new Abort(), abort: new Abort() };
  readonly log: Log;
  /** By the job's name. They are taken at the start, since a deployment may change the files under a running worker. */
  readonly versions: Readonly<Record<string, string>>;
  readonly #jobs: ReadonlyMap<string, Job>;
  readonly #warnings = new Set<string>();

  constructor(environment: Environment, jobs: readonly Job[], options: QueueOptions) {
    this.environment = environment;
    this.store = environment.store;
    this.log = createLog(environment.log, {});
    this.#jobs = new Map(jobs.map((job) => [job.name, job]));
    this.versions = Object.fromEntries(jobs.map((job) => [job.name, versionOf(job)]));
    const twin = jobs.find((job) => this.#jobs.get(job.name) !== job);
    if (twin) throw new JobDefinitionError(`A worker cannot serve two jobs that are both named "${twin.name}".`);
    this.queues = new Queues(this.store, options, this.log);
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
    const { store } = this;
    const [execution] = await findExecutions(store, [executionId]);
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
  const { store } = context;
  const turnEnds = performance.now() + TURN_MS;
  let host: PartitionHost | undefined;
  for (let offer = await nextOffer(store, message, 0); offer; offer = await nextOffer(store, message, offer.number)) {
    host ??= await hostFor(context, offer);
    if (!host || host.stopping.aborted) return;
    const wasTaken = await takeAndRun(host, offer);
    if (wasTaken && performance.now() > turnEnds) return;
  }
}

/** Resolves to false if another worker was first. */
async function takeAndRun(host: PartitionHost, offer: OfferedPartition): Promise<boolean> {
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
  const { store, environment, controls } = context;
  try {
    const assignment = await context.assignment(offer.executionId, offer.settings.version);
    if (!assignment) return undefined;
    const { job, params } = assignment;
    return {
      ...assignment,
      store,
      step: partitionedStepOf(job, params, offer.step),
      listeners: [...environment.listeners, ...(job.listeners ?? [])],
      log: environment.log,
      stopping: controls.stop.signal,
      signal: controls.abort.signal,
    };
  } catch (error) {
    // The job cannot be built here, as when a secret is not set. Failing the partition tells the manager why.
    const ownership = await takePartition(store, offer);
    if (ownership) await failToStart(ownership, error);
    throw error;
  }
}
