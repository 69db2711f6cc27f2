// This file imports nothing, because the dashboard runs it in the browser to tell which branch a flow took.

/** The exit code of an execution whose process died, given to it by the launch that found it so. */
export const CRASHED = "CRASHED";

export const COMPLETED_WITH_SKIPS = "COMPLETED WITH SKIPS";

/** How an execution ended, in words that a job may choose. Flows branch on `code`. */
export interface ExitStatus {
  readonly code: string;
  readonly description: string;
}
