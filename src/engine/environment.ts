import type { JobListener } from "../definition/listeners.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { redactEntry, type LogEntry } from "../secrets/log.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import type { MismatchRemedy } from "../repository/checkpoints/target-checkpoint.ts";
import type { Environment } from "./launch.ts";

/** What a launcher or a worker is told about all the jobs that it runs. */
export interface EnvironmentOptions {
  /** How long this process may stay silent before another may take its jobs over. Default `"30s"`. */
  readonly lease?: Duration | undefined;
  /** What to do when a step's business database and the repository disagree about its work. The default is to fail. */
  readonly onMismatch?: MismatchRemedy | undefined;
  /** Listeners for every job, such as for metrics or progress. */
  readonly listeners?: readonly JobListener[] | undefined;
  /** Takes what jobs log. The default prints all but `debug` to standard error. */
  readonly log?: ((entry: LogEntry) => void) | undefined;
}

const MIN_LEASE_MS = 100;

export function environmentOf(repository: JobRepository, options: EnvironmentOptions): Environment {
  const { lease = "30s", listeners = [], log = printEntry, onMismatch } = options;
  return {
    store: storeOf(repository),
    leaseDuration: leaseMilliseconds(lease),
    listeners,
    // An entry may come from a thread, which does not know the secrets.
    log: (entry) => log(redactEntry(entry)),
    onMismatch,
  };
}

export function leaseMilliseconds(lease: string): number {
  const duration = Math.round(milliseconds(lease, "lease"));
  if (duration < MIN_LEASE_MS) throw new JobDefinitionError(`A lease must last at least ${MIN_LEASE_MS}ms.`);
  return duration;
}

function printEntry({ level, message, fields }: LogEntry): void {
  if (level !== "debug") console.error(`batchwright ${level}: ${message}`, fields);
}
