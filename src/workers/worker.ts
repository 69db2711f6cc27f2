import { setTimeout as sleep } from "node:timers/promises";
import { checkJob } from "../definition/checks/job-checks.ts";
import { loadedCodeOf } from "../definition/code-version.ts";
import type { Job } from "../definition/job.ts";
import { Abort, Cancellation } from "../engine/abort.ts";
import type { LauncherOptions } from "../engine/job-launcher.ts";
import { environmentOf } from "../engine/launch.ts";
import { messageOf } from "../errors/errors.ts";
import type { JobRepository } from "../repository/job-repository.ts";
import { forgetDeadWorkers, removeWorkers, renewWorker, WORKER_HEARTBEAT_MS } from "../repository/launches/workers.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import { checkWhole } from "../values/option-checks.ts";
import type { LaunchMessage } from "./enqueue.ts";
import { serveLaunch, unownedLaunches } from "./launch-queue.ts";
import { PARCEL_LIFE_MS } from "./parcels.ts";
import type { Queue, QueueOptions, WorkKind } from "./queues.ts";
import { serveChunk, type ChunkMessage } from "./remote-chunking.ts";
import { servePartitions } from "./remote-partitions.ts";
import type { PartitionSummons } from "./remote.ts";
import { WorkerContext } from "./worker-context.ts";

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

/** How often a worker removes the chunks' messages, in these states, whose manager has died. */
const SWEEP_EVERY_MS = 60_000;
const LEFT_OVER = ["wait", "completed", "failed"] as const;

/** A message that release 0.1.0 has left has no mark. The restart of its job sends new ones. */
function isCurrent(message: object): boolean {
  return "mark" in message;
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
  const { id, store, queues, controls, log } = context;
  // Taken now, for their threads, since a deployment may change the files under a running worker.
  jobs.forEach(loadedCodeOf);
  const releaseConnections = store.business.budget.reserve({ steps: 2 * slots });
  const inFlight = new Map<Promise<unknown>, WorkKind>();
  const busyWith = (kind: WorkKind): number => [...inFlight.values()].filter((each) => each === kind).length;
  const hasFreeSlot = (): boolean => !controls.stop.signal.aborted && busyWith("launches") < slots;
  const drained = new Abort();
  let heartbeat: Promise<void> | undefined;
  let draining: Promise<void> | undefined;
  const drain = (): Promise<void> => (draining ??= windDown());

  await closeOnError({ close: drain }, async () => {
    await store.business.open(undefined);
    const chunks = await queues.queue<ChunkMessage>("chunks");
    const parcels = queues.parcels(chunks);
    await forgetDeadWorkers(store);
    await report();
    await Promise.all([
      serve("partitions", (message: PartitionSummons) =>
        isCurrent(message) ? servePartitions(context, message) : null,
      ),
      serve("chunks", (message: ChunkMessage) => (isCurrent(message) ? serveChunk(context, parcels, message) : null)),
      serve("launches", (message: LaunchMessage) => (hasFreeSlot() ? serveLaunch(context, message.id) : null)),
    ]);
    heartbeat = keepBeating(chunks);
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
    await Promise.all([queues.close(), heartbeat, context.environment.executionLogs.flush()]);
    releaseConnections();
    await removeWorkers(store, [id]);
  }

  /** A message is dropped if `handle` gives null, or the worker drains. The repository still has the work. */
  function serve<M>(kind: WorkKind, handle: (message: M) => Promise<unknown> | null): Promise<void> {
    return queues.serve(kind, { slots, lease: context.environment.leaseDuration }, async (message: M) => {
      const work = controls.stop.signal.aborted ? null : handle(message);
      return work && track(kind, work);
    });
  }

  function track(kind: WorkKind, started: Promise<unknown>): Promise<unknown> {
    const work = started.catch((error: unknown) => log.error(messageOf(error)));
    inFlight.set(work, kind);
    return work.finally(() => inFlight.delete(work));
  }

  /** Launches are also taken straight from the repository, so none depends on who gets its message, or on the queue. */
  async function takeLaunches(ids: readonly string[]): Promise<void> {
    for (const each of ids) if (!controls.stop.signal.aborted) await serveLaunch(context, each);
  }

  async function keepBeating(chunks: Queue<ChunkMessage>): Promise<void> {
    let sweptAt = -Infinity;
    const beat = async (): Promise<void> => {
      await report();
      if (performance.now() - sweptAt > SWEEP_EVERY_MS) {
        sweptAt = performance.now();
        for (const state of LEFT_OVER) void queues.attempt(chunks.clean(PARCEL_LIFE_MS, 1000, state));
      }
      const waiting = hasFreeSlot() ? await unownedLaunches(context) : [];
      if (waiting.length > 0 && hasFreeSlot()) void track("launches", takeLaunches(waiting));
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
      launches: busyWith("launches"),
      status: draining ? "draining" : "working",
    });
  }
}
