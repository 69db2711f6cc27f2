import type { RetryPolicy } from "../domain/retry.ts";
import type { StepScope, WithTransaction, WriteScope } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { checkExitCode } from "../values/option-checks.ts";
import type { StepOptions, UndoOption } from "./step.ts";

/** A path or a glob, or a list of them. */
export type DeclaredFiles = string | readonly string[];

export interface TaskletOptions extends StepOptions, UndoOption {
  /** The files that it reads by its own means. They are bound to the instance, as a reader's are. */
  readonly reads?: DeclaredFiles;
  /** The files that it makes. A restart runs it again if one is gone, or if what it `reads` has changed. */
  readonly makes?: DeclaredFiles;
  readonly retry?: RetryPolicy;
  /** The database for `tx` and `scope.database`, in place of the repository's. The step's checkpoint is kept there. */
  readonly database?: DatabaseRef;
}

/** A step that is one function, called in one transaction. */
export interface Tasklet {
  readonly type: "tasklet";
  readonly name: string;
  readonly options: TaskletOptions;
  readonly run: (scope: WriteScope) => Awaitable<unknown>;
  /** Whether `run` is sure to settle soon after its signal aborts, so that the step can wait for that before it ends. */
  readonly endsOnAbort?: boolean;
  /** Whether it posts nothing from the files that it reads, and so can run again when they have changed. */
  readonly checks?: boolean;
  /** Whether it records for an undo whatever it changes. */
  readonly isRecorded?: boolean;
  /** The paths at which it changes files. An undo takes their credentials from here. */
  readonly paths?: readonly string[];
  /** Set if all that it does is to run a program, which a dry run leaves out. */
  readonly program?: { readonly choosesExitCode: boolean };
  /** Those of a reader that it runs. */
  readonly inputs?: readonly (string | DatabaseRef)[] | undefined;
}

/**
 * A step that calls `run`. What it writes through `scope.tx` and sets in the contexts commits with the mark that it is
 * done. It may return {@link repeat} or {@link exitCode}; any other result is ignored.
 *
 * `scope.signal` also aborts when the job is asked to stop. A tasklet that has taken it, and returns as done after that,
 * rolls back and runs again on the restart. Return {@link repeat} to keep what it has done so far.
 */
export function tasklet<Scope extends StepScope = StepScope>(
  name: string,
  run: (scope: WithTransaction<NoInfer<Scope>>) => Awaitable<unknown>,
  options?: TaskletOptions,
): Tasklet;
export function tasklet(name: string, run: Tasklet["run"], options: TaskletOptions = {}): Tasklet {
  return { type: "tasklet", name, options, run, ...(options?.makes !== undefined && { checks: true }) };
}

const VERDICT = Symbol.for("batchwright.verdict");

/** What a tasklet or an `afterStep` hook asks for by its result. */
export interface Verdict {
  readonly [VERDICT]: true;
  readonly repeat?: boolean;
  readonly exitCode?: string;
}

/** Return this from a tasklet to commit what it has done and be called again. */
export function repeat(): Verdict {
  return { [VERDICT]: true, repeat: true };
}

/** Return this from a tasklet or from `afterStep` to complete the step with an exit code of your own. */
export function exitCode(code: string): Verdict {
  return { [VERDICT]: true, exitCode: checkExitCode(code) };
}

export function verdictOf(result: unknown): Verdict | undefined {
  return typeof result === "object" && result !== null && VERDICT in result ? (result as Verdict) : undefined;
}
