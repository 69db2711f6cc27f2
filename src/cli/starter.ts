import { closeSync, writeSync } from "node:fs";

/** Marks the process that `start` has put in the background, which reports to it on {@link STARTER_FD}. */
export const BACKGROUND_MARK = "BATCHWRIGHT_IN_BACKGROUND";
export const STARTER_FD = 3;

/** What the background process tells `start`: that an execution has started, or why none has. */
export interface StartReport {
  readonly started: boolean;
  /** What `--json` prints. */
  readonly result: { readonly executionId: number | null; readonly job: string | null; readonly repository?: string };
}

let isAwaited = false;

/** Whether this process was put in the background by `start`. The programs that its job runs are not. */
export function takeBackgroundMark(): boolean {
  isAwaited = process.env[BACKGROUND_MARK] !== undefined;
  delete process.env[BACKGROUND_MARK];
  return isAwaited;
}

/** Reports to the `start` command that is waiting for this process, if one is. */
export function tellStarter(report: StartReport): void {
  if (!isAwaited) return;
  isAwaited = false;
  try {
    writeSync(STARTER_FD, JSON.stringify(report));
    closeSync(STARTER_FD);
  } catch {
    // The starter was interrupted, and the job goes on without it.
  }
}
