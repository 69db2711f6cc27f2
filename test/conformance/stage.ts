/** What the steps of one launch share with the runner. */
export interface Stage {
  /** Which launch this is, counted from 1. */
  readonly launch: number;
  readonly nonIdentifying: readonly string[];
  readonly processorCalls: number[];
  readonly listenerCalls: string[];
  /** Counts one more use of a fault or a decider, over all launches, and returns how many came before it. */
  use(what: object): number;
  /** Asks for a stop: by the execution's id if `how` is `operator`, and otherwise through the running job. */
  stop(how: string, executionId: number): Promise<void>;
}
