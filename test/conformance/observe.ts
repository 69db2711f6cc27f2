import {
  BatchError,
  JobExecutionError,
  JobExplorer,
  JobOperationError,
  JobOperator,
  type JobExecution,
  type JobRepository,
  type RunningJob,
  type StepExecution,
} from "batchwright";
import { sql } from "batchwright/sql";
import { sandbox, type Sandbox } from "batchwright/testing";
import { jobOf } from "./job.ts";
import type { Given, GivenParameter, Launch, Observation, StepObservation } from "./scenario.ts";
import type { Stage } from "./stage.ts";

const JOB = "scenario";

/** A scenario that would loop for ever is cancelled, and so differs from what was expected. */
const LAUNCH_LIMIT_MS = 30_000;

/** Makes each of a scenario's launches in a database of its own, and says what came of them. */
export async function observe(given: Given, server: string | undefined): Promise<Observation[]> {
  const box = await sandbox({ server });
  try {
    await box.sql`create table committed (launch integer, item integer)`;
    const launches = new Launches(given, box);
    const observations = [];
    for (const [index, launch] of given.launches.entries()) {
      observations.push(await inTimeZone(launch.timeZone, () => launches.observe(launch, index + 1)));
    }
    return observations;
  } finally {
    await box.close();
  }
}

class Launches {
  readonly #given: Given;
  readonly #box: Sandbox;
  readonly #repository: JobRepository;
  readonly #operator: JobOperator;
  readonly #explorer: JobExplorer;
  readonly #uses = new Map<object, number>();
  #latest: { readonly running: RunningJob; readonly nonIdentifying: readonly string[] } | undefined;

  constructor(given: Given, box: Sandbox) {
    const { repository } = box;
    this.#given = given;
    this.#box = box;
    this.#repository = repository;
    this.#operator = new JobOperator(repository, { log() {}, handleSignals: false });
    this.#explorer = new JobExplorer(repository);
  }

  async observe(launch: Launch, number: number): Promise<Observation> {
    if (launch.before) await this.#prepare(launch.before);
    const stage = this.#stage(launch, number);
    let running: RunningJob;
    try {
      running = await this.#start(launch, stage);
    } catch (error) {
      return { launchError: refusalOf(error, launch), instancesInRepository: (await this.#instances(JOB)).length };
    }
    this.#latest = { running, nonIdentifying: stage.nonIdentifying };
    const execution = await running.completion.catch((error: unknown) => {
      if (error instanceof JobExecutionError) return error.execution;
      throw error;
    });

    const nested = await this.#executionsAfter(execution.id);
    const steps = [execution, ...nested].flatMap((each) => each.steps).sort((a, b) => a.id - b.id);
    const rows = await this.#repository.database.sql<{ item: number }>`
      select item from committed where launch = ${number}`;
    return {
      ...(await this.#outcomeOf(execution)),
      stepsRun: steps.map(({ name }) => name),
      steps: steps.map(observeStep),
      committed: rows.map(({ item }) => item),
      instancesInRepository: (await this.#instances(JOB)).length,
      nestedJobs: await Promise.all(
        nested.map(async (each) => ({ name: each.instance.jobName, ...(await this.#outcomeOf(each)) })),
      ),
      jobContext: Object.fromEntries(execution.context),
      storedParams: Object.entries(execution.parameters).map(([name, value]) => ({ name, value: String(value) })),
      processorCalls: stage.processorCalls,
      listenerCalls: stage.listenerCalls,
    };
  }

  #stage({ params = [], via }: Launch, launch: number): Stage {
    const given = params.filter(({ identifying }) => identifying === false).map(({ name }) => name);
    return {
      launch,
      nonIdentifying: via === "restart" ? (this.#latest?.nonIdentifying ?? []) : given,
      processorCalls: [],
      listenerCalls: [],
      use: (what) => {
        const before = this.#uses.get(what) ?? 0;
        this.#uses.set(what, before + 1);
        return before;
      },
      stop: async (how, executionId) => {
        if (how === "operator") await this.#operator.stop(executionId);
        else this.#latest?.running.stop();
      },
    };
  }

  #start({ params = [], via = "start" }: Launch, stage: Stage) {
    const job = jobOf(JOB, this.#given.job, stage);
    const values = Object.fromEntries(params.map((each) => [each.name, valueOf(each)]));
    const options = { signal: AbortSignal.timeout(LAUNCH_LIMIT_MS) };
    if (via === "restart") return this.#operator.restart(job, this.#latestId(), options);
    if (via !== "start" && via !== "nextInstance") throw new Error(`The runner cannot launch via "${via}".`);
    const isNext = via === "nextInstance" || this.#given.job.runIdIncrementer;
    return isNext ? this.#operator.startNext(job, values, options) : this.#operator.start(job, values, options);
  }

  async #prepare(action: string) {
    const id = this.#latestId();
    if (action === "abandon" || action === "recover") {
      // Stopping an execution that has no owner closes it, which is all that there is to recover.
      await this.#operator[action === "abandon" ? "abandon" : "stop"](id).catch((error: unknown) => {
        if (!(error instanceof JobOperationError)) throw error;
      });
      return;
    }
    const [, only, word] = /^sqlSet(Job|Step)?([A-Z][a-z]+)$/.exec(action) ?? [];
    if (word === undefined) throw new Error(`The runner cannot do "${action}" before a launch.`);
    const status = word.toUpperCase();
    const set = `set status = '${status}'${/^(STARTING|STARTED|STOPPING)$/.test(status) ? ", end_time = null" : ""}`;
    const lastStep = `select max(step_execution_id) from BATCH_STEP_EXECUTION where job_execution_id = ${id}`;
    if (only !== "Step")
      await this.#box.sql`${sql.raw(`update BATCH_JOB_EXECUTION ${set} where job_execution_id = ${id}`)}`;
    if (only !== "Job") {
      await this.#box.sql`${sql.raw(`update BATCH_STEP_EXECUTION ${set} where step_execution_id = (${lastStep})`)}`;
    }
  }

  #latestId() {
    if (!this.#latest) throw new Error("There is no execution yet to act on.");
    return this.#latest.running.executionId;
  }

  async #instances(job: string) {
    return (await this.#explorer.instances({ job, limit: 1000 })).items.toReversed();
  }

  async #executionsAfter(id: number) {
    const later = (await this.#explorer.executions({ limit: 1000 })).items.filter((each) => each.id > id).reverse();
    return (await Promise.all(later.map((each) => this.#explorer.execution(each.id)))).filter((each) => !!each);
  }

  async #outcomeOf({ instance, status, exitStatus }: JobExecution) {
    const index = (await this.#instances(instance.jobName)).findIndex(({ id }) => id === instance.id);
    return { instance: index + 1, status, exitCode: exitStatus.code };
  }
}

function observeStep({ name, status, exitStatus, read, written, filtered, skipped }: StepExecution): StepObservation {
  const skips = { readSkip: skipped.read, processSkip: skipped.process, writeSkip: skipped.write };
  return { name, status, exitCode: exitStatus.code, read, write: written, filter: filtered, ...skips };
}

const SPRING_NAMES: Readonly<Record<string, string>> = {
  JobInstanceAlreadyCompleteError: "JobInstanceAlreadyCompleteException",
  JobExecutionAlreadyRunningError: "JobExecutionAlreadyRunningException",
  JobRestartError: "JobRestartException",
  JobParametersError: "InvalidJobParametersException",
};

function refusalOf(error: unknown, { via }: Launch) {
  if (!(error instanceof BatchError)) throw error;
  // Spring Batch's restart operation reports its refusals under this one name.
  if (via === "restart" && error instanceof JobExecutionError) return "JobRestartException";
  return SPRING_NAMES[error.name] ?? error.name;
}

function valueOf({ type, value }: GivenParameter) {
  const text = String(value);
  const kind = type.replace(/.*\./, "").toLowerCase();
  if (kind === "string") return text;
  if (kind === "long") return BigInt(text);
  if (kind === "double") return Number(text);
  if (kind === "boolean") return text === "true";
  if (kind === "date") return new Date(/^-?\d+$/.test(text) ? Number(text) : text);
  // JavaScript has no local dates or times, so a type that it lacks becomes a tagged value.
  return { [kind]: text };
}

async function inTimeZone<T>(zone: string | undefined, work: () => Promise<T>) {
  if (zone === undefined) return work();
  const before = process.env.TZ;
  process.env.TZ = zone;
  try {
    return await work();
  } finally {
    if (before === undefined) delete process.env.TZ;
    else process.env.TZ = before;
  }
}
