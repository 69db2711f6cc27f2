import type { Duration } from "../values/duration.ts";
import type { ChunkStep } from "./chunk-step.ts";
import type { Decider, FlowStep, JobStep, Split, Transition } from "./flow.ts";
import type { StepListener } from "./listeners.ts";
import type { Locks } from "./locks.ts";
import type { PartitionedStep } from "./partitioned.ts";
import type { Tasklet } from "./tasklet.ts";

/** Anything that has a name and an exit code in a flow. */
export type Step = ChunkStep | Tasklet | Decider | Split | FlowStep | JobStep | PartitionedStep;

/** Steps to run in order, and where to go from them. */
export type Steps = readonly (Step | Transition)[];

export interface BranchOptions {
  /** Where to go on each exit code. In a pattern, `*` stands for any text and `?` for one character. */
  readonly on?: Readonly<Record<string, Steps>>;
}

export interface StepOptions extends BranchOptions {
  /** How often the step may be started in one instance. Starts that ended in a crash do not count. */
  readonly startLimit?: number;
  /** Runs the step again, from its beginning, on each restart even though it has completed. */
  readonly allowStartIfComplete?: boolean;
  /** Fails the step if one execution of it takes longer. */
  readonly timeout?: Duration;
  /** The resources that the step holds while it runs. */
  readonly locks?: Locks;
  readonly listeners?: readonly StepListener[];
}
