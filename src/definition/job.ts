import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../values/duration.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { JobListener } from "./listeners.ts";
import type { Locks } from "./locks.ts";
import type { Schedule } from "./schedule.ts";
import type { Steps } from "./step.ts";

/** For each secret parameter, the environment variable that holds it. False says that one is no secret, despite its name. */
export type Secrets = Readonly<Record<string, string | false>>;

/** What a launch gives: the schema's input, less the secrets. */
type Given<Input, Declared> = string extends keyof Declared
  ? Input
  : Omit<Input, { [Name in keyof Declared]: Declared[Name] extends string ? Name : never }[keyof Declared]>;

export interface JobOptions<Input = JobParameters, Params = JobParameters, Declared extends Secrets = Secrets> {
  /** Any Standard Schema of an object. Without one, the job takes whatever parameters it is given. */
  readonly params?: StandardSchemaV1<Input, Params>;
  /** The parameters that may differ between executions of one instance. */
  readonly nonIdentifying?: readonly (keyof NoInfer<Params> & string)[];
  /** The parameters that are read from the environment, and never given, stored or shown: `{ apiKey: "API_KEY" }`. */
  readonly secrets?: Declared;
  /** When `batchwright serve` runs the job by itself. */
  readonly schedules?: readonly Schedule<NoInfer<Given<Input, Declared>>>[];
  /** The steps, or a pure function from the parameters to them. */
  readonly steps: Steps | ((params: Params) => Steps);
  /** False refuses a second execution of an instance, however the first one ended. */
  readonly restartable?: boolean;
  /** Fails the job if one execution of it takes longer. */
  readonly timeout?: Duration;
  /** The process exit code for each exit status of your own, such as `{ "COMPLETED WITH SKIPS": 10 }`. */
  readonly exitCodes?: Readonly<Record<string, number>>;
  /** The resources that the job holds while it runs, or a pure function from the parameters to them. */
  readonly locks?: Locks | ((params: Params) => Locks);
  readonly listeners?: readonly JobListener[];
  /** The URL of the module that exports the job, `import.meta.url`, so that other threads and processes can load it. */
  readonly module?: string;
  /** Remote workers must have the same version. The default is a hash of the job's module and the files that it imports. */
  readonly version?: string;
}

/** A job's definition: plain data, with no state of any run. `Input` is the type of the parameters to launch it with. */
export interface Job<Input = unknown> extends JobOptions<Input> {
  readonly type: "batchwright.job";
  readonly name: string;
}

/** Defines a job. Nothing is checked or run until it is launched. */
export function job<Input = JobParameters, Params = JobParameters, Declared extends Secrets = Secrets>(
  name: string,
  options: JobOptions<Input, Params, Declared>,
): Job<Given<Input, Declared>> {
  // The cast forgets the schema's output type, which only `steps` and `locks` receive.
  return { ...(options as JobOptions<Given<Input, Declared>>), type: "batchwright.job", name };
}

export function isJob(value: unknown): value is Job {
  return typeof value === "object" && value !== null && "type" in value && value.type === "batchwright.job";
}
