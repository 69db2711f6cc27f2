import type { JobParameters } from "../domain/job-parameters.ts";
import type { StepScope } from "../domain/scope.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { Hint, IsOpen, NameIn } from "../values/key-types.ts";
import type { Job, Secrets } from "./job.ts";
import type { BranchOptions, StepOptions, Steps } from "./step.ts";

/** What a decider, or a nested job's parameters, can go by. Changes to `jobContext` made here are not kept. */
export type FlowScope<Scope extends StepScope = StepScope> = Pick<
  Scope,
  "params" | "jobContext" | "signal" | "log" | "database" | "connect" | "dryRun"
>;

export interface Decider {
  readonly type: "decider";
  readonly name: string;
  readonly options: BranchOptions;
  readonly decide: (scope: FlowScope) => Awaitable<string>;
}

/** Chooses a branch of `on` by the code that `decide` returns. The decision is stored, and holds on a restart. */
export function decider<Scope extends StepScope = StepScope>(
  name: string,
  decide: (scope: FlowScope<NoInfer<Scope>>) => Awaitable<string>,
  options: Required<BranchOptions>,
): Decider;
export function decider(name: string, decide: Decider["decide"], options: Required<BranchOptions>): Decider {
  return { type: "decider", name, options, decide };
}

export interface Split {
  readonly type: "split";
  readonly name: string;
  readonly options: BranchOptions;
  readonly branches: readonly Steps[];
}

/** Runs lists of steps at the same time, and waits for all. It fails if one of them fails. */
export function split(name: string, branches: readonly Steps[], options: BranchOptions = {}): Split {
  return { type: "split", name, options, branches };
}

export interface FlowStep {
  readonly type: "flow";
  readonly name: string;
  readonly options: StepOptions;
  readonly steps: Steps;
}

/** A list of steps as one step, which can be shared between jobs and has branches of its own. */
export function flow(name: string, steps: Steps, options: StepOptions = {}): FlowStep {
  return { type: "flow", name, options, steps };
}

export interface JobStepOptions<Params = JobParameters> extends StepOptions {
  /** The nested job's parameters. The default is those of the outer job that the nested one declares. */
  readonly params?: Params | ((scope: FlowScope) => Awaitable<Params>);
}

/** What a job that takes `Input` asks of the `Given` parameters. Behind a property, so that generic code passes. */
type Fitting<Given, Input, Secret> = Given extends unknown
  ? { params: IsOpen<Given> extends true ? unknown : ParameterFaults<Given, Input, Secret> }
  : never;

/** Each required parameter must be there, and each other must be one of the job's, or a secret that it is handed. */
type ParameterFaults<Given, Input, Secret> = Input extends unknown
  ? { readonly [Name in keyof Input]: unknown } & {
      readonly [Name in keyof Given]: Name extends keyof Input
        ? Expected<Given[Name], Input[Name]>
        : Name extends Secret | NameIn<Input>
          ? unknown
          : Hint<"The nested job has no parameter of this name"> | undefined;
    }
  : never;

/** A value of a wider type passes, since those of the outer job's parameters and context are `unknown`. */
type Expected<Value, Wanted> = [Extract<NonNullable<Wanted>, Value>] extends [never]
  ? Wanted | undefined | Hint<"The nested job takes another type here">
  : unknown;

export interface JobStep {
  readonly type: "job";
  readonly name: string;
  readonly options: JobStepOptions;
  readonly job: Job;
}

/** A step that runs another job as an instance of its own, and ends as that job does. */
export function jobStep<Input, Declared extends Secrets, Given extends JobParameters = JobParameters>(
  name: string,
  job: Job<Input, Declared>,
  options?: JobStepOptions<Given & NoInfer<Fitting<Given, Input, keyof Declared>["params"]>>,
): JobStep;
export function jobStep(name: string, job: Job, options: JobStepOptions = {}): JobStep {
  return { type: "job", name, options, job };
}

/** Closes a branch, and says where the flow goes from there. */
export type Transition =
  | { readonly type: "end"; readonly code: string | undefined }
  | { readonly type: "fail"; readonly code: string | undefined }
  | { readonly type: "stop"; readonly restartAt: string | undefined }
  | { readonly type: "goTo"; readonly target: string }
  | { readonly type: "proceed" };

/** Completes the job, or the inner flow in which it stands, with an exit code of your own if given. */
export function end(code?: string): Transition {
  return { type: "end", code };
}

/** Fails the job. A restart runs the step that branched again. */
export function fail(code?: string): Transition {
  return { type: "fail", code };
}

/** Stops the job. A restart goes on with the next step, or at `restartAt`. */
export function stop(options: { readonly restartAt?: string } = {}): Transition {
  return { type: "stop", restartAt: options.restartAt };
}

/** Goes on at the named step of the same flow, which may lie behind. */
export function goTo(name: string): Transition {
  return { type: "goTo", target: name };
}

/** Goes on after the step that branched, even from a FAILED branch. */
export function proceed(): Transition {
  return { type: "proceed" };
}
