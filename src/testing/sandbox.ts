import { randomBytes } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { openDatabase } from "../database/database.ts";
import { dialectOf, type Dialect } from "../database/dialect.ts";
import { guarded } from "../database/guarded-transaction.ts";
import { isJob, job, type Job, type LaunchArguments } from "../definition/job.ts";
import { resolveParameters } from "../definition/parameters.ts";
import { stepAt } from "../definition/step-address.ts";
import type { Step } from "../definition/step.ts";
import { tasklet } from "../definition/tasklet.ts";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { Reject } from "../domain/reject.ts";
import type { WriteScope } from "../domain/scope.ts";
import { sql, type Row, type Rows, type Sql } from "../domain/sql.ts";
import type { StepExecution } from "../domain/step-execution.ts";
import { JobLauncher } from "../engine/job-launcher.ts";
import { BatchError } from "../errors/errors.ts";
import { everyItem, JobExplorer } from "../repository/history/job-explorer.ts";
import { openRepository, storeOf, type JobRepository } from "../repository/job-repository.ts";
import { closeOnError, type Awaitable } from "../runtime/awaitable.ts";
import type { LogEntry } from "../secrets/log.ts";
import { testScope, type ContextValues, type ScopeOptions, type TestScope } from "./test-scope.ts";

export interface SandboxOptions {
  /** A PostgreSQL or MySQL server, on which a schema is made and dropped. The default is a SQLite file. */
  readonly server?: string | undefined;
  /** Files to put in the directory, by their paths within it. */
  readonly files?: Readonly<Record<string, string | Uint8Array>> | undefined;
}

export interface StepTestOptions {
  readonly params?: JobParameters | undefined;
  /** What earlier steps would have left. */
  readonly jobContext?: ContextValues | undefined;
}

/** A step execution, with the job's context as the step left it. */
export interface TestedStep extends StepExecution {
  readonly jobContext: ContextEntries;
}

/** A repository, a database and a directory that are there for one test. Closing it removes them. */
export async function sandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  return sandboxIn(await mkdtemp(join(tmpdir(), "batchwright-test-")), options);
}

/** `home` is the sandbox's own, and is removed with it. */
export function sandboxIn(home: string, { server, files = {} }: SandboxOptions): Promise<Sandbox> {
  const removers: (() => Promise<unknown>)[] = [() => rm(home, { recursive: true, force: true })];
  const close = async (): Promise<void> => {
    for (const remove of removers.splice(0).reverse()) await remove();
  };
  return closeOnError({ close }, async () => {
    const directory = join(home, "files");
    await mkdir(directory, { recursive: true });
    for (const [name, content] of Object.entries(files)) {
      await mkdir(dirname(join(directory, name)), { recursive: true });
      await writeFile(join(directory, name), content);
    }
    const url = server === undefined ? `sqlite:${join(home, "test.db")}` : await throwawaySchema(server, removers);
    const repository = await openRepository(url);
    removers.push(() => repository.close());
    return new Sandbox(directory, url, repository, close);
  });
}

export class Sandbox implements AsyncDisposable {
  readonly directory: string;
  /** That of the repository's database, in which a test also makes its tables. */
  readonly url: string;
  readonly repository: JobRepository;
  /** What the jobs have logged. */
  readonly logged: LogEntry[] = [];
  readonly close: () => Promise<void>;
  readonly #launcher: JobLauncher;

  constructor(directory: string, url: string, repository: JobRepository, close: () => Promise<void>) {
    this.directory = directory;
    this.url = url;
    this.repository = repository;
    this.close = close;
    this.#launcher = new JobLauncher(repository, {
      log: (entry) => void this.logged.push(entry),
      handleSignals: false,
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The absolute path of a file in the directory. */
  readonly path = (name: string): string => join(this.directory, name);

  /** Runs one statement of any kind, and commits it. */
  readonly sql = <R = Row>(template: TemplateStringsArray, ...values: readonly unknown[]): Promise<Rows<R>> =>
    storeOf(this.repository).database.transactionOnce((tx) => tx.query<R>(sql(template, ...values)), {});

  /** As `JobLauncher.run`. A second call with the same parameters is a restart. */
  run<Input>(job: Job<Input>, ...rest: LaunchArguments<Input>): Promise<JobExecution>;
  run(job: Job, params?: unknown): Promise<JobExecution> {
    return this.#launcher.run(job, params);
  }

  /** Runs one step by itself, without its branches. It throws, and is restarted, as a job is. */
  runStep(step: Step, options?: StepTestOptions): Promise<TestedStep>;
  runStep(job: Job, name: string, options?: StepTestOptions): Promise<TestedStep>;
  async runStep(subject: Step | Job, second?: string | StepTestOptions, third?: StepTestOptions): Promise<TestedStep> {
    const whole = isJob(subject) ? subject : job("test", { steps: [subject] });
    const name = typeof second === "string" ? second : subject.name;
    const { params: given = {}, jobContext = {} } = (typeof second === "string" ? third : second) ?? {};
    const params = await resolveParameters(whole, given);
    const step = stepAt(whole, { params, step: name });
    const seed = tasklet(
      "(given)",
      (scope) => Object.entries(jobContext).forEach(([key, value]) => scope.jobContext.set(key, value)),
      { undo: "none" },
    );
    // Whatever kind of step it is, its branches are optional.
    const alone = { ...step, options: { ...step.options, on: undefined } } as Step;
    // The parameters have been through the job's schema, and one more makes this an instance of its own.
    const single = { ...whole, params: undefined, secrets: undefined, steps: [seed, alone], locks: undefined };
    const { steps, context } = await this.run<unknown>(single, { ...params, "test.step": name });
    return { ...(steps.find((each) => each.name === name) as StepExecution), jobContext: context };
  }

  /** All that an execution's instance has skipped. */
  async rejects({ instance }: Pick<JobExecution, "instance">): Promise<Reject[]> {
    const explorer = new JobExplorer(this.repository);
    const all: Reject[] = [];
    for await (const reject of everyItem<Reject>((page) => explorer.rejects(instance.id, page))) all.push(reject);
    return all;
  }

  /** A scope whose look-ups go to the sandbox's database. */
  scope(options: Omit<ScopeOptions, "database"> = {}): TestScope {
    return testScope({ ...options, database: this.repository.database });
  }

  /** Calls a write function or a tasklet with a scope that has `tx`, and commits unless it throws. */
  async transaction<T>(
    work: (scope: TestScope & WriteScope) => Awaitable<T>,
    options?: Omit<ScopeOptions, "database">,
  ): Promise<T> {
    const scope = this.scope(options);
    const tx = storeOf(this.repository).database.begin({});
    try {
      const result = await guarded(tx, { watch: true, onStray() {} }, (handle) => work({ ...scope, tx: handle }));
      await tx.commit();
      for (const action of tx.afterCommit) await action();
      return result;
    } finally {
      await tx.rollback();
    }
  }
}

/** Makes a schema on a PostgreSQL server or a database on a MySQL one, adds what drops it to `removers`, and gives its URL. */
async function throwawaySchema(server: string, removers: (() => Promise<unknown>)[]): Promise<string> {
  if (!/^(postgres(ql)?|mysql|mariadb):\/\//.test(server) || !URL.canParse(server)) {
    throw new BatchError(
      "INVALID_DATABASE_URL",
      "A test's server is a postgres:// or mysql:// URL. Give none for SQLite.",
    );
  }
  const name = `batchwright_test_${randomBytes(6).toString("hex")}`;
  const url = new URL(server);
  const dialect = await execute(server, sql`create schema ${sql.raw(name)}`);
  const drop = dialect.useSchema?.(url, name).drop;
  if (drop) removers.push(() => execute(server, drop));
  return url.href;
}

async function execute(server: string, statement: Sql): Promise<Dialect> {
  const database = await openDatabase(server);
  await database.transactionOnce((tx) => tx.defer(statement), {}).finally(() => database.close());
  return dialectOf(database);
}

/** A server's messages may name the schema, which is another in each run. */
export function withoutSchemaName(text: string): string {
  return text.replace(/batchwright_test_[\da-f]{12}/g, "batchwright_test");
}
