import { loadedCodeOf } from "../definition/code-version.ts";
import type { Job } from "../definition/job.ts";
import type { RemoteWorkers, Step } from "../definition/step.ts";
import type { PartitionHandler } from "./partitions/partition-handler.ts";
import type { StepRun } from "./step-run.ts";
import type { Transport } from "./threads/transport.ts";

/** What `remote()` gives the engine, which knows nothing of queues. */
export interface RemoteServices extends RemoteWorkers {
  readonly handler: PartitionHandler;
  transport(run: StepRun, step: Step): Promise<Transport>;
}

/** Takes the job's version as it is launched, since a deployment may change its files before a thread or worker needs it. */
export function noteVersion(job: Job, steps: readonly Step[]): void {
  const leavesThread = ({ options }: Step): boolean =>
    "threads" in options || ("workers" in options && typeof options.workers === "object");
  if (steps.some(leavesThread)) loadedCodeOf(job);
}

export function remoteServices(workers: RemoteWorkers): RemoteServices {
  // A definition cannot name the engine's types, and only `remote()` makes these.
  return workers as RemoteServices;
}
