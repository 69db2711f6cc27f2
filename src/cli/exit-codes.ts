import type { Job } from "../definition/job.ts";
import { toFailure } from "../domain/failure.ts";
import { JobExecutionError } from "../domain/launch-errors.ts";
import { BatchError } from "../errors/errors.ts";
import { identityJson, refusalLines, type IdentityJson, type Outcome } from "./display/execution-view.ts";
import { printJson, report } from "./output.ts";
import { tellStarter } from "./starter.ts";

export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  alreadyComplete: 3,
  runningElsewhere: 4,
  stopped: 5,
  notRestartable: 6,
} as const;

/** The command line asks for something that cannot be done. Nothing was stored. */
export class UsageError extends BatchError {
  constructor(message: string) {
    super("INVALID_USAGE", message);
  }
}

const BY_ERROR_CODE: Readonly<Record<string, number>> = {
  INVALID_USAGE: EXIT.usage,
  INVALID_JOB_DEFINITION: EXIT.usage,
  INVALID_JOB_PARAMETERS: EXIT.usage,
  INVALID_DATABASE_URL: EXIT.usage,
  INVALID_TABLE_PREFIX: EXIT.usage,
  INVALID_OPERATION: EXIT.usage,
  DRY_RUN_REFUSED: EXIT.usage,
  LATER_STEPS: EXIT.usage,
  NO_REPOSITORY: EXIT.usage,
  ALREADY_COMPLETE: EXIT.alreadyComplete,
  ALREADY_RUNNING: EXIT.runningElsewhere,
  OWNERSHIP_LOST: EXIT.runningElsewhere,
  SUPERSEDED: EXIT.runningElsewhere,
  CANCELLED: EXIT.stopped,
  ABANDONED: EXIT.notRestartable,
  NOT_RESTARTABLE: EXIT.notRestartable,
  LATE_STATEMENT: EXIT.notRestartable,
};

/** For an execution that has ended. Whatever the job maps, only one that completed exits 0. */
export function exitCodeOfExecution({ status, exitStatus }: Outcome, { exitCodes = {} }: Job): number {
  const own = Object.hasOwn(exitCodes, exitStatus.code) ? exitCodes[exitStatus.code] : undefined;
  if (status === "COMPLETED") return own ?? EXIT.completed;
  return own || (status === "STOPPED" ? EXIT.stopped : EXIT.failed);
}

const NO_EXECUTION = { executionId: null, instanceId: null, job: null, status: null, exitCode: null };

/** Says why a command did nothing, or could not go on, and gives its exit code. `own` is what it had started. */
export function refuse(error: unknown, json: boolean | undefined, own?: IdentityJson): number {
  const failure = toFailure(error);
  // A refusal's execution is the one that stands in the way. This command ran none of its steps.
  const identity = error instanceof JobExecutionError ? identityJson(error.execution) : (own ?? NO_EXECUTION);
  const result = { ...identity, steps: [], error: { code: failure.code ?? "ERROR", message: failure.message } };
  report(refusalLines(failure), "error");
  if (json) void printJson(result);
  tellStarter({ started: false, result });
  return (error instanceof BatchError ? BY_ERROR_CODE[error.code] : undefined) ?? EXIT.failed;
}
