import { decode, encode } from "../values/codec.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { WorkingContext } from "../domain/execution-context.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { createLog, type LogEntry } from "../secrets/log.ts";
import { itemToJson } from "../domain/reject.ts";
import type { StepIdentity, StepScope } from "../domain/scope.ts";
import type { DatabaseReader } from "../domain/transaction.ts";
import { withPlaces } from "../item/idempotency-key.ts";
import type { Stores } from "../stores/file-store.ts";
import { storesScope } from "../stores/store-of.ts";

/** What a context holds at the start. */
export type ContextValues = Readonly<Record<string, unknown>>;

export interface ScopeOptions extends Partial<Pick<StepIdentity, "key" | "epoch" | "partition">> {
  /** For `scope.database`, such as `repository.database`. Without one, a look-up fails. */
  readonly database?: DatabaseReader | undefined;
  readonly params?: JobParameters | undefined;
  readonly context?: ContextValues | WorkingContext | undefined;
  readonly jobContext?: ContextValues | WorkingContext | undefined;
  readonly dryRun?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  /** As a job's option of this name. */
  readonly stores?: Stores | undefined;
}

export interface TestScope extends StepScope {
  readonly context: WorkingContext;
  readonly jobContext: WorkingContext;
  /** What has been written to `log`. */
  readonly logged: readonly LogEntry[];
}

/** What a step would give to a reader, a processor or a listener, with no job around it. */
export function testScope(options: ScopeOptions = {}): TestScope {
  const { database = NO_DATABASE, params = {}, key = "1-check-1", epoch = 1, partition } = options;
  const logged: LogEntry[] = [];
  const scope: TestScope = {
    params,
    dryRun: options.dryRun ?? false,
    context: toContext(options.context),
    jobContext: toContext(options.jobContext),
    signal: options.signal ?? new AbortController().signal,
    log: createLog((entry) => void logged.push(entry), {}),
    step: { job: "check", name: "check", instanceId: 1, executionId: epoch, key, epoch, partition },
    originOf: () => undefined,
    database,
    target: database,
    async connect(named) {
      if (!named) return database;
      throw new JobDefinitionError("Give the check its database as an option, and name none in the reader or writer.");
    },
    logged,
    ...storesScope(options.stores),
  };
  // There is no input, so equal items stand for one place in it.
  return withPlaces(scope, itemToJson);
}

function toContext(values: ContextValues | WorkingContext = {}): WorkingContext {
  return values instanceof WorkingContext ? values : new WorkingContext(Object.entries(values));
}

function noDatabase(): never {
  throw new JobDefinitionError("This scope has no database. Give testScope one, or use a sandbox's scope.");
}

const NO_DATABASE: DatabaseReader = { dialect: "sqlite", sql: noDatabase, cursor: noDatabase, table: noDatabase };

/** A position or state as another process would get it from the repository. */
export function stored(value: unknown): unknown {
  return decode(encode(value));
}
