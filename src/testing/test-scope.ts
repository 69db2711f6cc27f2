import { decode, encode } from "../domain/codec.ts";
import { JobDefinitionError } from "../domain/errors.ts";
import { WorkingContext } from "../domain/execution-context.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { createLog, type LogEntry } from "../domain/log.ts";
import type { StepScope } from "../domain/scope.ts";
import type { DatabaseReader } from "../domain/transaction.ts";

export interface ScopeOptions {
  readonly database: DatabaseReader;
  readonly params?: JobParameters | undefined;
  readonly key?: string;
  readonly epoch?: number;
  readonly context?: WorkingContext;
  readonly jobContext?: WorkingContext;
}

export interface TestScope extends StepScope {
  readonly context: WorkingContext;
  readonly jobContext: WorkingContext;
  readonly logged: readonly LogEntry[];
}

/** What a step would give to a reader or writer, with no job around it. */
export function testScope(options: ScopeOptions): TestScope {
  const { database, params = {}, key = "1-check-1", epoch = 1 } = options;
  const logged: LogEntry[] = [];
  return {
    params,
    context: options.context ?? new WorkingContext(),
    jobContext: options.jobContext ?? new WorkingContext(),
    signal: new AbortController().signal,
    log: createLog((entry) => void logged.push(entry), {}),
    step: { job: "check", name: "check", instanceId: 1, executionId: epoch, key, epoch },
    database,
    target: database,
    async connect(named) {
      if (!named) return database;
      throw new JobDefinitionError("Give the check its database as an option, and name none in the reader or writer.");
    },
    logged,
  };
}

/** A position or state as another process would get it from the repository. */
export function stored(value: unknown): unknown {
  return decode(encode(value));
}
