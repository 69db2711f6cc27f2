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
  /** How many partitions or chunks it takes at once, and how many it has. */
  readonly slots: number;
  readonly busy: number;
  /** A `silent` worker has missed its heartbeats. */
  readonly status: "working" | "draining" | "silent";
  readonly startTime: Date;
  readonly lastSeen: Date;
}
