// This file imports nothing, because the dashboard runs it in the browser to tell which branch a flow took.

/** The exit code of an execution whose process died, given to it by the launch that found it so. */
export const CRASHED = "CRASHED";

export const COMPLETED_WITH_SKIPS = "COMPLETED WITH SKIPS";
