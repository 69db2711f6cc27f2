/** Marks a process that has been put in the background, which reports to its starter on {@link STARTER_FD}. */
export const BACKGROUND_MARK = "BATCHWRIGHT_IN_BACKGROUND";
export const STARTER_FD = 3;

/** What a background process tells its starter: that an execution has started, or why none has. */
export interface StartReport {
  readonly started: boolean;
  /** What `--json` prints. */
  readonly result: {
    readonly executionId: number | null;
    readonly job: string | null;
    readonly repository?: string;
    /** Beside a start, it says that the execution does other work than was asked for. */
    readonly error?: { readonly code: string; readonly message: string } | undefined;
  };
}
