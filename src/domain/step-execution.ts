import type { BatchStatus } from "./batch-status.ts";
import type { ContextEntries } from "./execution-context.ts";
import type { ExitStatus } from "./exit-status.ts";
import type { Failure } from "./failure.ts";

export type Phase = "read" | "process" | "write";

/** The milliseconds spent in each phase. */
export type PhaseTimes = Readonly<Record<Phase, number>>;

export const NO_TIME: PhaseTimes = { read: 0, process: 0, write: 0 };

export function addTimes(a: PhaseTimes, b: PhaseTimes): PhaseTimes {
  return { read: a.read + b.read, process: a.process + b.process, write: a.write + b.write };
}

export function roundTimes({ read, process, write }: PhaseTimes): PhaseTimes {
  return { read: Math.round(read), process: Math.round(process), write: Math.round(write) };
}

/** Committed work, in items read: `read = written + filtered + skipped.process + skipped.write`. */
export interface StepCounts {
  readonly read: number;
  readonly written: number;
  readonly filtered: number;
  /** An unreadable record never became an item, so it counts under `skipped.read` alone. */
  readonly skipped: Readonly<Record<Phase, number>>;
  readonly commits: number;
  readonly rollbacks: number;
}

/** One attempt at a step. Its counts are those of this attempt. */
export interface StepExecution extends StepCounts {
  readonly id: number;
  readonly name: string;
  /** For a partition: the partitioned step, whose counts include this one's, and which part of it this is. */
  readonly partition?: { readonly step: string; readonly name: string; readonly number: number } | undefined;
  readonly status: BatchStatus;
  readonly exitStatus: ExitStatus;
  readonly startTime: Date;
  readonly endTime: Date | null;
  readonly lastUpdated: Date;
  readonly context: ContextEntries;
  readonly failures: readonly Failure[];
}

export const NO_COUNTS: StepCounts = {
  read: 0,
  written: 0,
  filtered: 0,
  skipped: { read: 0, process: 0, write: 0 },
  commits: 0,
  rollbacks: 0,
};

export function addCounts(a: StepCounts, b: StepCounts): StepCounts {
  return {
    read: a.read + b.read,
    written: a.written + b.written,
    filtered: a.filtered + b.filtered,
    skipped: {
      read: a.skipped.read + b.skipped.read,
      process: a.skipped.process + b.skipped.process,
      write: a.skipped.write + b.skipped.write,
    },
    commits: a.commits + b.commits,
    rollbacks: a.rollbacks + b.rollbacks,
  };
}

export function totalSkips({ skipped }: StepCounts): number {
  return skipped.read + skipped.process + skipped.write;
}
