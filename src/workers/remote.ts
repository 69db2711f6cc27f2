import type { ChunkStep } from "../definition/chunk-step.ts";
import { partitioned, type PartitionedStep } from "../definition/partitioned.ts";
import type { RemoteWorkers } from "../definition/step.ts";
import type { Tasklet } from "../definition/tasklet.ts";
import type { PartitionHandler } from "../engine/partitions/partition-handler.ts";
import type { RemoteServices } from "../engine/remote-services.ts";
import type { PartitionMessage } from "../repository/partitions/partition-offers.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys } from "../values/option-checks.ts";
import { versionOf } from "./job-version.ts";
import { monitorPartitions, partitionNotifier } from "./partition-monitor.ts";
import { Queues, type QueueOptions } from "./queues.ts";
import { RemoteChunking } from "./remote-chunking.ts";
import { WorkerWatch } from "./worker-watch.ts";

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
    needs: {},
    versionOf: ({ job }) => versionOf(job.job),
    async handle(dispatch) {
      const { run } = dispatch;
      await closeAfter(new Queues(run.job.ownership.store, options, run.scope.log), async (queues) => {
        const watch = new WorkerWatch(run, queues, versionOf(run.job.job), waitFor);
        const message = { plan: dispatch.offers.plan, executionId: run.job.ownership.executionId };
        const notifier = partitionNotifier(queues, await queues.queue<PartitionMessage>("partitions"), message);
        await monitorPartitions(dispatch, notifier, watch);
      });
    },
  };
  const services: RemoteServices = {
    type: "remote",
    handler,
    noteVersion(job) {
      if (job.module?.startsWith("file:")) versionOf(job);
    },
    async transport(run) {
      const queues = new Queues(run.job.ownership.store, options, run.scope.log);
      // A job without a version is refused before anything is opened.
      versionOf(run.job.job);
      return new RemoteChunking(run, queues, await queues.queue("chunks"), waitFor);
    },
  };
  return services;
}

/** Runs a whole step on one remote worker. It is a partitioned step with one partition, named `remote`. */
export function onWorker(step: ChunkStep | Tasklet, options?: RemoteOptions): PartitionedStep {
  const { on, locks, allowStartIfComplete, ...own } = step.options;
  return partitioned(step.name, {
    on,
    locks,
    allowStartIfComplete,
    by: { plan: () => ({ remote: null }), keepsGroups: true },
    step: () => ({ ...step, options: own }),
    workers: remote(options),
    aggregate: ([only], { context }) => only?.context.forEach((value, key) => context.set(key, value)),
  });
}
