import { closeSync, writeSync } from "node:fs";
import { BACKGROUND_MARK, STARTER_FD, type StartReport } from "../operations/start-report.ts";

/** Whether this process was put in the background by `start` or a job runner. The programs that its job runs are not. */
export const isInBackground = process.env[BACKGROUND_MARK] !== undefined;
delete process.env[BACKGROUND_MARK];

let isAwaited = isInBackground;

/** Reports to the process that is waiting for this one to start, if one is. */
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
