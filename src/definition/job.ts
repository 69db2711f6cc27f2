import { isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { toStoredParameters, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { JobParametersError } from "../errors/errors.ts";
import { readSecret, variableOf } from "../secrets/redact.ts";
import type { Stores } from "../stores/file-store.ts";
import type { Duration } from "../values/duration.ts";
import type { KeyedBy } from "../values/key-types.ts";
import type { Alerts } from "./alerts.ts";
import type { Inbox } from "./inbox.ts";
import type { JobListener } from "./listeners.ts";
import type { Locks, Steps } from "./step.ts";

/** For each secret parameter, the environment variable that holds it. False says that one is no secret, despite its name. */
export type Secrets = Readonly<Record<string, string | false>>;

/** What a launch gives: the schema's input, less the secrets. */
type Given<Input, Declared> = string extends keyof Declared
  ? Input
  : [keyof Declared] extends [never]
    ? Input
    : Omit<Input, { [Name in keyof Declared]: Declared[Name] extends string ? Name : never }[keyof Declared]>;

/** What follows the job in a launch. The parameters may be left out only if it requires none. */
export type LaunchArguments<Input, Options = never> = Launch<NoInfer<Input>, Options>["rest"];

// Behind a property, so that code which is generic in the job may use either form.
type Launch<Input, Options> = {} extends Input
  ? { rest: [params?: Input | undefined, options?: Options | undefined] }
  : { rest: [params: Input, options?: Options | undefined] };

export interface JobOptions<Input = JobParameters, Params = JobParameters, Declared extends Secrets = Secrets> {
  /** Any Standard Schema of an object. Without one, the job takes whatever parameters it is given. */
  readonly params?: StandardSchemaV1<Input, Params>;
  /** The parameters that may differ between executions of one instance. */
  readonly nonIdentifying?: readonly (keyof NoInfer<Params> & string)[];
  /** The parameters that are read from the environment, and never given, stored or shown: `{ apiKey: "API_KEY" }`. */
  readonly secrets?: KeyedBy<Input | Params, Declared, "The job has no parameter of this name">;
  /** When `batchwright serve` runs the job by itself. */
  readonly schedules?: readonly Schedule<NoInfer<Given<Input, Declared>>>[];
  /** Where the job's files arrive. Each is loaded once, in an instance of its own. */
  readonly inbox?: Inbox<NoInfer<Params>>;
  /** Whom to tell of a failure, a crash, too many rejects or a missed deadline. */
  readonly alerts?: Alerts | undefined;
  /** The steps, or a pure function from the parameters to them. */
  readonly steps: Steps | ((params: Params) => Steps);
  /** False refuses a second execution of an instance, however the first one ended. */
  readonly restartable?: boolean;
  /** For how long after its last execution an instance can be undone, as in `"7d"`. The job then records what it writes. */
  readonly undoable?: Duration;
  /** Says that the job's own code heeds `scope.dryRun`, and so allows a dry run. */
  readonly dryRun?: boolean;
  /** Fails the job if one execution of it takes longer. */
  readonly timeout?: Duration;
  /** The process exit code for each exit status of your own, such as `{ "COMPLETED WITH SKIPS": 10 }`. */
  readonly exitCodes?: Readonly<Record<string, number>>;
  /** The resources that the job holds while it runs, or a pure function from the parameters to them. */
  readonly locks?: Locks | ((params: Params) => Locks);
  readonly listeners?: readonly JobListener[];
  /** Stores of the job's own, each under the start of the URLs that it serves: `{ "s3://archive": s3Store({ client }) }`. */
  readonly stores?: Stores;
  /** The module that exports the job, `import.meta.url` or `__filename`, so that other threads and processes can load it. */
  readonly module?: string;
  /** Remote workers must have the same version. The default is a hash of the job's module and the files that it imports. */
  readonly version?: string;
}

/** A job's definition: plain data, with no state of any run. `Input` is the type of the parameters to launch it with. */
export interface Job<Input = unknown, Declared extends Secrets = Secrets> extends Omit<
  JobOptions<Input>,
  "secrets" | "schedules"
> {
  readonly type: "batchwright.job";
  readonly name: string;
  readonly secrets?: Declared;
  readonly schedules?: readonly ScheduleOptions<NoInfer<Input>>[];
}

/** Defines a job. Nothing is checked or run until it is launched. */
export function job<Input = JobParameters, Params = JobParameters, Declared extends Secrets = {}>(
  name: string,
  options: JobOptions<Input, Params, Declared>,
): Job<Given<Input, Declared>, Declared> {
  if (!definedAt.has(name)) definedAt.set(name, Date.now());
  // The cast forgets the schema's output type, which only `steps` and `locks` receive.
  const given = options as Job<Given<Input, Declared>, Declared>;
  const isPath = typeof given?.module === "string" && isAbsolute(given.module);
  const added = { ...(isPath && { module: pathToFileURL(given.module).href }), [LOAD_TIME]: definedAt.get(name) };
  return { ...given, ...added, type: "batchwright.job", name };
}

/** When each job was first defined in this thread, by its name. */
const definedAt = new Map<string, number>();

/** A property, so that it survives `{ ...job, name }`. Each copy of this package has a symbol of its own. */
const LOAD_TIME = Symbol("loadTime");

/** A time by which the job's files had been loaded. It is infinite for a job that another copy of this package has made. */
export function loadTimeOf(defined: Job & { readonly [LOAD_TIME]?: number }): number {
  return defined[LOAD_TIME] ?? Infinity;
}

export function isJob(value: unknown): value is Job {
  return typeof value === "object" && value !== null && "type" in value && value.type === "batchwright.job";
}

/** The environment variable of each secret parameter. */
export function declaredSecrets({ secrets = {} }: Job): Readonly<Record<string, string>> {
  return Object.fromEntries(
    Object.entries(secrets).flatMap(([name, variable]) => (variable ? [[name, variable]] : [])),
  );
}

/** The values of those of the job's secrets whose variables are set. */
export function readSecrets(job: Job): JobParameters {
  const values = Object.entries(declaredSecrets(job)).map(([name, variable]) => [name, readSecret(variable)] as const);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}

/** A secret comes only from the environment, so that whichever process resumes the instance can read it again. */
export function refuseGivenSecrets(job: Job, given: JobParameters): void {
  for (const [name, variable] of Object.entries(declaredSecrets(job))) {
    if (given[name] === undefined) continue;
    throw new JobParametersError(
      `Parameter "${name}" is a secret, and is not given. Set ${variable} in the environment.`,
    );
  }
}

/** A nested job that is handed one of its parent's secrets reads it from the same variable. */
export function inheritSecrets(job: Job, given: JobParameters): { job: Job; given: JobParameters } {
  const handed = Object.entries(given).flatMap(([name, value]) => {
    const variable = variableOf(value);
    return variable === undefined ? [] : [[name, variable] as const];
  });
  return {
    job: { ...job, secrets: { ...Object.fromEntries(handed), ...job.secrets } },
    given: { ...given, ...Object.fromEntries(handed.map(([name]) => [name, undefined])) },
  };
}

/** The job's parameters as they are stored and compared. */
export function storedParameters(job: Job, params: JobParameters, leftOut: readonly string[] = []): JobParameter[] {
  return toStoredParameters(params, [...(job.nonIdentifying ?? []), ...leftOut], job.secrets);
}

/** One time at which a schedule falls due. */
export interface Tick {
  readonly time: Date;
  /** The day of that time in the schedule's zone, as in `2024-02-29`. */
  readonly day: string;
}

export const MISSED_POLICIES = ["all", "latest", "skip"] as const;
export const OVERLAP_POLICIES = ["wait", "allow", "skip"] as const;

/** When a job runs by itself, under `batchwright serve`. It needs `params` if the job requires any. */
export type Schedule<Input = JobParameters> = ScheduleOptions<Input> &
  ({} extends Input ? unknown : { readonly params: unknown });

interface ScheduleOptions<Input> {
  /** Five fields, or six with the seconds first, or a word such as `@daily`. */
  readonly cron: string;
  /** An IANA name, such as `Europe/Berlin`. Default `UTC`, whatever the host's zone. */
  readonly timeZone?: string;
  /** Tells two schedules with the same times apart. The default is the cron expression. */
  readonly name?: string;
  /** The run's parameters. `schedule.time` is added to them, and identifies the instance. */
  readonly params?: Input | ((tick: Tick) => Input);
  /** Of the ticks that are overdue, run `all` in order (the default), only the `latest`, or `skip` them. */
  readonly missed?: (typeof MISSED_POLICIES)[number];
  /** While the schedule's last run goes on, `wait` for it (the default), `allow` another, or `skip` the tick. */
  readonly overlap?: (typeof OVERLAP_POLICIES)[number];
}
