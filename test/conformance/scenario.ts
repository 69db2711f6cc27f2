// The form of scenarios.json. README.md, beside this file, says what each word means.

export interface Scenario {
  readonly name: string;
  readonly given: Given;
  readonly spring6: readonly Observation[];
}

export interface Given {
  readonly description?: string;
  readonly job: GivenJob;
  readonly launches: readonly Launch[];
  readonly sortStepsByName?: boolean;
}

export interface GivenFlow {
  readonly steps: readonly GivenStep[];
  readonly transitions?: readonly GivenTransition[];
}

export interface Listened {
  readonly listeners?: readonly string[];
  readonly listenerThrowsIn?: string;
}

export interface GivenJob extends GivenFlow, Listened {
  readonly requiredParams?: readonly string[];
  readonly restartable?: boolean;
  readonly runIdIncrementer?: boolean;
}

export interface GivenTransition {
  readonly from: string;
  readonly on: string;
  readonly to?: string;
  readonly end?: true | string;
  readonly fail?: true | string;
  readonly stop?: true;
  readonly stopAndRestart?: string;
}

interface AnyStep extends Listened {
  readonly name: string;
  readonly promote?: readonly string[];
  readonly afterStepExitCode?: string;
  readonly startLimit?: number;
  readonly allowStartIfComplete?: boolean;
}

export interface GivenChunkStep extends AnyStep {
  readonly type: "chunk";
  readonly items: number;
  readonly chunkSize: number;
  readonly filter?: readonly number[];
  readonly faults?: readonly GivenFault[];
  readonly writerFailsBeforeAnyInsert?: boolean;
  readonly skip?: { readonly on: readonly string[]; readonly limit?: number };
  readonly retry?: { readonly on: readonly string[]; readonly limit?: number };
  readonly stop?: { readonly whileProcessing: number; readonly how: string };
}

export interface GivenFault {
  readonly in: "read" | "process" | "write";
  readonly item: number;
  readonly error: string;
  readonly times?: number;
  readonly launches?: readonly number[];
  readonly consumesItem?: boolean;
}

export interface GivenTasklet extends AnyStep {
  readonly type: "tasklet";
  readonly failOnLaunches?: readonly number[];
  readonly requestStopOnLaunches?: readonly number[];
  readonly exitCode?: string;
  readonly iterations?: number;
  readonly putInStepContext?: Readonly<Record<string, unknown>>;
  readonly putInJobContext?: Readonly<Record<string, unknown>>;
}

export type GivenStep =
  | GivenChunkStep
  | GivenTasklet
  | (AnyStep & { readonly type: "decider"; readonly returns: readonly string[] })
  | (AnyStep & {
      readonly type: "split";
      readonly branches: readonly (readonly GivenStep[])[];
      readonly staggerMs?: number;
    })
  | (AnyStep & { readonly type: "flow" } & GivenFlow)
  | (AnyStep & { readonly type: "job"; readonly job: GivenJob })
  | (AnyStep & {
      readonly type: "partition";
      readonly ranges: readonly (readonly [number, number])[];
      readonly worker: GivenChunkStep;
    });

export interface Launch {
  readonly params?: readonly GivenParameter[];
  readonly via?: string;
  readonly timeZone?: string;
  readonly before?: string;
}

export interface GivenParameter {
  readonly name: string;
  readonly type: string;
  readonly value: string | number | boolean;
  readonly identifying?: boolean;
}

/** What one launch came to. Batchwright's are put in the same form as Spring Batch's. */
export interface Observation {
  readonly launchError?: string | undefined;
  readonly status?: string;
  readonly exitCode?: string;
  readonly stepsRun?: readonly string[];
  readonly steps?: readonly StepObservation[];
  readonly committed?: readonly number[];
  readonly instancesInRepository?: number;
  readonly instance?: number;
  readonly nestedJobs?: readonly { name: string; instance: number; status: string; exitCode: string }[];
  readonly jobContext?: Readonly<Record<string, unknown>>;
  readonly storedParams?: readonly { name: string; value: string }[];
  readonly processorCalls?: readonly number[];
  readonly listenerCalls?: readonly string[];
}

export interface StepObservation {
  readonly name: string;
  readonly status: string;
  readonly exitCode: string;
  readonly read: number;
  readonly write: number;
  readonly filter: number;
  readonly readSkip: number;
  readonly processSkip: number;
  readonly writeSkip: number;
}

/** The steps and all that are inside them. */
export function everyStep(steps: readonly GivenStep[]): GivenStep[] {
  return steps.flatMap((step) => {
    if (step.type === "split") return [step, ...everyStep(step.branches.flat())];
    if (step.type === "flow") return [step, ...everyStep(step.steps)];
    return step.type === "job" ? [step, ...everyStep(step.job.steps)] : [step];
  });
}
