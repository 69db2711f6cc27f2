import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ChunkStep } from "../definition/chunk-step.ts";
import { partitioned, type PartitionedStep } from "../definition/partitioned.ts";
import type { RemoteWorkers } from "../definition/step.ts";
import type { Tasklet } from "../definition/tasklet.ts";
import { CRASHED } from "../domain/exit-status.ts";
import { toFailure } from "../domain/failure.ts";
import type { Dispatch, PartitionHandler } from "../engine/partitions/partition-handler.ts";
import { checkedStepOf } from "../engine/partitions/planning.ts";
import type { RemoteServices } from "../engine/remote-services.ts";
import { BatchError } from "../errors/errors.ts";
import { lastCheckpoint } from "../repository/checkpoints/checkpoint.ts";
import { describeOwner, heartbeatInterval, isProvablyDead } from "../repository/launches/lease.ts";
import { isHeld, type OpenPartition, type PartitionMessage } from "../repository/partitions/partition-offers.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys } from "../values/option-checks.ts";
import { Handshake, shareOf } from "./handshake.ts";
import { MAX_LOSSES, Queues, type Queue, type QueueOptions } from "./queues.ts";
import { CHUNKS_SHARE, remoteChunking } from "./remote-chunking.ts";
import { WorkerWatch, type Summons } from "./worker-watch.ts";

export interface RemoteOptions extends QueueOptions {
  /** For how long the step waits while no worker can take its work, before it fails. Default `"10m"`. */
  readonly waitFor?: Duration | undefined;
}

/** How many workers a strategy plans for, when it is not told how many partitions to make. */
const PRESUMED_WORKERS = 8;

/** The processes that run `batchwright worker`. Give it as `workers` to a partitioned step or a chunk step. */
export function remote(options: RemoteOptions = {}): RemoteWorkers {
  const { waitFor = "10m" } = options;
  checkKeys(options, ["queue", "pool", "waitFor"], "remote()");
  milliseconds(waitFor, "remote(): waitFor");
  const handler: PartitionHandler = {
    size: PRESUMED_WORKERS,
    async handle(dispatch) {
      const { run, step, offers, partitions } = dispatch;
      const shares = new Map(
        partitions.map(({ number, partition }) => [number, shareOf(run.job.job, checkedStepOf(step, partition))]),
      );
      await closeAfter(new Queues(run.job.ownership.store, options, run.scope.log), (queues) =>
        closeAfter(new Handshake(run, shares), async (handshake) => {
          const watch = new WorkerWatch(run, queues, handshake, waitFor);
          const queue = await queues.queue<PartitionSummons>("partitions");
          await handshake.open();
          const notifier = partitionNotifier(queues, queue, () => ({ ...watch.summons, plan: offers.plan }));
          await monitorPartitions(dispatch, notifier, watch);
        }),
      );
    },
  };
  const services: RemoteServices = {
    type: "remote",
    handler,
    async transport(run, step) {
      const queues = new Queues(run.job.ownership.store, options, run.scope.log);
      const handshake = new Handshake(run, new Map([[CHUNKS_SHARE, shareOf(run.job.job, step, false)]]));
      const watch = new WorkerWatch(run, queues, handshake, waitFor);
      run.closing(() => handshake.close());
      await handshake.open();
      return remoteChunking(run, queues, watch);
    },
  };
  return services;
}

/** Runs a whole step on one remote worker. It is a partitioned step with one partition, named `remote`. */
export function onWorker(step: ChunkStep | Tasklet, options?: RemoteOptions): PartitionedStep {
  const { on, locks, allowStartIfComplete, ...own } = step.options;
  const only = { ...step, options: own };
  const whole = partitioned(step.name, {
    on,
    locks,
    allowStartIfComplete,
    by: { plan: () => ({ remote: null }), keepsGroups: true },
    step: () => only,
    workers: remote(options),
    aggregate: ([result], { context }) => result?.context.forEach((value, key) => context.set(key, value)),
  });
  return { ...whole, only };
}

export type PartitionSummons = Summons & PartitionMessage;

const POLL_MS = 100;
/** How many partitions have a message in the queue at once. */
const MAX_MESSAGES = 100;

/** Is told how many partitions wait. */
type Notify = (wanted: number) => void;

/**
 * Watches partitions on remote workers until all have ended, and takes back those whose workers are lost. It reads
 * their state from the repository alone: the queue only tells workers where to look.
 */
async function monitorPartitions(dispatch: Dispatch, notify: Notify, watch: WorkerWatch): Promise<void> {
  const { run, offers, partitions, stopping, signal } = dispatch;
  /** For how long each lease has been seen unrenewed, by its token and beat. */
  let silences = new Map<string, number>();
  const losses = new Map<number, { readonly seq: number | undefined; readonly count: number }>();
  let polledAt = performance.now();

  for (let before = ""; ; await sleep(POLL_MS)) {
    signal.throwIfAborted();
    const isStopping = stopping.aborted;
    if (isStopping) await offers.stop();
    const open = await offers.open(MAX_MESSAGES);
    const having = (status: OpenPartition["status"]): OpenPartition[] => open.filter((each) => each.status === status);
    const [waiting, held, stopped] = [having("WAITING"), open.filter(isHeld), having("STOPPED")];

    for (const { number } of having("FAILED")) dispatch.failed(number);
    if (held.length + waiting.length + (isStopping ? 0 : stopped.length) === 0) return;
    await watchLeases(held);
    if (stopping.aborted) continue;
    // Either the job was asked to stop, or a worker has shut down and its partition is offered again.
    if (stopped.length > 0)
      await ((await run.job.ownership.isStopRequested()) ? run.job.stop() : offers.offerStopped());

    notify(waiting.length);
    // A short partition can start and end between polls, so a change in the waiting list also shows workers at work.
    const now = waiting.map(({ number }) => number).join();
    if (held.length > 0 || now !== before) watch.served();
    else await watch.unserved();
    before = now;
  }

  async function watchLeases(held: readonly OpenPartition[]): Promise<void> {
    const { leaseDuration } = run.job.ownership;
    // Capped, because a long gap between polls means that this process or the database stalled, not the workers.
    const elapsed = Math.min(performance.now() - polledAt, POLL_MS + heartbeatInterval(leaseDuration));
    const earlier = silences;
    polledAt = performance.now();
    silences = new Map();
    for (const partition of held) {
      const lease = `${partition.token} ${partition.beat}`;
      const silence = (earlier.get(lease) ?? -elapsed) + elapsed;
      silences.set(lease, silence);
      if (isProvablyDead(partition)) await displace(partition, "died");
      else if (silence > leaseDuration) await displace(partition, "stopped renewing its lease");
    }
  }

  async function displace(partition: OpenPartition, fate: string): Promise<void> {
    const { store, instanceId } = run.job.ownership;
    const step = partitions.find(({ number }) => number === partition.number)?.stepName ?? "";
    const seq = (await lastCheckpoint(store, store.database, instanceId, step))?.seq;
    const last = losses.get(partition.number);
    const count = last && last.seq === seq ? last.count + 1 : 1;
    losses.set(partition.number, { seq, count });

    const reason = `Its worker, ${describeOwner(partition)}, ${fate}.`;
    const verdict = `${count} workers in a row were lost before it could commit, so its next chunk may be what ends them.`;
    const failure =
      count < MAX_LOSSES ? undefined : toFailure(new BatchError(CRASHED, `${reason} ${verdict}`), { step });
    run.scope.log.warn(`Taking ${step} back. ${reason}`);
    await offers.displace(partition, reason, failure && { ...failure, stack: undefined });
  }
}

/** How often the queue is asked which messages it still has. One that a worker refuses is replaced no sooner. */
const CHECK_EVERY_MS = 1000;

/** Keeps one message in the queue for each waiting partition, and replaces those that the queue or a worker has lost. */
function partitionNotifier(queues: Queues, queue: Queue<PartitionSummons>, message: () => PartitionSummons): Notify {
  /** The ids of the messages that are taken to be in the queue, oldest first. */
  const queued: string[] = [];
  let checkedAt = performance.now();
  let isSending = false;

  async function topUp(wanted: number): Promise<void> {
    if (performance.now() - checkedAt >= CHECK_EVERY_MS) {
      // Messages leave in order, so those behind one that still waits are there too.
      while (queued[0] && (await queue.getJobState(queued[0])) !== "waiting") queued.shift();
      checkedAt = performance.now();
    }
    // Each message needs a new id: BullMQ ignores one that it still holds, even for a worker that has died.
    const ids = Array.from({ length: Math.max(wanted - queued.length, 0) }, () => randomUUID());
    if (ids.length === 0) return;
    await queue.addBulk(ids.map((jobId) => ({ name: "partition", data: message(), opts: { jobId } })));
    queued.push(...ids);
  }

  // It sends in the background, so that the caller goes on watching leases and results while the queue is down.
  return (wanted) => {
    if (isSending) return;
    isSending = true;
    void queues.attempt(topUp(wanted)).finally(() => (isSending = false));
  };
}
