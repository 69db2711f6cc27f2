import { BatchError, type BatchErrorOptions } from "../errors/errors.ts";
import { describeFailure, isLateStatement } from "./failure.ts";
import type { JobExecution } from "./job-execution.ts";
import { UNDOING, UNDONE } from "./undo.ts";

/** A launch that did not complete, or was refused. `execution` is its own, or the one that stands in its way. */
export class JobExecutionError extends BatchError {
  readonly execution: JobExecution;

  constructor(code: string, execution: JobExecution, what: string, options?: BatchErrorOptions) {
    super(code, `Job "${execution.instance.jobName}" ${what}`, options);
    this.execution = execution;
  }
}

/** The job failed. `cause` is the error that failed it. Launching it again resumes it. */
export class JobFailedError extends JobExecutionError {
  constructor(execution: JobExecution, cause: unknown) {
    const failure = execution.failures.at(-1);
    const reason = failure ? describeFailure(failure) : `Its exit code is ${execution.exitStatus.code}.`;
    super("JOB_FAILED", execution, `failed in execution ${execution.id}. ${reason}`, { cause });
  }
}

/** The job stopped because it was asked to. Launching it again resumes it. */
export class JobStoppedError extends JobExecutionError {
  constructor(execution: JobExecution) {
    super("JOB_STOPPED", execution, `stopped in execution ${execution.id}. Launch it again to resume.`);
  }
}

/** This instance has completed, and an instance completes only once. */
export class JobInstanceAlreadyCompleteError extends JobExecutionError {
  /** The inputs that are no longer what the instance read. Their new content has not been processed. */
  readonly changedInputs: readonly string[];
  /** Whether an input has changed, or the history that would tell has been purged. */
  readonly mayHaveNewInput: boolean;

  constructor(execution: JobExecution, changedInputs: readonly string[], isUncheckable = false) {
    const unchecked = isUncheckable ? " Its history has been purged, so its input cannot be checked for changes." : "";
    const changed =
      changedInputs.length > 0 ? ` ${changedInputs.join(", ")} has changed since, and was not read again.` : "";
    super(
      "ALREADY_COMPLETE",
      execution,
      `is already complete with these parameters (execution ${execution.id}).${changed}${unchecked} ` +
        "To run it anew, give it a different identifying parameter, or --next.",
    );
    this.changedInputs = changedInputs;
    this.mayHaveNewInput = isUncheckable || changedInputs.length > 0;
  }
}

/** The launch went to an unfinished instance with earlier defaults, such as yesterday's date. Its own has not run. */
export class EarlierInstanceError extends JobExecutionError {
  /** `deferred` are the defaults of this launch that differ, as in `day=2026-03-03`. */
  constructor(execution: JobExecution, deferred: string) {
    super(
      "EARLIER_INSTANCE",
      execution,
      `has not run with ${deferred}: this launch went to the unfinished instance of execution ${execution.id}, ` +
        `which has earlier defaults. If ${deferred} is due, launch it again once that instance has completed.`,
    );
  }
}

/** A live process is running this instance. */
export class JobExecutionAlreadyRunningError extends JobExecutionError {
  constructor(execution: JobExecution, owner: string, note = "") {
    super("ALREADY_RUNNING", execution, `is already running as execution ${execution.id}, in ${owner}.${note}`);
  }
}

/** This instance may not be restarted: it was abandoned, its job is not restartable, or nobody has accepted its late statement. */
export class JobRestartError extends JobExecutionError {
  constructor(execution: JobExecution, reason: "ABANDONED" | "NOT_RESTARTABLE" | "LATE_STATEMENT") {
    const anew = "To run it anew, give it a different identifying parameter, or --next.";
    const undone: Record<string, string> = {
      [UNDOING]: `is being undone. If that has been interrupted, finish it with: batchwright undo ${execution.id}`,
      [UNDONE]: `has been undone. To run its work again: batchwright redo ${execution.id}`,
    };
    const why = {
      ABANDONED: undone[execution.exitStatus.code] ?? `was abandoned. ${anew}`,
      NOT_RESTARTABLE: `ended ${execution.status} and the job is not restartable. ${anew}`,
      LATE_STATEMENT: `has lost a statement. ${execution.failures.filter(isLateStatement).map(describeFailure).join(" ")}`,
    };
    super(reason, execution, `may not be restarted: execution ${execution.id} ${why[reason]}`);
  }
}

/** The operator was asked for something that the execution's status does not allow, or there is no such execution. */
export class JobOperationError extends BatchError {
  constructor(message: string) {
    super("INVALID_OPERATION", message);
  }
}
