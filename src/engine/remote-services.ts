import type { Job } from "../definition/job.ts";
import { isRemote, type RemoteWorkers, type Step } from "../definition/step.ts";
import type { PartitionHandler } from "./partitions/partition-handler.ts";
import type { StepRun } from "./step-run.ts";
import type { Transport } from "./threads/transport.ts";

/** What `remote()` gives the engine, which knows nothing of queues. */
export interface RemoteServices extends RemoteWorkers {
  readonly handler: PartitionHandler;
  noteVersion(job: Job): void;
  transport(run: StepRun): Promise<Transport>;
}

/** Takes the job's version as it is launched, since a deployment may change its files before a remote step is reached. */
export function noteVersion(job: Job, steps: readonly Step[]): void {
  for (const { options } of steps) {
    if ("workers" in options && isRemote(options.workers)) return remoteServices(options.workers).noteVersion(job);
  }
}

export function remoteServices(workers: RemoteWorkers): RemoteServices {
  // A definition cannot name the engine's types, and only `remote()` makes these.
  return workers as RemoteServices;
}
