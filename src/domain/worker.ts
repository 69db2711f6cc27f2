/** A process that runs `batchwright worker`. */
export interface WorkerState {
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly jobs: readonly string[];
  /** The version that it has of each job. */
  readonly versions: Readonly<Record<string, string>>;
  readonly pool: string;
  /** Where its queue is, without a password. */
  readonly queue: string;
  /** How many partitions it takes at once. It takes as many chunks, and as many queued jobs, beside them. */
  readonly slots: number;
  /** The slots in use, by the kind of work that it has most of. A silent worker has none. */
  readonly busy: number;
  /** The same without queued jobs, which keep no partition or chunk waiting. */
  readonly busyWithSteps: number;
  /** A `silent` worker has missed its heartbeats. */
  readonly status: "working" | "draining" | "silent";
  readonly startTime: Date;
  readonly lastSeen: Date;
}
