/** Work that was accepted, and is neither done, nor being done, nor given up. */
export interface Owed {
  readonly kind: (typeof OWED_KINDS)[number];
  readonly job: string;
  /** The last execution of the instance that owes it. For several runs, that of the oldest. */
  readonly executionId: number | null;
  /** Since when it has waited. */
  readonly since: Date;
  /** What waits, as a sentence. */
  readonly what: string;
  /** Why it waits, and the way on. */
  readonly reason: string;
  /** Whether it exists nowhere else, so that no other run could make it again. `abandon` drops it only when told to. */
  readonly isOnlyCopy: boolean;
}

export const OWED_KINDS = ["ticks", "files", "launch", "crash", "messages", "output", "alerts", "backfill"] as const;
