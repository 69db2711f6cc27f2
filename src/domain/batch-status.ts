export const BATCH_STATUSES = [
  "STARTING",
  "STARTED",
  "STOPPING",
  "STOPPED",
  "COMPLETED",
  "FAILED",
  "ABANDONED",
  "UNKNOWN",
] as const;

/** Where an execution stands, as the framework sees it. What it achieved is its ExitStatus. */
export type BatchStatus = (typeof BATCH_STATUSES)[number];

/** The statuses in which a run can end by itself. */
export type EndStatus = "COMPLETED" | "FAILED" | "STOPPED";

export const RUNNING_STATUSES: readonly BatchStatus[] = ["STARTING", "STARTED", "STOPPING"];

export function isRunning(status: BatchStatus): boolean {
  return RUNNING_STATUSES.includes(status);
}
