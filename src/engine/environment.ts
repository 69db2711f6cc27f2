import { redactEntry, type LogEntry } from "../domain/log.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { leaseMilliseconds, type LauncherOptions } from "./job-launcher.ts";
import type { Environment } from "./launch.ts";

export function environmentOf(repository: JobRepository, options: LauncherOptions): Environment {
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

function printEntry({ level, message, fields }: LogEntry): void {
  if (level !== "debug") console.error(`batchwright ${level}: ${message}`, fields);
}
