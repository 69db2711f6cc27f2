/** One logical run of a job: its name and identifying parameters. It completes once, in one or more executions. */
export interface JobInstance {
  readonly id: number;
  readonly jobName: string;
  /** The hash of the identifying parameters. */
  readonly key: string;
}
