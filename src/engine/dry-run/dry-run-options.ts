export interface DryRunOptions {
  /** Each step and partition reads only so many records. */
  readonly limit?: number | undefined;
  /** How many records and rows of each step the report shows, up to 100. Default 3. */
  readonly samples?: number | undefined;
  /** Tries the next instance, numbered by the parameter `run.id`. */
  readonly next?: boolean | undefined;
  /** Cancels the dry run. */
  readonly signal?: AbortSignal | undefined;
}
